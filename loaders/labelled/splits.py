"""Choosing a split, which the paths of files show, as on the Hub, or else a column does."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.loaders.labelled.listing import Columns, Listing
from vocaleval.loaders.suffixes import table_name

_log = logging.getLogger("vocaleval")

# The split that takes every row, whatever the column says.
_ALL = "all"
_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_SHARD = re.compile(r"(.+?)-\d{5}(?:-of-\d{5}.*)?\.parquet")


class SplitError(InputError):
    """The data has no such split, or has several and none was chosen."""


class NoSplitsError(SplitError):
    """A split was asked for, and the data has none."""


def is_split_name(name: str) -> bool:
    """Tell whether a name is one that splits usually have."""
    return name.lower() in _NAMES


def choose_split(known: Collection[str], asked: str | None, where: object) -> str:
    """Return the split that was asked for, or else the only one, or else ``test``."""
    if asked is None and len(known) == 1:
        return next(iter(known))
    wanted = (asked or "test").strip().lower()
    matches = [name for name in known if name.lower() == wanted]
    matches += [name for name in known if _usual_name(name) == _usual_name(wanted)]
    if not matches:
        start = f"has no split {asked!r}" if asked else "has several splits"
        hint = f" For a part of it, pass {option('limit')}." if "[" in wanted else ""
        raise SplitError(f"{where} {start}. Give one of these as split: {', '.join(known)}.{hint}")
    if asked is None:
        _log.info("%s has the splits %s. Taking %s.", where, ", ".join(known), matches[0])
    return matches[0]


def in_split(
    names: Sequence[str], asked: str | None, where: object
) -> tuple[list[str], str | None]:
    """Return the files of one split, and its name. Files with no splits are all returned.

    ``asked`` may start with the folder of a configuration, as in ``en/test``.
    """
    *folders, last = (asked or "").split("/")
    within = [name for name in names if set(folders) <= set(name.split("/")[:-1])]
    if not (splits := _splits_of(within, asked)):
        return list(names), None
    chosen = choose_split(dict.fromkeys(splits.values()), last or None, where)
    return [name for name in within if splits.get(name) == chosen], "/".join([*folders, chosen])


def by_split_column(listing: Listing, columns: Columns) -> Listing:
    """Keep one split's rows, if a ``split`` column divides them, within any path's split."""
    asked, rows = columns.split, listing.rows
    splits = [row.text("split").lower() for row in rows]
    known = dict.fromkeys(filter(None, splits))
    if asked is None:
        if len(set(splits)) == 1 or columns.label == "split" or not any(map(is_split_name, known)):
            return listing
        for row in rows:
            row.needed("split")
    elif asked == _ALL and _ALL not in known:
        return listing
    elif listing.split:  # The paths had it. The column can only narrow that down.
        asked = asked.rpartition("/")[2]
        if _usual_name(asked) not in map(_usual_name, known):
            return listing
    elif not known:
        raise NoSplitsError(
            f"{listing.source} has no split {asked!r}. It has no column 'split', and no paths such "
            "as test/ or test-00000-of-00001.parquet. Leave out the task's split."
        )
    chosen = choose_split(known, asked, listing.source)
    kept = [r for r, split in zip(listing.recordings, splits, strict=True) if split == chosen]
    name = listing.split if asked and listing.split else chosen
    return replace(listing, recordings=kept, split=name)


def _splits_of(names: Sequence[str], asked: str | None) -> dict[str, str]:
    """Return the split of each file whose path shows one.

    A split has a usual name or the one that was asked for, is the name of Parquet shards, or
    lies beside another split, as ``holdout/`` does beside ``train/``.
    """
    known = {*_NAMES, (asked or "").rpartition("/")[2].lower()}
    paths = {name: _parts(name) for name in names}
    splits, parents = {}, set()
    for name, parts in paths.items():
        at = next((at for at, part in enumerate(parts) if part.lower() in known), None)
        if at is None and _SHARD.fullmatch(PurePosixPath(name).name):
            at = len(parts) - 1
        if at is not None:
            splits[name] = parts[at]
            parents.add(parts[:at])
    for name, parts in paths.items():
        beside = (parts[at] for at in range(len(parts)) if parts[:at] in parents)
        if split := splits.get(name) or next(beside, None):
            splits[name] = split
    return {name: splits[name] for name in names if name in splits}


def _parts(name: str) -> tuple[str, ...]:
    """Return the parts of a path that may name a split: its folders, and a table's own name."""
    path = PurePosixPath(name)
    if shard := _SHARD.fullmatch(path.name):
        return (*path.parts[:-1], shard[1])
    table = table_name(path)
    return (*path.parts[:-1], table[0]) if table else path.parts[:-1]


def _usual_name(split: str) -> str:
    return _NAMES.get(split.lower(), split.lower())
