"""``score``."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.core.options import Place, as_path, flag, given
from vocaleval.evaluation.result import (
    Result,
    Results,
    result_of,
)
from vocaleval.evaluation.runs import predictions
from vocaleval.evaluation.runs.judging import judge_steps, judged, judged_file
from vocaleval.evaluation.runs.plan import Names, listed
from vocaleval.evaluation.tasks.registry import (
    TaskSpec,
    data_for,
    get_task,
)
from vocaleval.loaders import memory_tables
from vocaleval.loaders.origin import is_rows


def score(
    task: TaskSpec,
    file: Any,
    data: Any = None,
    *,
    category: Names = None,
    partial: bool = False,
    protocol: str | None = None,
    variant: str | None = None,
    format: str | None = None,
    interval: str | None = None,
    model: str | None = None,
    judge: Any = None,
    judge_url: str | None = None,
    judge_max_tokens: int | None = None,
    judge_reasoning_effort: str | None = None,
    judge_concurrency: int | None = None,
    judge_prompts: str | Path | None = None,
    mismatched: bool = False,
    out: Place | None = None,
    jobs: Place | None = None,
    outcomes: Place | None = None,
    strip_reasoning: bool = True,
    accept_changes: bool = False,
) -> Result | dict[str, Result]:
    """Score stored replies, with no model and no audio.

    Args:
        task: As for ``load_dataset``. In its run's folder, your own task needs only its name.
        file: Our ``responses.jsonl`` or its run folder, a file in the authors' format, or a
            table in CSV, xlsx or Parquet. A list of such files, or a folder of them, is scored
            as one. So is a DataFrame, a ``Dataset`` or a list of rows, with the same columns.
        data: As for ``load_dataset``. Inside a run folder it defaults to that run's data.
        category: Score one category, or several. By default, those that the file covers.
        partial: Score the items that have a reply, as a sample. By default, a result that lacks
            some is signed as incomplete, and gets no rank or verdict.
        protocol: The VocalCoachBench protocol of raw replies, ``main`` or ``simple``.
        variant: The VocalGrad protocol that the replies are to.
        format: Read a VocalCoachBench file as ``raw`` or as ``predictions``, whatever its keys.
        interval: As for ``run``.
        model: Score one model of a file that has several.
        judge: As for ``run``. Without one, verdicts that are stored for these replies are used.
        judge_url: As for ``run``.
        judge_max_tokens: As for ``run``.
        judge_reasoning_effort: As for ``run``.
        judge_concurrency: As for ``run``.
        judge_prompts: As for ``run``.
        mismatched: As for ``run``.
        out: Where to keep verdicts. By default the run's folder, or else ``<file>.judged``.
        jobs: The authors' jobs file, unless ``file`` is that.
        outcomes: The authors' outcomes file, to replay in place of a judge.
        strip_reasoning: False parses marked reasoning as part of the answer, as the authors do.
        accept_changes: As for ``run``, for the judge's stored replies.

    Returns:
        The result. For a file with several models, their results by name: the best first,
        and any that lack replies last.

    Raises:
        InputError: The file is malformed, or does not fit the data.
        RunError: The judge could not finish.

    Examples:
        >>> vocaleval.score("vocalgrad", "demo/acoustic", category="volume").metrics["accuracy"]
        1.0
    """
    options = {"protocol": protocol, "variant": variant, "format": format, "interval": interval}
    paths: list[Path] = []
    record = None
    if isinstance(file, Iterator):
        file = list(file)
    if memory_tables.is_table(file):
        chosen = get_task(task, data, None, **options)
    else:
        named = [file] if isinstance(file, str | os.PathLike) else file
        places = [Path(place).expanduser() for place in named]
        chosen, paths, record = predictions.locate(task, places, data, **options)
    steps = judge_steps(
        [chosen],
        bool(accept_changes),
        judge=judge,
        judge_url=judge_url,
        judge_max_tokens=judge_max_tokens,
        judge_reasoning_effort=judge_reasoning_effort,
        judge_concurrency=judge_concurrency,
        judge_prompts=judge_prompts,
        mismatched=bool(mismatched),
        jobs=as_path(jobs),
        outcomes=as_path(outcomes),
    )
    if out and not steps:
        raise InputError(
            f"--out keeps a judge's verdicts, and {chosen.name} has no judge. Drop it."
        )
    source = data_for(chosen, data)
    names = listed(category)
    reading = {"partial": bool(partial), "strip_reasoning": bool(strip_reasoning)}
    if paths:
        runs = predictions.read_predictions(chosen, paths, record, source, names, model, **reading)
    else:
        runs = predictions.table_predictions(chosen, file, source, names, model, **reading)
    if steps and not paths:
        runs = [judged(scored, steps[chosen.name], as_path(out), []) for scored in runs]
    elif steps:
        place = None if is_rows(source) else source
        flags = given({"data": place, "protocol": protocol, "format": format, "out": out})
        arguments = [word for name, value in flags.items() for word in (flag(name), str(value))]
        if partial:
            arguments.append("--partial")
        if not strip_reasoning:
            arguments.append("--no-strip-reasoning")
        runs = [judged_file(r, steps[chosen.name], paths[0], as_path(out), arguments) for r in runs]
    if len(runs) == 1:
        return result_of(runs[0])
    metric = chosen.scorer.strict_metric or chosen.scorer.primary[0]
    runs.sort(
        key=lambda one: (bool(one.signature.get("replies")), -(one.scores.metrics[metric] or 0))
    )
    return Results({str(scored.predictions.model): result_of(scored) for scored in runs})
