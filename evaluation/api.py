"""The public functions. The command line only calls these, and prints what they return."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal, overload

from vocaleval._errors import InputError, whole_number
from vocaleval.evaluation.core.controls import split_decoding
from vocaleval.evaluation.core.options import flag, given
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.audit import run_audit
from vocaleval.evaluation.inference.ranks.group import joined, require_own_devices
from vocaleval.evaluation.models.label_maps import LabelMap
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.result import (
    Audit,
    Comparisons,
    Result,
    Results,
    RunLike,
    audit_of,
    result_of,
    task_runs,
)
from vocaleval.evaluation.runs import predictions
from vocaleval.evaluation.runs.compare import NamedRun, compare_runs
from vocaleval.evaluation.runs.execute import Estimate, Execution, execute
from vocaleval.evaluation.runs.judging import judge_steps, judged, judged_file
from vocaleval.evaluation.runs.load import stored_runs
from vocaleval.evaluation.runs.plan import Names, Plan, listed, load_datasets
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.tasks import choice
from vocaleval.evaluation.tasks.definition import Definition
from vocaleval.evaluation.tasks.registry import (
    TaskSpec,
    data_for,
    get_task,
    get_tasks,
    require_known_benchmarks,
)
from vocaleval.evaluation.tasks.splits import load_split
from vocaleval.loaders import launch, memory_tables
from vocaleval.loaders.origin import Origin, is_rows

_log = logging.getLogger("vocaleval")

Place = str | os.PathLike[str]
Places = Place | Sequence[Place] | None


def choice_task(
    name: str,
    data: Any,
    *,
    prompt: str,
    label: str = "label",
    choices: Sequence[str] | None = None,
    audio: str | None = None,
    cluster_by: str | Literal[False] | None = None,
    breakdowns: Sequence[str] = (),
    split: str | None = None,
) -> Task:
    """Define a task on your own recordings, each of which has one label.

    The task can be passed wherever a task's name is taken. A YAML file with the same keys makes
    the same task.

    Args:
        name: The task's name, and its folder's in a run.
        data: A table, a folder with a subfolder per label, an ``audiofolder``, a Hub dataset as
            ``owner/name[@revision]``, or a ``datasets.Dataset``.
        prompt: The text before each recording. ``{choices}`` lists the choices, and ``{column}``
            is the row's value in any column but the label's.
        label: The column of labels.
        choices: The allowed labels. By default a ``ClassLabel``'s names, or the labels found.
        audio: The column of audio, if more than one column has audio.
        cluster_by: The column whose rows are not independent, which intervals, tests and probes
            take as the unit. By default it is the speaker, where a column or the files' names
            give one, and otherwise the recording. ``"none"`` makes it the recording in any case.
        breakdowns: Columns to get the metrics for each value of.
        split: The split to take. By default the only one, or else ``test``.

    Raises:
        InputError: An argument or the data cannot be used as given.

    Examples:
        >>> task = vocaleval.choice_task(
        ...     "direction",
        ...     "demo/data/metadata.csv",
        ...     label="direction",
        ...     audio="file_name",
        ...     prompt="Which way does the {category} go? Answer with one of: {choices}.",
        ... )
        >>> vocaleval.run(task, lambda request: "Up.", limit=10)["direction"].metrics["accuracy"]
        0.5
    """
    keys = {"name": name, "data": data, "prompt": prompt, "label": label, "choices": choices}
    keys |= {"audio": audio, "cluster_by": cluster_by, "breakdowns": breakdowns, "split": split}
    return choice.task_of(Definition.checked(keys))


def load_dataset(
    task: TaskSpec,
    data: Any = None,
    streaming: bool = False,
    *,
    split: str | None = None,
    category: Names = None,
    limit: int | None = None,
    protocol: str | None = None,
    prompts: Place | None = None,
    audio_dir: Places = None,
    variant: str | None = None,
    examples: Place | None = None,
) -> Any:
    """Return a task's items as a ``datasets.Dataset``, or an ``IterableDataset``.

    Each row has ``id``, ``audio``, ``prompt``, ``label`` where there is a single one, and the
    release's own columns. Decode ``audio`` with ``vocaleval.read_audio``.

    Args:
        task: A task's name, a task file, or what ``choice_task`` returns.
        data: A folder in the release's layout, or a Hub dataset with an optional
            ``@revision``. By default, the official release at its pinned revision, or the data
            that your own task names.
        streaming: Fetch audio as rows are read, not all at once.
        split: ``test``, which is all that a benchmark has, or a split of a generated folder or
            of your own task's data.
        category: Keep one of VocalGrad's categories, or several.
        limit: Keep the same sample that ``run`` takes.
        protocol: VocalCoachBench's ``main`` or ``simple`` protocol.
        prompts: VocalCoachBench's prompts: ``official``, or a folder. By default, our own.
        audio_dir: Folders with the recordings that a release lacks.
        variant: One of VocalGrad's further protocols, such as ``order-swap`` or ``ternary``.
        examples: The generated set that ``few-shot`` draws its examples from.

    Raises:
        InputError: The task, the data or an option is wrong.
        RunError: The Hub cannot be reached.

    Examples:
        >>> rows = vocaleval.load_dataset("vocalgrad", "demo/data", category="echo")
        >>> len(rows), rows[0]["label"]
        (48, 'increase')
    """
    from vocaleval.loaders import hf_datasets

    if not isinstance(split, str | None):
        split = str(split)  # Such as `datasets.Split.TEST`.
    chosen = get_task(
        task,
        data,
        split,
        protocol=protocol,
        prompts=prompts,
        audio_dir=_paths(audio_dir),
        variant=variant,
        examples=_path(examples),
    )
    limit = whole_number("limit", limit)
    dataset, items, split = load_split(chosen, data_for(chosen, data), split)
    items = replace(dataset, items=items).in_categories(listed(category))
    rows = list(map(chosen.row, chosen.sampling.select(items, limit) if limit else items))
    credit = f"A custom set: {dataset.difference}." if dataset.difference else chosen.info.credit
    choices = list(chosen.prompt.answers.choices)
    origin = Origin(chosen.name, chosen.info.protocol, str(dataset.source), choices)
    return hf_datasets.build(
        dataset.source,
        rows,
        chosen.dataset.clips,
        streaming,
        description=credit,
        split=split,
        origin=origin,
    )


@overload
def run(
    task: TaskSpec | Sequence[TaskSpec],
    model: Any,
    *,
    dry_run: Literal[False] = False,
    **options: Any,
) -> Results: ...
@overload
def run(
    task: TaskSpec | Sequence[TaskSpec], model: Any, *, dry_run: Literal[True], **options: Any
) -> dict[str, Estimate]: ...
@overload
def run(
    task: TaskSpec | Sequence[TaskSpec], model: Any, *, dry_run: bool, **options: Any
) -> Results | dict[str, Estimate]: ...
def run(
    task: TaskSpec | Sequence[TaskSpec],
    model: Any,
    *,
    data: Any = None,
    out: Place | None = None,
    limit: int | None = None,
    category: Names = None,
    dry_run: bool = False,
    partial: bool = False,
    protocol: str | None = None,
    prompts: Place | None = None,
    audio_dir: Places = None,
    variant: str | None = None,
    examples: Place | None = None,
    answer: str | None = None,
    interval: str | None = None,
    max_new_tokens: int | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    processor: Any = None,
    batch_size: int | None = None,
    fast_path: bool = True,
    dtype: Any = None,
    device_map: str | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
    label_map: LabelMap = None,
    base_url: str | None = None,
    concurrency: int | None = None,
    audio_part: str | None = None,
    stream: bool = False,
    reasoning_effort: str | None = None,
    judge: Any = None,
    judge_url: str | None = None,
    judge_max_tokens: int | None = None,
    judge_reasoning_effort: str | None = None,
    judge_concurrency: int | None = None,
    judge_prompts: str | Path | None = None,
    mismatched: bool = False,
    distributed: bool | None = None,
    name: str | None = None,
    prompt_template: Place | None = None,
    system_prompt: Place | None = None,
    chat_template_args: Mapping[str, Any] | None = None,
    model_args: Mapping[str, Any] | None = None,
    generation_args: Mapping[str, Any] | None = None,
    accept_changes: bool = False,
    **model_options: Any,
) -> Results | dict[str, Estimate]:
    """Ask a model every question of one task or several, and score its replies.

    Args:
        task: A task's name, a task file, what ``choice_task`` returns, or a list of those.
            ``vocalcoach`` and ``all`` stand for several built-in tasks.
        model: A spec (see ``vocaleval run --help``), a function from a request to a string, or
            a loaded Transformers model.
        data: As for ``load_dataset``, its rows as a ``Dataset`` or a finite stream, or a source
            for each benchmark by its name. Rows that were filtered or changed are custom data.
        out: Where to store the run. Repeating a call resumes it. Without it, replies are kept only
            if the model is hosted or the run fails, under ``~/.local/state/vocaleval``.
        limit: Take a sample of this many items of each task, in the data's own proportions.
        category: As for ``load_dataset``.
        dry_run: Send nothing, and return each task's ``requests`` and ``audio_minutes``.
        partial: If some requests get no reply, score the others as a sample.
        protocol: As for ``load_dataset``.
        prompts: As for ``load_dataset``.
        audio_dir: As for ``load_dataset``.
        variant: As for ``load_dataset``.
        examples: As for ``load_dataset``.
        answer: ``choices`` takes the likeliest allowed answer, in the tasks that have fixed ones.
        interval: ``clip`` gives VocalGrad its authors' interval, which ignores speakers.
        max_new_tokens: The budget of a whole reply, with any reasoning. It turns any retry off.
        temperature: Sample at this temperature; 0 is greedy.
        top_p: Sample from this share of the probability.
        seed: Sample with this seed.
        processor: The processor or feature extractor of a loaded model.
        batch_size: Clips per batch for an audio language model. By default, what memory allows.
        fast_path: False answers through the model's own ``generate``, with no shortcut.
        dtype: ``float32``, ``bfloat16`` or ``float16``. By default, the checkpoint's own.
        device_map: ``auto`` spreads a model over several GPUs.
        revision: The model's branch, tag or commit on the Hub.
        trust_remote_code: Run code that comes with the checkpoint.
        label_map: From a classifier's labels to the task's: a mapping, or a file.
        base_url: The address of a hosted model's server.
        concurrency: Requests in flight: 8 for a hosted model, and 1 for a function.
        audio_part: How an OpenAI-style server takes audio, if not as ``input_audio``.
        stream: Ask an OpenAI-style server for a streamed reply.
        reasoning_effort: A hosted model's reasoning effort or thinking level.
        judge: The judge of ``vocalcoach-claims``: a text model's spec, or a function.
        judge_url: The address of a hosted judge's server.
        judge_max_tokens: Replace the official budgets of the judge's replies.
        judge_reasoning_effort: ``low`` by default for ``openai:``. ``off`` sends none.
        judge_concurrency: The judge's requests in flight.
        judge_prompts: ``official``, or one of the authors' jobs files, for their judge's wording.
        mismatched: Also judge each reply against another recording's experts.
        distributed: Share the work with the launcher's other processes, which must all make
            this call. By default it is shared if there is ``out``, and no process group.
        name: What results call the model. By default, its spec.
        prompt_template: The text, or a file with it, that replaces the task's instruction.
            ``{prompt}`` is that instruction, ``{choices}`` lists the allowed answers, and
            ``{attribute}`` is what VocalGrad asks about.
        system_prompt: The text, or a file with it, to send in place of any that the task has.
        chat_template_args: Variables of the chat template, such as ``enable_thinking``.
        model_args: Arguments of ``from_pretrained``, or of a plug-in's factory.
        generation_args: Arguments of ``generate``, or fields of a hosted model's request.
        accept_changes: Use a function's or a server's stored replies without checking them.
        **model_options: Further options, for a model back end from another package.

    Returns:
        Each task's result, by its name. A task whose audio is all missing is left out.
        In a shared run, only rank 0 has any.

    Raises:
        InputError: An argument, the data or the model cannot be used as given.
        RunError: The run found no audio, or some request got no reply.

    Examples:
        >>> results = vocaleval.run("vocalgrad", "baseline:acoustic", data="demo/data", limit=36)
        >>> results["vocalgrad"].metrics["accuracy"]
        1.0
    """
    tasks = get_tasks(
        task,
        data,
        protocol=protocol,
        prompts=prompts,
        audio_dir=_paths(audio_dir),
        variant=variant,
        examples=_path(examples),
        answer=answer,
        interval=interval,
        prompt_template=prompt_template,
        system_prompt=system_prompt,
    )
    sampling, generation_args = split_decoding(
        generation_args,
        max_new_tokens=max_new_tokens,
        temperature=temperature,
        top_p=top_p,
        seed=seed,
    )
    max_new_tokens = sampling.pop("max_new_tokens")
    judges = judge_steps(
        tasks,
        bool(accept_changes),
        judge=judge,
        judge_url=judge_url,
        judge_max_tokens=judge_max_tokens,
        judge_reasoning_effort=judge_reasoning_effort,
        judge_concurrency=judge_concurrency,
        judge_prompts=judge_prompts,
        mismatched=bool(mismatched),
    )
    if not dry_run:
        for step in judges.values():
            step.check()
    folder = _path(out)
    is_shared = not dry_run and _is_shared(distributed, folder)
    if is_shared:
        require_own_devices(device_map)
    with joined(folder) if is_shared and folder else nullcontext() as group:
        plans = [
            Plan.of(chosen, dataset, category, limit).with_sampling(**sampling)
            for chosen, dataset in load_datasets(tasks, data, task)
        ]
        resolved = get_model(
            model,
            processor=processor,
            batch_size=batch_size,
            fast_path=fast_path,
            dtype=dtype,
            device_map=device_map,
            revision=revision,
            trust_remote_code=bool(trust_remote_code),
            label_map=label_map,
            base_url=base_url,
            concurrency=concurrency,
            audio_part=audio_part,
            stream=bool(stream),
            reasoning_effort=reasoning_effort,
            name=name,
            chat_template_args=chat_template_args,
            model_args=model_args,
            generation_args=generation_args,
            accept_changes=bool(accept_changes),
            **model_options,
        )
        plans = [plan.for_model(resolved, max_new_tokens) for plan in plans]
        if dry_run:
            return Execution(plans, resolved, folder, partial=partial).estimates()
        runs = execute(plans, resolved, judges, folder, group, partial=bool(partial))
        return Results({scored.task.name: result_of(scored) for scored in runs})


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
        jobs=_path(jobs),
        outcomes=_path(outcomes),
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
        runs = [judged(scored, steps[chosen.name], _path(out), []) for scored in runs]
    elif steps:
        place = None if is_rows(source) else source
        flags = given({"data": place, "protocol": protocol, "format": format, "out": out})
        arguments = [word for name, value in flags.items() for word in (flag(name), str(value))]
        if partial:
            arguments.append("--partial")
        if not strip_reasoning:
            arguments.append("--no-strip-reasoning")
        runs = [judged_file(r, steps[chosen.name], paths[0], _path(out), arguments) for r in runs]
    if len(runs) == 1:
        return result_of(runs[0])
    metric = chosen.scorer.strict_metric or chosen.scorer.primary[0]
    runs.sort(
        key=lambda one: (bool(one.signature.get("replies")), -(one.scores.metrics[metric] or 0))
    )
    return Results({str(scored.predictions.model): result_of(scored) for scored in runs})


def load_results(folder: Place, *, data: Any = None) -> Results:
    """Return the stored results of a run, as ``run`` returned them.

    Only ``results.json`` is read until a result's rows are needed. An unfinished task is left
    out, with a warning. Where a task was run under several protocols, each goes by its folder's
    name, such as ``vocalgrad@ternary``.

    Args:
        folder: The ``out`` of a run, or one task's folder in it.
        data: Where the run's data is now, if it has moved.

    Raises:
        InputError: The folder holds no finished run.

    Examples:
        >>> list(vocaleval.load_results("demo/acoustic"))
        ['vocalgrad']
    """
    runs = stored_runs(Path(folder).expanduser(), data)
    require_known_benchmarks(data, (stored.task for stored in runs))
    names = [stored.record["task"] for stored in runs]
    finished = [stored for stored in runs if (stored.folder / layout.RESULTS).is_file()]
    results = Results()
    for name, stored in zip(names, runs, strict=True):
        if finished and stored not in finished:
            _log.warning("%s is unfinished, and is left out.", stored.folder)
        else:
            results[name if names.count(name) == 1 else stored.folder.name] = result_of(stored)
    return results


def compare(
    baseline: RunLike,
    *candidates: RunLike,
    data: Any = None,
    by: Names = None,
    margin: float | None = None,
    gate: bool = False,
) -> Comparisons:
    """Test each candidate against the baseline, on the tasks and items that they have in common.

    Args:
        baseline: A run's folder, what ``run`` returned, or one result.
        *candidates: One or more other runs, in any of those forms.
        data: Where the data of runs from vocaleval 0.1.0 is now, if it has moved.
        by: A column, or several, each of whose values is tested too. The gate's default is the
            task's categories or breakdowns, and ``"none"`` turns that off.
        margin: The drop that the gate tolerates, in points. It turns the gate on.
        gate: Fill in ``failures``, which is empty only if no regression is shown, and the data
            could have shown one.

    Raises:
        InputError: The runs have no task in common, or ran on different data.

    Examples:
        >>> majority = vocaleval.run("vocalgrad", "baseline:majority", data="demo/data")
        >>> found = vocaleval.compare(majority, "demo/acoustic").to_pandas()
        >>> found[["difference", "clusters", "verdict"]].values.tolist()
        [[0.5, 2, 'too little data to tell']]
    """
    if not candidates:
        raise InputError("Give two runs or more, as separate arguments: the baseline first.")
    if not (margin is None or (isinstance(margin, Real) and 0 <= float(margin) <= 100)):
        raise InputError(f"--margin is {margin!r}. Give a number of points, from 0 to 100.")
    first, *others = _named_runs([baseline, *candidates], data)
    found = compare_runs(first, others, listed(by), gate=gate or margin is not None, margin=margin)
    return Comparisons(**vars(found))


def audit(
    task: TaskSpec,
    model: Any,
    *,
    data: Any = None,
    out: Place | None = None,
    limit: int | None = 216,
    category: Names = None,
    seed: int = 0,
    partial: bool = False,
    protocol: str | None = None,
    prompts: Place | None = None,
    audio_dir: Places = None,
    answer: str | None = None,
    max_new_tokens: int | None = None,
    prompt_template: Place | None = None,
    system_prompt: Place | None = None,
    generation_args: Mapping[str, Any] | None = None,
    **model_options: Any,
) -> Audit:
    """Test whether a model listens: ask again with silence, with other audio, and in reverse order.

    Args:
        task: As for ``load_dataset``. A task that needs a judge has a control of its own.
        model: As for ``run``.
        data: As for ``run``.
        out: Where to store the audit. Repeating a call resumes it.
        limit: The size of the sample.
        category: As for ``run``.
        seed: Decides whose audio each item is given.
        partial: Leave out the items that get no reply under some condition.
        protocol: As for ``run``.
        prompts: As for ``run``.
        audio_dir: As for ``run``.
        answer: As for ``run``.
        max_new_tokens: As for ``run``.
        prompt_template: As for ``run``.
        system_prompt: As for ``run``.
        generation_args: As for ``run``, without those that sample.
        **model_options: Any of ``run``'s options for the model, such as ``processor`` or ``dtype``.

    Raises:
        InputError: An argument, the data or the model cannot be used as given.
        RunError: The audit could not finish.

    Examples:
        >>> found = vocaleval.audit("vocalgrad", "baseline:majority", data="demo/data", limit=18)
        >>> found.uses_audio, found.finding
        (False, 'changes_nothing')
    """
    options: dict[str, Any] = {"protocol": protocol, "prompts": prompts, "answer": answer}
    options |= {"prompt_template": prompt_template, "system_prompt": system_prompt}
    budget, generation_args = split_decoding(generation_args, max_new_tokens=max_new_tokens)
    chosen = get_task(task, data, audio_dir=_paths(audio_dir), **options)
    if chosen.judge:
        raise InputError(
            f"{chosen.name} needs a judge, and has a control of its own. Run it with "
            "--judge SPEC and --mismatched."
        )
    seed = whole_number("seed", seed, least=0) or 0
    plan = Plan.of(chosen, chosen.dataset.load(data_for(chosen, data), True), category, limit)
    resolved = get_model(model, generation_args=generation_args, **model_options)
    plan = plan.for_model(resolved, **budget)
    return audit_of(*run_audit(plan, resolved, _path(out), seed, partial=bool(partial)))


def _named_runs(sources: Sequence[RunLike], data: Any) -> list[NamedRun]:
    """Name each run by its folder, or else by its model. Names that recur are numbered."""
    named: list[NamedRun] = []
    for position, source in enumerate(sources, 1):
        runs = task_runs(source, data)
        if isinstance(source, str | os.PathLike):
            named.append((str(Path(source)), runs))
            continue
        if len({run.folder or run.task.folder_name for run in runs}) < len(runs):
            raise InputError("Those results are of several models. Pass each as its own argument.")
        first = runs[0]
        name = str(first.folder.parent) if first.folder else result_of(first).model or "unnamed"
        is_taken = any(name == earlier for earlier, _ in named)
        named.append((f"{name} (run {position})" if is_taken else name, runs))
    require_known_benchmarks(data, (run.task for _, runs in named for run in runs))
    return named


def _is_shared(asked: bool | None, out: Path | None) -> bool:
    if asked is False or launch.world_size() == 1:
        return False
    if asked and out is None:
        raise InputError(
            f"{launch.world_size()} processes share a run through its folder. Pass --out DIR, on "
            "a file system that they all see."
        )
    return bool(asked) or (out is not None and not launch.has_process_group())


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place).expanduser()


def _paths(places: Places) -> list[Path]:
    return list(map(Path, [places] if isinstance(places, str | os.PathLike) else places or ()))
