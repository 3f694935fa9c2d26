"""``score``."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Unpack

from vocaleval._errors import InputError
from vocaleval._keywords import flag, option
from vocaleval.evaluation.core.declaration import only, takes_options
from vocaleval.evaluation.core.options import ScoreOptions, TaskOptions, as_names, as_path
from vocaleval.evaluation.result import (
    Result,
    Results,
    result_of,
)
from vocaleval.evaluation.runs import rescoring
from vocaleval.evaluation.runs.judging import judge_steps, judged, judged_file
from vocaleval.evaluation.tasks.registry import (
    TaskSpec,
    data_for,
    get_task,
)
from vocaleval.loaders import memory_tables
from vocaleval.loaders.origin import is_rows


@takes_options
def score(
    task: TaskSpec, file: Any, data: Any = None, **options: Unpack[ScoreOptions]
) -> Result | dict[str, Result]:
    """Score stored replies, with no model and no audio.

    Args:
        task: As for ``load_dataset``. In its run's folder, your own task needs only its name.
        file: Our ``responses.jsonl`` or its run folder, a file in the authors' format, or a
            table in CSV, xlsx or Parquet. A list of such files, or a folder of them, is scored
            as one. So is a DataFrame, a ``Dataset`` or a list of rows, with the same columns.
            With a column ``listener``, the rows are people's answers, and the result is the mean
            listener's on the items that were answered.
        data: As for ``load_dataset``. Inside a run folder it defaults to that run's data.
        category: Score one category, or several. By default, those that the file covers.
        partial: Score the items that have a reply, as a sample. By default, a result that lacks
            some is signed as incomplete, and gets no rank or verdict.
        judge: As for ``run``. Without one, verdicts that are stored for these replies are used.
        **options: Each is described where ``ScoreOptions`` declares it.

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
    task_options, out = only(TaskOptions, options), as_path(options.get("out"))
    paths: list[Path] = []
    record = None
    if isinstance(file, Iterator):
        file = list(file)
    if memory_tables.is_table(file):
        chosen = get_task(task, data, None, **task_options)
    else:
        named = [file] if isinstance(file, str | os.PathLike) else file
        places = [Path(place).expanduser() for place in named]
        chosen, paths, record = rescoring.locate(task, places, data, **task_options)
    steps = judge_steps([chosen], options)
    if out and not steps:
        raise InputError(
            f"{option('out')} keeps a judge's verdicts, and {chosen.name} has no judge. Drop it."
        )
    source = data_for(chosen, data)
    names, model = as_names(options.get("category")), options.get("model")
    reading: dict[str, Any] = {
        "partial": options.get("partial", False),
        "strip_reasoning": options.get("strip_reasoning", True),
        "subset": options.get("subset"),
    }
    if paths:
        runs = rescoring.read_predictions(chosen, paths, record, source, names, model, **reading)
    else:
        runs = rescoring.table_predictions(chosen, file, source, names, model, **reading)
    if steps and not paths:
        runs = [judged(scored, steps[chosen.name], out, []) for scored in runs]
    elif steps:
        arguments = _arguments_to_repeat(source, options)
        runs = [judged_file(r, steps[chosen.name], paths[0], out, arguments) for r in runs]
    if len(runs) == 1:
        return result_of(runs[0])
    metric = chosen.scorer.decisive
    runs.sort(
        key=lambda one: (bool(one.signature.get("replies")), -(one.scores.metrics[metric] or 0))
    )
    return Results({str(scored.predictions.model): result_of(scored) for scored in runs})


def _arguments_to_repeat(data: Any, options: Mapping[str, Any]) -> list[str]:
    """Return the words with which ``vocaleval score`` would read the file in the same way."""
    words = [] if data is None or is_rows(data) else ["--data", str(data)]
    for name in ("protocol", "format", "out", "partial", "strip_reasoning"):
        if isinstance(value := options.get(name), bool):
            words.append(flag(name, value))
        elif value:
            words += [flag(name), str(value)]
    return words
