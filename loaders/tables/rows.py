"""A table's rows, and the checks that every format shares."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.metrics import limits

#: How "nothing" comes out of a spreadsheet or a data frame. Never applied to ids or replies.
NO_VALUE = ("", "none", "null", "nan", "na", "n/a", "<na>")
#: How far down a header may be, below a title.
HEADER_SEARCH_ROWS = 30

#: The columns that a table must have, each as the names it may go by.
Required = Sequence[Collection[str]]


class OtherTableError(InputError):
    """A table has no rows or lacks a column, so it may be some other table than the one meant."""


@dataclass(frozen=True, slots=True)
class Row:
    """One record, with normalised column names and its place in the file.

    ``is_json`` is true where cells have JSON's types, as in Parquet, and false where all are text.
    """

    values: dict[str, Any]
    path: Path
    place: str
    is_json: bool = True

    @property
    def where(self) -> str:
        """The file and line, to start a message with."""
        return f"{self.path}, {self.place}"

    def text(self, *columns: str) -> str:
        """Return the first of these cells that is filled, trimmed, or else an empty string."""
        for column in columns:
            if (value := self.values.get(column)) is None:
                continue
            if isinstance(value, (dict, list)):
                raise InputError(f"{self.where}: {column} must be text, not a list or object.")
            if text := str(value).strip():
                return text
        return ""

    def needed(self, column: str) -> str:
        """Return a cell that must be filled."""
        if not (text := self.text(column)):
            raise InputError(f"{self.where}: {column} is empty. Fill it in or remove the row.")
        return text

    def listed(self, column: str) -> Any:
        """Return a cell that should hold a list. In CSV that is text, with or without brackets."""
        value = self.values.get(column)
        if self.is_json or value is None:
            return value
        if value.lstrip().startswith("[") and not limits.too_deep(value):
            with suppress(ValueError):
                return json.loads(value.replace("'", '"'))
        return [part.strip() for part in re.split("[,;|]", value) if part.strip()]

    def seconds(self, column: str) -> float | None:
        """Return a duration, written with a decimal point or comma, or None if there is none."""
        text = self.text(column)
        if text.lower() in NO_VALUE:
            return None
        with suppress(ValueError):
            if math.isfinite(number := float(text.replace(",", "."))):
                return number
        raise InputError(f"{self.where}: {column} is {text!r}. Give seconds as a plain number.")


@lru_cache(maxsize=1024)
def normalise_name(name: str) -> str:
    """Turn ``Gold Label`` and the like into ``gold_label``."""
    return re.sub(r"[\s-]+", "_", name.replace("\ufeff", "").strip().lower())


def rows_by_id(rows: Iterable[Row], identify: Callable[[Row], str]) -> dict[str, Row]:
    """Index rows by their item's id. A second row for an item is an error, never a retry."""
    indexed: dict[str, Row] = {}
    for row in rows:
        name = identify(row)
        if (first := indexed.setdefault(name, row)) is not row:
            place = first.place if first.path == row.path else first.where
            raise InputError(
                f"{row.where}: duplicate id {name!r}, first at {place}. "
                "Keep one row per item, and score each model's replies separately."
            )
    return indexed


def count_found(names: Collection[str], required: Required) -> int:
    """Count the required columns that are among these names."""
    return sum(not set(names).isdisjoint(column) for column in required)


def require(names: Collection[str], required: Required, path: object) -> None:
    """Refuse a table that lacks a required column."""
    for column in required:
        if set(names).isdisjoint(column):
            wanted = " or ".join(map(repr, column))
            found = ", ".join(repr(name[:40]) for name in sorted(names)[:20])
            raise OtherTableError(
                f"{path} has no column {wanted}. Found: {found}. Add or rename a column."
            )


def check_distinct(header: Sequence[str], where: str) -> None:
    """Refuse a header that has a name twice."""
    for name, count in Counter(header).items():
        if name and count > 1:
            raise InputError(f"{where}: two columns are {name!r}. Rename one.")


def is_header(cells: Sequence[str], header: list[str]) -> bool:
    """Tell whether a row repeats the header, as it does in tables that were joined end to end."""
    return normalise_name(cells[0]) == header[0] and list(map(normalise_name, cells)) == header


def check_rows(count: int, path: Path) -> None:
    """Refuse too many rows."""
    if count > limits.MAX_ROWS:
        raise InputError(
            f"{path} has more than the limit of {limits.MAX_ROWS:,} rows. Remove blank rows, "
            "or split the file."
        )


def check_columns(count: int, path: Path, place: str) -> None:
    """Refuse too many columns."""
    if count > limits.MAX_COLUMNS:
        raise InputError(
            f"{path}, {place}: it has more than the limit of {limits.MAX_COLUMNS:,} columns. "
            "Remove unused columns."
        )


def check_cells(count: int, columns: int, path: Path) -> None:
    """Refuse too many cells."""
    if count > limits.MAX_CELLS:
        raise InputError(
            f"{path} has more than the limit of {limits.MAX_CELLS:,} cells, in {columns:,} "
            "columns. Remove unused columns, or split the file."
        )
