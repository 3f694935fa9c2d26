"""A DataFrame, a ``Dataset`` or a list of dicts, as the rows that a file of them would give."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.loaders.json_values import plain
from vocaleval.loaders.origin import is_rows
from vocaleval.loaders.tables import Row, normalise_name

#: What messages call such a table.
NAME = Path("The table")


class _Row(Row):
    """Its path is the root, since readers take a missing category from a file's folder."""

    __slots__ = ()

    @property
    def where(self) -> str:
        return f"{NAME}, {self.place}"


def is_table(given: Any) -> bool:
    """Tell whether something is meant as rows, and not as one path or several."""
    if isinstance(given, Collection) and not _has_rows(given):
        return not all(isinstance(entry, str | os.PathLike) for entry in given)
    return not isinstance(given, str | os.PathLike)


def _has_rows(given: Any) -> bool:
    return is_rows(given) or hasattr(given, "columns") or isinstance(given, Mapping)


def rows_of(table: Any, required: Sequence[Collection[str]]) -> list[Row]:
    """Read a table, which must have each required column under one of its names."""
    rows: list[Row] = []
    for at, record in enumerate(_records(table)):
        if not isinstance(record, Mapping):
            raise InputError(f"{NAME}, row {at}: found {record!r:.40}. Each row must be a dict.")
        values = {normalise_name(str(key)): cell for key, cell in record.items()}
        if len(values) < len(record):
            raise InputError(f"{NAME} has two columns that differ only in case. Rename one.")
        if not isinstance(values.get("audio"), str):
            values.pop("audio", None)
        rows.append(_Row(plain(values), Path(os.sep), f"row {at}"))
    if not rows:
        raise InputError(f"{NAME} has no rows. Check that it is the right one.")
    names = {name for row in rows for name in row.values}
    for column in required:
        if names.isdisjoint(column):
            raise InputError(
                f"{NAME} lacks {' or '.join(map(repr, column))}. Add or rename a column. It has: "
                f"{', '.join(sorted(names)[:20])}."
            )
    return rows


def _records(table: Any) -> Iterator[Any]:
    if isinstance(table, Mapping) or not hasattr(table, "__iter__"):
        raise InputError(
            f"The replies are a {type(table).__name__}. Give a file, a DataFrame, one Dataset or "
            "a list of rows."
        )
    if is_rows(table):
        from vocaleval.loaders.hf_rows import columns_of
        from vocaleval.loaders.hf_streams import settled

        yield from columns_of(settled(table))
    elif hasattr(table, "to_records"):
        if not table.columns.is_unique:
            raise InputError(f"{NAME} has two columns of one name. Rename one.")
        levels = [name for name in table.index.names if name and name not in table.columns]
        yield from (table.reset_index(levels) if levels else table).to_dict("records")
    else:
        yield from table
