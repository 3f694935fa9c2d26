"""A user's own task, put together from its definition, its data and its type of answer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from vocaleval._errors import InputError, describe
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.requests import Question
from vocaleval.evaluation.core.sampling import Sampling
from vocaleval.evaluation.core.task import DatasetLoader, Prompt, Task, TaskInfo
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.items import read_items
from vocaleval.evaluation.storage.record import RunRecord
from vocaleval.evaluation.tasks import checks, given_rows, ready_tasks, templates, words_label
from vocaleval.evaluation.tasks.answers import AnswerType, answer_type
from vocaleval.evaluation.tasks.answers.options import unnamed_options
from vocaleval.evaluation.tasks.answers.rating import unnamed_system
from vocaleval.evaluation.tasks.answers.scoring import Scoring
from vocaleval.evaluation.tasks.definition import Definition
from vocaleval.evaluation.tasks.predictions import standard_formats
from vocaleval.loaders.dataset import Dataset, Item, fingerprint
from vocaleval.loaders.labelled import (
    Listing,
    NoSplitsError,
    choose_split,
    dataset_of,
    item_column,
    list_labelled,
)
from vocaleval.loaders.origin import Origin


class _Found(NamedTuple):
    """What a task takes from its data, beside its choices."""

    audio_column: str
    guesses: tuple[str, ...]
    texts_hash: str | None


def task_of(definition: Definition, *, has_new_data: bool = False) -> Task:
    """Read a definition's labels, check its prompt against them, and return the task.

    With ``has_new_data``, the data replaces the task's own, and may be its rows after a change.
    """
    listing = None
    try:
        if definition.data is None:
            raise InputError("The task has no data. Add the key 'data'.")
        listing = list_labelled(definition.data, definition.columns, Path(definition.folder))
        definition = _with_usual_columns(definition, listing)
        references, choices = answer_type(definition).read(definition, listing)
        dataset = dataset_of(listing, definition.columns, references, audio=False)
        kind = answer_type(definition)(definition, choices)
        words_label.check_column(definition, listing, choices)
        checks.check_prompt(definition, kind, dataset.items, listing.audio_columns)
        found = _Found(
            listing.audio_column,
            kind.guesses(dataset.items),
            _texts_hash(definition.prompt, kind, dataset.items),
        )
        task = _task(definition, kind, found)
        checks.check_requests(definition, task.prompt.question, dataset.items)
    except InputError as error:
        message = f"{definition.file or f'Task {definition.name!r}'}: {error}"
        if listing is None and definition.within is not None:  # A ready task's data was not found.
            message += f" {ready_tasks.where_to_get(definition.name)}"
        raise type(error)(message) from None
    if has_new_data and (origin := Origin.of(definition.data)) and origin.task == definition.name:
        given_rows.require_own_columns(task, dataset.items)
    return task


def stored_task(record: RunRecord, folder: Path) -> Task:
    """Rebuild a task from its run's folder, which needs neither its file nor its data."""
    try:
        stored: Any = record["task_definition"]
        definition, choices = Definition.from_stored(stored), tuple(stored["found_choices"])
        kind = answer_type(definition)(definition, choices, stored.get("is_reversed", False))
        task = _task(
            definition, kind, _Found(stored["found_audio"], choices, stored.get("found_texts"))
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder / layout.RECORD} has a damaged task_definition ({describe(error)}). Restore "
            "the file."
        ) from None
    load = partial(_load_stored, task.dataset, record, folder)
    return replace(task, dataset=DatasetLoader(load, clips=definition.clips))


def on_data(task: Task, data: Any, split: str | None = None) -> Task:
    """Return a user's own task on other data or another split, which may have other choices."""
    if task.info.definition is None:
        return task
    if data is None:
        return task.in_split(split) if split and task.in_split else task
    return defined_on(Definition.from_stored(task.info.definition), data, split)


def defined_on(definition: Definition, data: Any, split: str | None) -> Task:
    """Return a definition's task, on any other data and in any split that the user gave."""
    definition = definition.with_data(data)
    return task_in_split(definition, split) if split else task_of(definition, has_new_data=True)


def task_in_split(definition: Definition, split: str) -> Task:
    """Return the task on one split. Data without splits is one, called ``test``."""
    try:
        return task_of(definition.replace(split=split))
    except NoSplitsError:
        choose_split(["test"], split, f"The data of {definition.name}")
        return task_of(definition.replace(split=None))


def _with_usual_columns(definition: Definition, listing: Listing) -> Definition:
    """Name the columns of options and of systems that the data has under their usual names."""
    rows = listing.rows
    if definition.type == "rating":
        return definition.replace(system=definition.system or unnamed_system(rows))
    if definition.type == "choice" and not (definition.choices or definition.aliases):
        return definition.replace(options=definition.options or unnamed_options(definition, rows))
    return definition


def _texts_hash(template: str, kind: AnswerType, items: Sequence[Item]) -> str | None:
    """Hash the columns that a prompt quotes, such as each row's question, for the signature."""
    columns = [name for name in templates.placeholders(template) if name not in kind.listing_names]
    return fingerprint(items, *columns) if columns else None


def _task(definition: Definition, kind: AnswerType, found: _Found) -> Task:
    columns = definition.columns
    cluster_by = definition.cluster_by and item_column(definition.cluster_by, columns)
    breakdowns = [item_column(name, columns) for name in definition.breakdowns]
    stored = definition.stored() | {
        "found_choices": list(kind.choices),
        "found_audio": found.audio_column,
        "found_texts": found.texts_hash,
        "is_reversed": kind.is_reversed,
    }
    template = definition.prompt
    is_listed = not kind.listing_names.isdisjoint(templates.placeholders(template))
    if kind.is_lettered and not is_listed:
        template, is_listed = f"{template}\n{{choices}}", True
    prompt = _prompt(template, kind, found)
    reordered = partial(_task, definition, replace(kind, is_reversed=True), found)
    return Task(
        definition.name,
        DatasetLoader(
            partial(_load, definition, kind),
            clips=definition.clips,
            caveats=partial(checks.caveats, prompt.question),
        ),
        prompt,
        Scoring(kind, cluster_by, breakdowns).scorer(),
        standard_formats(found.audio_column, definition.label, kind.is_label),
        sampling=Sampling(kind.stratify_by, cluster_by),
        info=TaskInfo(label_noun=definition.label, definition=stored),
        reordered=reordered if is_listed and kind.is_reorderable else None,
        in_split=partial(task_in_split, definition),
    )


def _load(definition: Definition, kind: AnswerType, data: Any, audio: bool) -> Dataset:
    definition = definition.with_data(data)
    listing = list_labelled(definition.data, definition.columns, Path(definition.folder))
    references, _ = kind.read(definition.replace(choices=kind.choices), listing)
    return dataset_of(listing, definition.columns, references, audio=audio)


def _load_stored(
    live: DatasetLoader, record: RunRecord, folder: Path, data: Any, audio: bool
) -> Dataset:
    """Read the stored items. Only audio that has moved, or is not in files, needs the data."""
    stored = read_items(folder, record)
    is_local = all(Path(name).is_absolute() for item in stored.items for name in item.files)
    if data is None and (is_local or not audio):
        return stored
    if data is None and not (record.get("task_definition") or {}).get("data"):
        raise InputError(
            "The task's data was in memory. Pass the result itself, or its Dataset as data."
        )
    return live.load(data, audio)


def _prompt(template: str, kind: AnswerType, found: _Found) -> Prompt:
    question = partial(_question, template, kind, found.guesses)
    wording = [template, list(kind.in_order(kind.choices)), *filter(None, [found.texts_hash])]
    return Prompt(
        question,
        kind.answers(found.guesses),
        f"own-{digest(wording)[:7]}",
        partial(_prompt_hash, question, kind.choices),
        is_lettered=kind.is_lettered,
        target=kind.target,
        form=kind.form,
    )


def _question(template: str, kind: AnswerType, guesses: tuple[str, ...], item: Item) -> Question:
    text = templates.fill(template, item.columns | kind.placeholders(item))
    return Question(item.id, (text, *item.audio), kind.answers(guesses, item))


def _prompt_hash(question: partial[Question], choices: Sequence[str], dataset: Dataset) -> str:
    """Hash each item's own text, and the choices, which a classifier's replies depend on."""
    return digest([list(choices), sorted((i.id, question(i).text) for i in dataset.items)])
