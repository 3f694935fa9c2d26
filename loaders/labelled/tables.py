"""Recordings that a table lists by their paths."""

import os
import posixpath
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from vocaleval._errors import InputError
from vocaleval.loaders.labelled.listing import (
    Columns,
    Listing,
    Recording,
    audio_column,
    composed,
    file_in,
    local_file,
)
from vocaleval.loaders.labelled.splits import in_split
from vocaleval.loaders.sources import Source
from vocaleval.loaders.suffixes import is_audio
from vocaleval.loaders.tables import Row, read_table


def list_table(path: Path, columns: Columns, task_folder: Path) -> Listing:
    """Read a table. Its paths are relative to itself or, if none is found there, to the task."""
    rows, column = _read(path, columns)
    names = [_written_path(row, column) for row in rows]
    found_in = (f for f in (path.parent, task_folder) if any(_exists(f, name) for name in names))
    folder = next(found_in, path.parent)
    recordings = [
        Recording(row, name, local_file(folder, name))
        for row, name in zip(rows, names, strict=True)
    ]
    return Listing(Source(str(path)), recordings, column)


def list_tables(
    source: Source,
    tables: Sequence[str],
    audio: Sequence[str],
    columns: Columns,
    *,
    by_folder: bool = True,
) -> Listing:
    """Read a folder's tables, whose paths are relative to themselves, as in an ``audiofolder``.

    Args:
        source: The folder.
        tables: The tables in it.
        audio: The audio files in it.
        columns: What the task needs.
        by_folder: Take one split, if the audio's folders are splits.
    """
    chosen, split = in_split(audio, columns.split, source) if by_folder else (audio, None)
    if split:
        folders = {str(parent) for name in chosen for parent in PurePosixPath(name).parents}
        if not (tables := [name for name in tables if str(PurePosixPath(name).parent) in folders]):
            raise InputError(f"{source} has no metadata file for its {split} split. Add one.")
    files, in_other_splits = {composed(name): name for name in audio}, {*audio} - {*chosen}
    recordings = []
    for table in tables:
        rows, column = _read(source.fetch(table), columns)
        for row in rows:
            name = posixpath.join(posixpath.dirname(table), _written_path(row, column))
            if (file := files.get(composed(name), name)) not in in_other_splits:
                recordings.append(Recording(row, name, file_in(source, file, row)))
    return Listing(source, recordings, column, split)


def _read(path: Path, columns: Columns) -> tuple[list[Row], str]:
    """Return a table's rows, and its column of audio files."""
    rows = read_table(path, [[name] for name in columns.required])
    if all(isinstance(value, dict) for value in rows[0].values.values()):
        raise InputError(f'{path} holds columns, not rows. Save it with orient="records".')
    known = dict.fromkeys(name for row in rows for name in row.values)
    fitting = (n for n in known if 2 * sum(is_audio(r.values.get(n)) for r in rows) >= len(rows))
    return rows, columns.audio or audio_column(list(fitting), known, path)


def _written_path(row: Row, column: str) -> str:
    """Return a row's audio path, with forward slashes whichever system wrote it."""
    return row.text(column).replace("\\", "/").removeprefix("./")


def _exists(folder: Path, name: str) -> bool:
    return not os.path.isabs(name) and os.path.isfile(local_file(folder, name))
