"""Making runs of stored replies: a run's own folder, or another tool's predictions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.analysis.outcomes import Outcomes, scorable
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.inference.reasoning import separated_together
from vocaleval.evaluation.runs.release_audio import with_audio_checked
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.items import read_items
from vocaleval.evaluation.storage.journal import Journal
from vocaleval.evaluation.storage.record import (
    RunRecord,
    read_record,
    stored_source,
    with_provenance,
)
from vocaleval.evaluation.tasks.predictions import find_files, read_each_model, read_files
from vocaleval.evaluation.tasks.registry import TaskSpec, get_task, task_of_run
from vocaleval.loaders import memory_tables
from vocaleval.loaders.dataset import Dataset, Item
from vocaleval.loaders.tables import Row

_PROTOCOL_OPTIONS = ("protocol", "variant")


def locate(
    spec: TaskSpec, places: Sequence[Path], data: Any, **options: Any
) -> tuple[Task, list[Path], RunRecord | None]:
    """Return the task, the files of predictions, and the record of any run that they are in.

    Inside a run's folder, that run's protocol applies.
    """
    if not places:
        raise InputError("No file was given. Give a run folder, or one or more files of replies.")
    path = places[0]
    task = _stored_own_task(spec, path, options) or get_task(spec, data, **options)
    protocol_option = next((name for name in _PROTOCOL_OPTIONS if options.get(name)), None)
    if path.is_dir():
        path = _journal_in(path, task, any_variant=protocol_option is None) or path
    if len(places) > 1 or path.is_dir():
        return task, find_files(task, [path, *places[1:]]), None
    if (record := read_record(path.parent)) is None:
        return task, [path], None
    if record["task"] != task.name and task_of_run(record, path.parent).benchmark != task.benchmark:
        raise InputError(f"{path.parent} is a run of {record['task']}. Score it as that task.")
    if protocol_option and task.info.protocol != (protocol := record["protocol"]):
        raise InputError(
            f"{path.parent} was run under the {protocol} protocol. Leave out "
            f"{option(protocol_option)}."
        )
    task = task_of_run(record, path.parent, task if task.info.definition else spec, **options)
    return task, [path], record


def read_predictions(
    task: Task,
    file: Path | Sequence[Path],
    record: RunRecord | None,
    data: Any,
    categories: Sequence[str] = (),
    model: str | None = None,
    *,
    partial: bool = False,
    strip_reasoning: bool = True,
    subset: str | None = None,
) -> list[ScoredRun]:
    """Return a run for each model in some files. With a record, its data and selection apply."""
    files = [file] if isinstance(file, Path) else file
    path = files[0]
    where = str(path) if len(files) == 1 else f"The set of {len(files)} files from {path}"
    if record and record["task"] != task.name:  # One task's replies may answer another.
        data, record = data or str(stored_source(record)), None
    is_journal = record is not None and path.name == layout.RESPONSES
    rows = _journal_rows(path) if is_journal else read_files(task, files)
    dataset = _data_of_run(task, record, data, path) if record else _given_data(task, data)
    if record and is_journal and (path.parent / layout.RESULTS).is_file():
        partial |= record["selection"].get("partial", False)
    runs = []
    for predictions in read_each_model(task, rows, dataset, categories, model, where):
        if record:
            predictions = replace(predictions, items=_selection(task, record, dataset, categories))
        predictions = _to_score(task, predictions, where, partial, strip_reasoning, subset)
        if record and is_journal:
            predictions = with_provenance(predictions, record)
            runs.append(ScoredRun(task, dataset, predictions, record, path.parent))
        else:
            runs.append(ScoredRun(task, dataset, predictions))
    return runs


def table_predictions(
    task: Task,
    table: Any,
    data: Any,
    categories: Sequence[str],
    model: str | None,
    *,
    partial: bool,
    strip_reasoning: bool,
    subset: str | None,
) -> list[ScoredRun]:
    """Return a run for each model in a DataFrame, a ``Dataset`` or a list of rows."""
    rows = memory_tables.rows_of(table, task.formats.columns)
    dataset, where = _given_data(task, data), str(memory_tables.NAME)
    return [
        ScoredRun(task, dataset, _to_score(task, one, where, partial, strip_reasoning, subset))
        for one in read_each_model(task, rows, dataset, categories, model, where)
    ]


def _given_data(task: Task, data: Any) -> Dataset:
    """Load the data that replies are said to be about. Any local audio must be the release's."""
    dataset = task.dataset.load(data, False)
    source = dataset.source
    if dataset.difference or source.revision:
        return dataset
    at_hand = [i for i in dataset.items if i.files and source.find(str(source.holder(i.files[0])))]
    return with_audio_checked(task, dataset, at_hand)


def _to_score(
    task: Task,
    predictions: Predictions,
    where: str,
    partial: bool,
    strip_reasoning: bool,
    subset: str | None,
) -> Predictions:
    """Set reasoning apart as a run does, and leave out any items that cannot be scored."""
    predictions = replace(predictions, items=task.sampling.in_subset(predictions.items, subset))
    if not any(item.id in predictions.rows for item in predictions.items):
        raise InputError(f"{where} has no row for the chosen {task.info.noun}. Check the file.")
    if strip_reasoning and predictions.parsed is None:
        given = predictions.rows
        rows = separated_together(given)
        names = (item.id for item in predictions.items if item.id in given)
        stripped = sum(rows[name].response != given[name].response for name in names)
        predictions = replace(predictions, rows=rows, stripped=stripped)
    if (chosen := scorable(task, predictions, partial=partial)).items:
        return chosen
    groups = task.sampling.groups
    whole = f" No {groups.noun} has all {groups.size} of its replies." if groups else ""
    raise InputError(
        f"{where} has nothing to score: {Outcomes(predictions).unanswered(task)}{whole} "
        "Ask the model again."
    )


def _stored_own_task(spec: TaskSpec, path: Path, options: dict[str, Any]) -> Task | None:
    """Return a user's own task from its run's record, if it is named without its file."""
    for found in layout.find(path if path.is_dir() else path.parent, layout.RECORD):
        if found.parent.name.partition("@")[0] != spec and found.parent not in (path, path.parent):
            continue
        record = read_record(found.parent)
        if record and record["task"] == spec and record.get("task_definition"):
            # Its folder must not be preferred to another condition's. `locate` restores this.
            clean = {k: v for k, v in record["task_options"].items() if k != "condition"}
            task = task_of_run({**record, "task_options": clean}, found.parent)
            return get_task(task, **options)
    return None


def _journal_in(folder: Path, task: Task, *, any_variant: bool) -> Path | None:
    places = [folder, folder / task.folder_name]
    variants = [path.parent for path in folder.glob(f"{task.name}@*/{layout.RESPONSES}")]
    if any_variant and len(variants) == 1:
        places += variants
    for place in places:
        if (place / layout.RESPONSES).is_file():
            return place / layout.RESPONSES
    if any_variant and variants:
        names = ", ".join(sorted(place.name for place in variants))
        raise InputError(f"{folder} holds several runs of {task.name}. Give one folder: {names}.")
    return None


def _journal_rows(path: Path) -> list[Row]:
    """Read a journal, with those of the ranks of a launch that did not finish."""
    rows = Journal(path).rows.values()
    if not rows:
        raise InputError(f"{path.parent} holds no replies yet. Rerun the command that began it.")
    return [Row(row.stored(), path, f"the row of {row.id!r}") for row in rows]


def _selection(
    task: Task, record: RunRecord, dataset: Dataset, categories: Sequence[str]
) -> list[Item]:
    selection = record["selection"]
    items = dataset.in_categories(selection["categories"])
    if selection["ids"]:
        items = task.sampling.with_ids(items, selection["ids"])
    wanted = {item.id for item in dataset.in_categories(categories)}
    return [item for item in items if item.id in wanted]


def _data_of_run(task: Task, record: RunRecord, data: Any, path: Path) -> Dataset:
    """Return the items that a run's folder lists, unless it lists none or ``data`` is given."""
    source = stored_source(record)
    if data is None and not task.info.definition:  # A user's own task knows where its items are.
        if (path.parent / layout.ITEMS).is_file():
            return read_items(path.parent, record)
        if source.revision or Path(source.location).is_dir():
            data = str(source)
        elif not record["data"]["official"]:
            raise InputError(
                f"The data of the run in {path.parent} is no longer at {source}. "
                f"Pass its new place as {option('data')}."
            )
    dataset = task.dataset.load(data, False)
    if dataset.fingerprint != record["data"]["fingerprint"]:
        fault = f"{dataset.source} does not hold the data that the run in {path.parent} used."
        remedy = f"Pass that data as {option('data')}."
        if task.info.definition and (path.parent / layout.ITEMS).is_file():
            was = {item.id: item.columns["label"] for item in read_items(path.parent, record).items}
            now = {item.id: item.columns["label"] for item in dataset.items}
            if name := next((n for n in now if was.get(n, now[n]) != now[n]), None):
                fault = f"The label of {name!r} is {now[name]!r}, and was {was[name]!r} in the run."
            remedy = "Undo the change to the data, or to the task's label, aliases or segments."
        raise InputError(
            f"{fault} {remedy} To score the replies as things are now, copy {path} out of the run "
            "folder, and score the copy."
        )
    return replace(dataset, difference=dataset.difference or record["data"]["difference"])
