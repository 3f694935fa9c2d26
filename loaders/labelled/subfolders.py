"""Recordings in a subfolder for each label."""

import posixpath
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from vocaleval._errors import InputError
from vocaleval.loaders.labelled.listing import Columns, Listing, Recording, file_in
from vocaleval.loaders.labelled.splits import in_split, is_split_name
from vocaleval.loaders.sources import Source
from vocaleval.loaders.suffixes import without_originals
from vocaleval.loaders.tables import Row, require_columns


def list_subfolders(source: Source, audio: Sequence[str], columns: Columns) -> Listing:
    """Label each recording with its folder's name, at the first level where the paths differ."""
    groups = [[name] for name in columns.groups]
    require_columns([columns.label], groups, f"{source} has subfolders, and no table, so it")
    names, split = without_originals(audio, lambda path: path.with_suffix("")), None
    # With one level of folders, those are the labels, even if a class is called "train".
    if columns.split or any(len(parts) > 2 for parts in _below_common_folder(names)):
        names, split = in_split(names, columns.split, source)
    recordings = []
    for name, (label, *rest) in zip(names, _below_common_folder(names), strict=True):
        if not rest:
            raise InputError(
                f"{source}: {name} is not in one of several subfolders, so it has no label. Put "
                "each recording in a subfolder named after its label, or give a table as data."
            )
        row = Row({columns.label: label, "file": name}, Path(str(source)), name)
        recordings.append(Recording(row, name, file_in(source, name, row)))
    labels = sorted({recording.row.text(columns.label) for recording in recordings})
    if all(map(is_split_name, labels)):
        raise InputError(
            f"{source} has no labels: its subfolders {', '.join(labels)} are splits. Put each "
            "recording in a subfolder of its split that is named after its label, or give a table "
            "as data."
        )
    return Listing(source, recordings, "file", split)


def _below_common_folder(names: Sequence[str]) -> list[tuple[str, ...]]:
    top = posixpath.commonpath([posixpath.dirname(name) for name in names])
    return [PurePosixPath(name).relative_to(top).parts for name in names]
