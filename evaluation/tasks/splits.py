"""Loading one split of a task's data."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vocaleval.evaluation.core.task import Task
from vocaleval.loaders.dataset import Dataset, Item
from vocaleval.loaders.exports import ExportSource
from vocaleval.loaders.labelled import choose_split

_ONLY = "test"
_FOLDERS = ("train", "validation", "test")


def load_split(task: Task, data: Any, asked: str | None) -> tuple[Dataset, list[Item], str]:
    """Return the data that holds a split, the split's items and its name.

    A split is a folder of ``data generate --splits``, or a value of the column ``split``. Other
    data is all ``test``. A user's own task has had its split chosen already.
    """
    if task.info.definition is None and (parts := _parts(data)):
        name = choose_split(parts, asked, "The dataset" if isinstance(data, Mapping) else data)
        dataset = task.dataset.load(parts[name], True)
        return dataset, dataset.items, name
    dataset = task.dataset.load(data, True)
    if task.info.definition:
        return dataset, dataset.items, asked or task.info.definition["split"] or _ONLY
    if asked is None:
        return dataset, dataset.items, _ONLY
    # A variant's added items, such as the unmodified sources, are in every split.
    named = dict.fromkeys(filter(None, map(_split_of, dataset.items)))
    if len(named) > 1 and dataset.difference:
        name = choose_split(named, asked, dataset.source)
        return dataset, [item for item in dataset.items if _split_of(item) in (name, "")], name
    known = [name for name in named if name in _FOLDERS and dataset.difference]
    if not known or isinstance(dataset.source, ExportSource):  # An export's files are all `test`.
        known.append(_ONLY)
    return dataset, dataset.items, choose_split(dict.fromkeys(known), asked, dataset.source)


def _parts(data: Any) -> dict[str, Any]:
    """Return the splits that are data of their own: a dict's, or a folder's."""
    if isinstance(data, Mapping):
        return {str(name): part for name, part in data.items()}
    if not isinstance(data, str | os.PathLike):
        return {}
    top = Path(data).expanduser()
    if (top / "metadata.csv").is_file():
        return {}
    return {name: top / name for name in _FOLDERS if (top / name / "metadata.csv").is_file()}


def _split_of(item: Item) -> str:
    return str(item.columns.get("split") or "")
