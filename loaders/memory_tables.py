"""A DataFrame, a ``Dataset`` or a list of dicts, as the rows that a file of them would give."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.loaders.origin import is_rows
from vocaleval.loaders.tables import Required, Row, frame_cell, normalise_names, require_table

#: What messages call such a table.
NAME = Path("The table")


def is_table(given: Any) -> bool:
    """Tell whether something is meant as rows, and not as one path or several."""
    if is_rows(given) or hasattr(given, "columns") or isinstance(given, Mapping):
        return True
    paths = given if isinstance(given, Collection) else [given]
    return not all(isinstance(entry, str | os.PathLike) for entry in paths)


class _Row(Row):
    """Its path is the root, since readers take a missing category from a file's folder."""

    __slots__ = ()

    @property
    def where(self) -> str:
        return f"{NAME}, {self.place}"


def rows_of(table: Any, required: Required) -> list[Row]:
    """Read a table, which must have each required column under one of its names."""
    rows: list[Row] = []
    for at, record in enumerate(_records(table)):
        if not isinstance(record, Mapping):
            raise InputError(f"{NAME}, row {at}: found {record!r:.40}. Each row must be a dict.")
        cells = zip(normalise_names(map(str, record), NAME), record.values(), strict=True)
        values = {n: frame_cell(cell) for n, cell in cells if n != "audio" or isinstance(cell, str)}
        rows.append(_Row(values, Path(os.sep), f"row {at}"))
    require_table(rows, required, NAME)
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
        normalise_names(map(str, table.columns), NAME)  # Records would keep one of two alike.
        levels = [name for name in table.index.names if name and name not in table.columns]
        yield from (table.reset_index(levels) if levels else table).to_dict("records")
    else:
        yield from table
