"""From wherever a user's recordings are, to items with checked ids and labels."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._util.files import walk_files
from vocaleval.loaders.dataset import AudioFile, Dataset, Item, fingerprint
from vocaleval.loaders.labelled.folders import list_folder
from vocaleval.loaders.labelled.listing import Columns, Listing, Recording
from vocaleval.loaders.labelled.tables import list_table
from vocaleval.loaders.sources import REPOSITORY, Source
from vocaleval.loaders.suffixes import AUDIO_FORMATS, UNREADABLE_SUFFIXES
from vocaleval.loaders.tables import Row
from vocaleval.metrics.classification import label_key

_FILE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".txt", ".parquet", ".xlsx", ".xls", ".gz")
_NOT_A_VALUE = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NULL!|NUM!)")  # A spreadsheet's errors.
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")
_MISSING_VALUES = ("nan", "null", "na", "n/a", "<na>")
_STRAY = ".,;:!?'\"\0 "
_MAX_CHOICES = 1000


@dataclass(frozen=True)
class Labelled:
    """A user's data. Every item has a ``label``, which is one of the choices."""

    dataset: Dataset
    choices: tuple[str, ...]
    audio_column: str
    split: str | None


def resolve_data(data: Any, folder: Path) -> Any:
    """Make a path absolute, from ``folder``. A Hub dataset's name or a ``Dataset`` is kept."""
    if not isinstance(data, str | os.PathLike):
        return data
    path = folder / os.path.expanduser(os.fspath(data).replace("\\", "/"))
    is_hub_name = isinstance(data, str) and REPOSITORY.fullmatch(data)
    is_path = path.exists() or path.suffix.lower() in _FILE_SUFFIXES
    return data if is_hub_name and not is_path else str(path.resolve())


def read_labelled(
    data: Any, columns: Columns, choices: Sequence[str] | None, folder: Path, *, audio: bool
) -> Labelled:
    """Read a user's labelled recordings.

    Args:
        data: What ``resolve_data`` returns.
        columns: The columns that the task names.
        choices: The allowed labels. By default a ``ClassLabel``'s names, or the labels found.
        folder: The task's folder, which a table's paths may be relative to.
        audio: Check that every audio file exists.
    """
    listing = _listing(data, columns, folder)
    rows = [recording.row for recording in listing.recordings]
    if not rows:
        raise InputError(f"{listing.source} lists no recording of its {listing.split} split.")
    for row in rows:
        for name in filter(None, (columns.label, columns.cluster_by)):
            if not _text(row, name):
                raise InputError(f"{row.where}: {name} is empty. Fill it in or remove the row.")
    labels = [_text(row, columns.label) for row in rows]
    if not (choices or listing.label_names):
        labels = _found_labels(labels, rows)
    choices = _choices(choices or listing.label_names, labels, listing.source, columns.label)
    by_key = {label_key(choice): choice for choice in choices}
    groups = {name: _one_spelling(_text(row, name) for row in rows) for name in columns.groups}

    items = []
    for at, (name, recording) in enumerate(zip(_ids(listing), listing.recordings, strict=True)):
        row = recording.row
        spellings = (labels[at], labels[at].strip(_STRAY))
        if (label := next(filter(None, map(by_key.get, map(label_key, spellings))), None)) is None:
            raise InputError(
                f"{row.where}: the label {labels[at]!r:.80} is not one of the task's choices "
                f"({', '.join(choices):.300}). Correct the row, or add the label to choices."
            )
        values = {key: value for key, value in row.values.items() if key != "id" or value != name}
        values |= {column: cells[at] for column, cells in groups.items()}
        values = {item_column(key, columns): value for key, value in values.items()}
        values |= {columns.label: label, "label": label}
        items.append(Item(name, (AudioFile(recording.file),), values))
    if audio:
        _require_audio(listing)
    # Another split or audio column may have the same ids and labels.
    origin = Item(f"{listing.split} {listing.audio_column}", (), {})
    dataset = Dataset(
        listing.source, items, fingerprint([origin, *items], "label"), "it belongs to no benchmark"
    )
    return Labelled(dataset, choices, listing.audio_column, listing.split)


def item_column(name: str, columns: Columns) -> str:
    """Return where an item keeps a column of the data, since ``label`` holds the task's label."""
    return "data_label" if name == "label" and columns.label != "label" else name


def _listing(data: Any, columns: Columns, folder: Path) -> Listing:
    if not isinstance(data, str):
        from vocaleval.loaders.labelled.arrow import list_in_memory

        return list_in_memory(data, columns)
    if not os.path.isabs(data):
        from vocaleval.loaders import hub

        repo, _, revision = data.partition("@")
        commit, names = hub.list_files(repo, revision or "main")
        return list_folder(Source(repo, commit), names, columns)
    path = Path(data)
    if (path / "state.json").is_file() or (path / "dataset_dict.json").is_file():
        from vocaleval.loaders.labelled.arrow import list_saved

        return list_saved(path, columns)
    if path.is_dir():
        names = [file.relative_to(path).as_posix() for file in walk_files(path)]
        return list_folder(Source(data), names, columns)
    if not path.exists():
        raise InputError(f"{path} does not exist. Correct the task's data.")
    if path.suffix.lower() == ".parquet":
        return list_folder(Source(str(path.parent)), [path.name], columns)
    return list_table(path, columns, folder)


def _text(row: Row, column: str) -> str:
    """Return a cell, without what a data frame or a spreadsheet did to it: 1.0, NaN or #N/A."""
    value, text = row.values.get(column), row.text(column)
    if (isinstance(value, float) and math.isnan(value)) or _NOT_A_VALUE.fullmatch(text):
        return ""
    return whole[1] if (whole := _WHOLE_FLOAT.fullmatch(text)) else text


def _one_spelling(values: Iterable[str]) -> list[str]:
    """Give values that differ only in case or spacing their most frequent spelling."""
    values = list(values)
    counts, spellings = Counter(values), dict[str, str]()
    for value in sorted(counts, key=lambda text: (counts[text], text)):
        spellings[label_key(value)] = value
    keys = {value: label_key(value) for value in counts}
    return [spellings[keys[value]] for value in values]


def _found_labels(labels: list[str], rows: Sequence[Row]) -> list[str]:
    """Check labels that no list of choices vouches for. Stray punctuation makes no new one."""
    for label, row in zip(labels, rows, strict=True):
        if label.lower() in _MISSING_VALUES:
            raise InputError(
                f"{row.where}: the label {label!r} may be a missing value. Fill it in or remove "
                "the row. If it is a label, list the task's choices."
            )
    known = set(map(label_key, labels))
    stripped = ((label, label.strip(_STRAY)) for label in labels)
    return [bare if label_key(bare) in known else label for label, bare in stripped]


def _choices(
    given: Sequence[str], labels: Sequence[str], source: Source, column: str
) -> tuple[str, ...]:
    choices = tuple(given or sorted(set(_one_spelling(labels)), key=_natural_order))
    if len({label_key(choice) for choice in choices}) < len(choices):
        raise InputError(
            f"Two of the choices differ only in case or spacing: {', '.join(choices):.300}. A "
            "reply cannot tell them apart, so rename one."
        )
    if not 2 <= len(choices) <= _MAX_CHOICES:
        raise InputError(
            f"{source} has {len(choices):,} distinct labels in {column!r}, and a task needs 2 to "
            f"{_MAX_CHOICES:,} choices. Check the task's label, or list its choices."
        )
    return choices


def _natural_order(label: str) -> tuple[int, str]:
    return int(label) if label.removeprefix("-").isdecimal() else 0, label_key(label)


def _ids(listing: Listing) -> list[str]:
    """Take the ``id`` column, the files' names, or a ``Dataset``'s row numbers, if distinct."""
    recordings = listing.recordings
    for ids in ([r.row.text("id") for r in recordings], [r.name for r in recordings]):
        if all(ids) and len(set(ids)) == len(ids):
            return ids
    if listing.has_row_numbers:
        return [str(number) for number in range(len(recordings))]
    seen: dict[str, Recording] = {}
    second = next(r for r in recordings if seen.setdefault(r.name, r) is not r)
    raise InputError(
        f"{second.row.where}: {second.name!r} is listed twice, first at "
        f"{seen[second.name].row.place}. Remove one row, or give every row its own id in a "
        "column 'id'."
    )


def _require_audio(listing: Listing) -> None:
    for recording in listing.recordings:
        if recording.name.lower().endswith(UNREADABLE_SUFFIXES):
            raise InputError(
                f"{recording.row.where}: {recording.name} is in a format that is not read. "
                f"Convert it to {AUDIO_FORMATS}."
            )
    if missing := [r for r in listing.recordings if not listing.has_file(r.file)]:
        raise InputError(
            f"{missing[0].row.where}: the audio file {missing[0].file} does not exist "
            f"({len(missing):,} of {len(listing.recordings):,} are missing). Correct the path, "
            "which is relative to its table, or remove the row."
        )
