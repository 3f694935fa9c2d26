"""A ``Dataset`` or a stream as a task's data."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from vocaleval._errors import InputError, describe
from vocaleval._keywords import option
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.task import Task
from vocaleval.loaders.dataset import Dataset, Item
from vocaleval.loaders.origin import Origin
from vocaleval.loaders.sources import IN_MEMORY

_log = logging.getLogger("vocaleval")


def taking_rows(task: Task, standard: Callable[[], Task]) -> Task:
    """Let a benchmark's task load rows too. ``standard`` returns it without its options."""
    return replace(task, dataset=replace(task.dataset, load=partial(_load, task, standard)))


def require_own_columns(task: Task, items: Sequence[Item]) -> None:
    """Refuse changes to the columns that ``load_dataset`` derives for a user's own task."""
    for item in items:
        if item.columns.get("data_label", item.columns["label"]) != item.columns["label"]:
            column = (task.info.definition or {})["label"]
            raise InputError(
                f"The columns label and {column} of {item.id!r} disagree. The task reads "
                f"{column}, so change both, or remove label."
            )
    _require_prompts(((item, item.columns.get("prompt")) for item in items), task, lambda: task)


def _load(task: Task, standard: Callable[[], Task], data: Any, audio: bool) -> Dataset:
    if isinstance(data, str | os.PathLike | None):
        return task.dataset.load(data, audio)
    from vocaleval.loaders.edited import read_edited
    from vocaleval.loaders.hf_streams import settled
    from vocaleval.loaders.labelled.arrow import one_split

    rows, _ = one_split(data, None, "The dataset")
    origin, protocol = Origin.of(rows), task.info.protocol
    if task.dataset.derives_items and (origin is None or origin.protocol != protocol):
        raise InputError(
            f"The {protocol} variant has items of its own, and these rows were not loaded for it. "
            f'Give the data\'s folder, or rows from load_dataset(..., variant="{protocol}").'
        )
    release = _release(task, origin)
    rows = settled(rows)
    if audio and len(rows) and "audio" not in rows.column_names:
        raise InputError(
            f"The dataset has no column 'audio'. It has {rows.column_names}. Rename one."
        )
    dataset, prompts = read_edited(rows, release, task.dataset.clips, task.dataset.most_seconds)
    if dataset is not release:
        dataset = replace(dataset, items=_scorable(task, dataset.items))
    _require_prompts(prompts, task, cache(standard))
    return dataset


def _release(task: Task, origin: Origin | None) -> Dataset | None:
    """Open the data that rows were loaded from, if it is known and still there."""
    if origin is None or origin.source.startswith(IN_MEMORY):
        return None
    if origin.task != task.name:
        raise InputError(f"The rows are those of {origin.task}. Load them for {task.name}.")
    try:
        return task.dataset.load(origin.source, True)
    except InputError as error:
        _log.warning("The rows cannot be compared with their release, so are custom. %s", error)
        return None


def _scorable(task: Task, items: list[Item]) -> list[Item]:
    """Drop incomplete groups, and find now what would stop the scorer after the whole run."""
    choices, groups = task.prompt.answers.choices, task.sampling.groups
    for item in items:
        label = item.columns.get("label")
        is_due = label is not None or ("label" in item.columns and task.scorer.is_ranked)
        if choices and is_due and label not in choices:
            raise InputError(
                f"The label of {item.id!r} is {label!r}. Give one of {', '.join(choices)}, as "
                "text or as a ClassLabel."
            )
    try:
        complete = task.sampling.complete(items)
        for item in complete:
            task.prompt.question(item)
        if complete:
            task.scorer.score(Predictions(complete, {}))
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(
            f"The dataset lacks a column of {task.name}, or has it in another form "
            f"({describe(error)}). Keep the columns that load_dataset gives."
        ) from None
    if groups and not complete:
        raise InputError(f"No {groups.noun} has all {groups.size} of its rows. Keep them together.")
    if groups and (lost := len(items) - len(complete)):
        _log.warning("%d rows are left out, since their %s is incomplete.", lost, groups.noun)
    return complete


def _require_prompts(
    prompts: Iterable[tuple[Item, Any]], task: Task, standard: Callable[[], Task]
) -> None:
    """Refuse a ``prompt`` that would not be sent, unless the task's options replace it."""
    for item, text in prompts:
        if text is None or text == task.prompt.question(item).text:
            continue
        if text != standard().prompt.question(item).text:
            raise InputError(
                f"The prompt of {item.id!r} is {text!r:.200}, which is not what {task.name} asks. "
                "To ask in your own words, remove the column 'prompt' and pass "
                f"{option('prompt_template')}. If the rows were loaded with a variant, pass the "
                "same one."
            )
