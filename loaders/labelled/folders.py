"""Recordings in a folder or a Hub repository: by a table, by subfolder, or in Parquet files."""

import logging
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from vocaleval._errors import InputError
from vocaleval.loaders.labelled import tables
from vocaleval.loaders.labelled.listing import (
    Columns,
    Listing,
    Recording,
    require_columns,
)
from vocaleval.loaders.labelled.splits import ALL, in_split, is_split_name, splits_of
from vocaleval.loaders.sources import Source, inside_release
from vocaleval.loaders.suffixes import is_audio, preferred_tables, table_name, without_originals
from vocaleval.loaders.tables import OtherTableError, Row, read_table

_log = logging.getLogger("vocaleval")

# Parquet files are read as a dataset, and a .json file in a folder is seldom a table.
_PLAIN_TABLES = (".csv", ".tsv", ".jsonl")
_TABLES = (*_PLAIN_TABLES, ".xlsx", ".xlsm")


def list_folder(source: Source, names: Sequence[str], columns: Columns) -> Listing:
    """List the recordings among a source's files, whose names are relative to its top."""
    audio = list(filter(is_audio, names))
    listed = {n: table[0] for n in names if (table := table_name(n)) and table[1] in _TABLES}
    shards = [name for name in names if name.endswith(".parquet")]
    metadata = [name for name, stem in listed.items() if stem.lower() == "metadata"]
    if metadata and not any(map(_is_plain, metadata)):
        plain = (name for name in listed if "/" not in name and _is_plain(name))
        if shards or any(_has_column(source.fetch(name), columns.label) for name in plain):
            metadata = []  # Beside those, a workbook is usually their source or their summary.
    if metadata:
        listing = _from_metadata(source, _one_copy(metadata), audio, columns)
    elif shards:
        listing = _from_shards(source, shards, columns)
    elif audio:
        listing = _from_loose_files(source, [n for n in listed if "/" not in n], audio, columns)
    else:
        raise InputError(
            f"{source} has no audio files and no Parquet files. Unpack any archive, or give a "
            "table that lists the recordings."
        )
    return replace(listing, files=set(names))


def _is_plain(name: str) -> bool:
    return name.lower().endswith(_PLAIN_TABLES)


def _one_copy(names: Sequence[str]) -> list[str]:
    """Keep one copy of each table that was saved in several formats."""
    copies: dict[str, list[str]] = {}
    for name in names:
        folder, file = posixpath.split(name)
        copies.setdefault(posixpath.join(folder, file.partition(".")[0]), []).append(name)
    return [name for group in copies.values() for name in preferred_tables(group)]


def _from_metadata(
    source: Source, metadata: Sequence[str], audio: Sequence[str], columns: Columns
) -> Listing:
    """Read an ``audiofolder``. Its splits are folders, or else a column of its table."""
    if not splits_of(audio, columns.split):
        return _from_tables(source, metadata, columns)
    chosen, split = in_split(audio, columns.split, source)
    folders = {str(parent) for name in chosen for parent in PurePosixPath(name).parents}
    own = [name for name in metadata if str(PurePosixPath(name).parent) in folders]
    if not own:
        raise InputError(f"{source} has no metadata file for its {split} split. Add one.")
    listing, others = _from_tables(source, own, replace(columns, split=ALL)), {*audio} - {*chosen}
    recordings = [recording for recording in listing.recordings if recording.name not in others]
    return replace(listing, recordings=recordings, split=split)


def _from_tables(source: Source, names: Sequence[str], columns: Columns) -> Listing:
    """Read tables whose paths are relative to themselves."""
    recordings = []
    for table in names:
        rows, column = tables.read_rows(source.fetch(table), columns)
        rows, split = tables.rows_in_split(rows, columns, source)
        for row in rows:
            name = posixpath.join(posixpath.dirname(table), tables.written_path(row, column))
            recordings.append(Recording(row, name, _file(source, name, row.where)))
    return Listing(source, recordings, column, split)


def _from_shards(source: Source, shards: Sequence[str], columns: Columns) -> Listing:
    from vocaleval.loaders.labelled.arrow import list_parquet

    chosen, split = list(shards), None
    if splits_of(shards, columns.split):
        chosen, split = in_split(shards, columns.split, source)
    if len(folders := sorted({posixpath.dirname(name) for name in chosen})) > 1:
        raise InputError(
            f"{source} has Parquet files in several folders: {', '.join(folders)}. Give the split "
            f"with its folder, such as {folders[-1].partition('/')[0]}/{split or 'test'}."
        )
    folder = None if source.revision else Path(source.location, folders[0])
    return list_parquet(list(map(source.fetch, chosen)), columns, source, folder, split)


def _from_loose_files(
    source: Source, listed: Sequence[str], audio: Sequence[str], columns: Columns
) -> Listing:
    """Read the one table that has the labels, or else take each subfolder's name as its label."""
    labelled = _one_copy([n for n in listed if _has_column(source.fetch(n), columns.label)])
    unlabelled = [] if labelled else [n for n in listed if _lists_audio(source.fetch(n))]
    # Reading a plain table of the recordings reports that it lacks the label's column.
    labelled = labelled or list(filter(_is_plain, unlabelled))
    if not labelled:
        for name in unlabelled:
            _log.warning(
                "%s of %s has no column %r, so it is not read, and the subfolders are the labels.",
                *(name, source, columns.label),
            )
        return _from_subfolders(source, audio, columns)
    if splits_of(labelled, columns.split):
        labelled, split = in_split(labelled, columns.split, source)
        return replace(_from_tables(source, labelled, replace(columns, split=ALL)), split=split)
    if len(labelled := preferred_tables(labelled)) > 1:
        raise InputError(f"{source} has several tables: {', '.join(labelled)}. Give one as data.")
    return _from_metadata(source, labelled, audio, columns)


def _from_subfolders(source: Source, audio: Sequence[str], columns: Columns) -> Listing:
    require_columns(
        columns.groups, [columns.label], f"{source} has subfolders, and no table of other columns"
    )
    audio = without_originals(audio, lambda path: path.with_suffix(""))
    chosen, split = list(audio), None
    # With one level of folders, those are the labels, even if a class is called "train".
    top = _common_folder(audio)
    if columns.split or any(len(PurePosixPath(n).relative_to(top).parts) > 2 for n in audio):
        chosen, split = in_split(audio, columns.split, source)
        top = _common_folder(chosen)
    recordings = []
    for name in chosen:
        label, *rest = PurePosixPath(name).relative_to(top).parts
        if not rest:
            raise InputError(
                f"{source}: {name} is not in one of several subfolders, so it has no label. Put "
                "each recording in a subfolder named after its label, or give a table as data."
            )
        row = Row({columns.label: label, "file": name}, Path(str(source)), name)
        recordings.append(Recording(row, name, _file(source, name, row.where)))
    labels = sorted({recording.row.text(columns.label) for recording in recordings})
    if all(map(is_split_name, labels)):
        raise InputError(
            f"{source} has no labels: its subfolders {', '.join(labels)} are splits. Put each "
            "recording in a subfolder of its split that is named after its label, or give a table "
            "as data."
        )
    return Listing(source, recordings, "file", split)


def _common_folder(names: Sequence[str]) -> str:
    return posixpath.commonpath([posixpath.dirname(name) for name in names])


def _file(source: Source, name: str, where: str) -> str:
    if source.revision:
        return inside_release(name, where)
    return tables.local_file(Path(source.location), name)


def _has_column(path: Path, column: str) -> bool:
    return bool(_rows_if_any(path, [[column]]))


def _lists_audio(path: Path) -> bool:
    return any(is_audio(value) for row in _rows_if_any(path, []) for value in row.values.values())


def _rows_if_any(path: Path, required: list[list[str]]) -> list[Row]:
    try:
        return read_table(path, required)
    except OtherTableError:
        return []
