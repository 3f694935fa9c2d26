"""Recordings that a table lists by their paths."""

import os
from collections.abc import Sequence
from pathlib import Path

from vocaleval._errors import InputError
from vocaleval.loaders.labelled.listing import Columns, Listing, Recording, audio_column
from vocaleval.loaders.labelled.splits import ALL, choose_split, is_split_name
from vocaleval.loaders.sources import Source
from vocaleval.loaders.suffixes import is_audio
from vocaleval.loaders.tables import Row, read_table


def list_table(path: Path, columns: Columns, task_folder: Path) -> Listing:
    """Read a table. Its paths are relative to itself or, if none is found there, to the task."""
    rows, column = read_rows(path, columns)
    rows, split = rows_in_split(rows, columns, path)
    names = [written_path(row, column) for row in rows]
    found_in = (f for f in (path.parent, task_folder) if any(_exists(f, name) for name in names))
    folder = next(found_in, path.parent)
    recordings = [
        Recording(row, name, local_file(folder, name))
        for row, name in zip(rows, names, strict=True)
    ]
    return Listing(Source(str(path)), recordings, column, split)


def read_rows(path: Path, columns: Columns) -> tuple[list[Row], str]:
    """Return a table's rows, and its column of audio files."""
    rows = read_table(path, [[name] for name in columns.required])
    if all(isinstance(value, dict) for value in rows[0].values.values()):
        raise InputError(f'{path} holds columns, not rows. Save it with orient="records".')
    known = dict.fromkeys(name for row in rows for name in row.values)
    fitting = [
        name
        for name in known
        if 2 * sum(is_audio(row.values.get(name)) for row in rows) >= len(rows)
    ]
    return rows, audio_column(columns, fitting, known, path)


def rows_in_split(
    rows: Sequence[Row], columns: Columns, where: object
) -> tuple[list[Row], str | None]:
    """Return the rows of one split, and its name, if a ``split`` column divides them."""
    asked, splits = columns.split, [row.text("split").lower() for row in rows]
    known = dict.fromkeys(filter(None, splits))
    if asked is None:
        if len(set(splits)) == 1 or columns.label == "split" or not any(map(is_split_name, known)):
            return list(rows), None
        for row in rows:
            row.needed("split")
    elif asked == ALL and ALL not in known:
        return list(rows), None
    elif not known:
        raise InputError(f"{where} has no column 'split'. Add one, or leave out the task's split.")
    chosen = choose_split(known, asked, where)
    return [row for row, split in zip(rows, splits, strict=True) if split == chosen], chosen


def written_path(row: Row, column: str) -> str:
    """Return a row's audio path, with forward slashes whichever system wrote it."""
    return row.needed(column).replace("\\", "/").removeprefix("./")


def local_file(folder: Path, name: str) -> str:
    """Return the absolute path of a file that a table names."""
    return os.path.normpath(folder / os.path.expanduser(name))


def _exists(folder: Path, name: str) -> bool:
    return not os.path.isabs(name) and os.path.isfile(folder / name)
