"""Rows out of a grid of text, as CSV and workbooks hold one: a title, a header and cells."""

from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest
from pathlib import Path

from vocaleval.loaders.tables import limits
from vocaleval.loaders.tables.rows import (
    Required,
    Row,
    missing_columns,
    normalise_name,
    normalise_names,
    require_columns,
)

_HEADER_SEARCH_ROWS = 30

#: A row's place in its file, and its cells.
Cells = tuple[str, list[str]]


def find_header(grid: Iterable[list[str]], required: Required) -> tuple[int, list[str]]:
    """Return the index and the cells of the first row that has the most of the required columns."""

    def fit(row: tuple[int, list[str]]) -> tuple[int, int]:
        names = set(map(normalise_name, row[1])) - {""}
        # Between rows that have as many, a title has one cell and a header has several.
        return -len(missing_columns(names, required)), min(len(names), 2)

    return max(enumerate(islice(grid, _HEADER_SEARCH_ROWS)), key=fit, default=(0, []))


def checked_header(header: Cells, required: Required, path: Path) -> list[str]:
    """Return a header's normalised names, which must be distinct and have the required ones."""
    place, cells = header
    limits.check_shape(f"{path}, {place}", columns=len(cells))
    require_columns(map(normalise_name, cells), required, f"{path}, {place}")
    return normalise_names(cells, f"{path}, {place}")


def within_limits(body: Iterable[Cells], columns: int, path: Path) -> Iterator[Cells]:
    """Yield the rows that are not blank. All count as rows, and a short one counts as full."""
    size = 0
    for count, (place, cells) in enumerate(body, 1):
        if "".join(cells).strip():
            size += columns
            yield place, cells
        limits.check_shape(path, rows=count, cells=size)


def rows_under(names: list[str], body: Iterable[Cells], path: Path) -> list[Row]:
    """Give each cell its column's name. Cells with none are left out, as are blank rows."""
    rows = []
    for place, cells in within_limits(body, len(names), path):
        values = {name: cell for name, cell in zip_longest(names, cells, fillvalue="") if name}
        # Tables that were joined end to end repeat their header.
        is_header = all(normalise_name(cell) == name for name, cell in values.items())
        if not is_header and "".join(values.values()).strip():
            rows.append(Row(values, path, place, is_json=False))
    return rows
