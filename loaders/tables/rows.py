"""A table's rows, and the checks that every format shares."""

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
from vocaleval.loaders.json_values import from_text, plain

#: How "nothing" comes out of a spreadsheet or a data frame. Never applied to ids or replies.
NO_VALUE = ("", "none", "null", "nan", "na", "n/a", "<na>")
#: Ends the message about a row that names no item or no recording, or lacks a cell.
IF_NOT_DATA = "If the row holds totals, units or a note, remove it."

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
        """Return the first of these cells that is filled, trimmed, or else an empty string.

        NaN is an empty cell, as data frames write one.
        """
        for column in columns:
            if (value := self.values.get(column)) is None:
                continue
            if isinstance(value, (dict, list)):
                raise InputError(f"{self.where}: {column} must be text, not a list or object.")
            text = str(value).strip()
            if isinstance(value, float) and text in ("inf", "-inf"):
                raise InputError(f"{self.where}: {column} is infinite. Give text or a number.")
            if text and not (isinstance(value, float) and math.isnan(value)):
                return text
        return ""

    def needed(self, column: str) -> str:
        """Return a cell that must be filled."""
        if not (text := self.text(column)):
            raise InputError(f"{self.where}: {column} is empty. Fill it in. {IF_NOT_DATA}")
        return text

    def listed(self, column: str) -> Any:
        """Return a cell that should hold a list. In CSV that is text, with or without brackets."""
        value = self.values.get(column)
        if self.is_json or value is None:
            return value
        if value.lstrip().startswith("[") and isinstance(entries := from_text(value), list):
            return entries
        return [part.strip() for part in re.split("[,;|]", value) if part.strip()]

    def seconds(self, column: str) -> float | None:
        """Return a duration, written with a decimal point or comma, or None if there is none."""
        text = self.text(column)
        if text.lower() in NO_VALUE:
            return None
        with suppress(ValueError):
            if math.isfinite(number := float(text.replace(",", "."))):
                return number
        raise InputError(
            f"{self.where}: {column} is {text!r}. Give seconds as a plain number. {IF_NOT_DATA}"
        )


def frame_cell(value: Any) -> Any:
    """Return a data frame's cell. A gap in a column of whole numbers makes 7 into 7.0 there."""
    cell = plain(value)
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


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
                "Keep one row per item for each model, and score each model's replies separately. "
                "If people answered, keep one for each, and name them in a column 'listener'."
            )
    return indexed


def normalise_names(columns: Iterable[str], where: object) -> list[str]:
    """Normalise a row's column names, and refuse a name that is then there twice."""
    names = list(map(normalise_name, columns))
    if len(set(names)) < len(names):
        for name, count in Counter(filter(None, names)).items():
            if count > 1:
                raise InputError(f"{where}: two columns are {name!r}. Rename one.")
    return names


def missing_columns(names: Iterable[str], required: Required) -> Required:
    """Return the required columns that are not among these names."""
    return list(filter(set(names).isdisjoint, required))


def require_columns(names: Iterable[str], required: Required, where: object) -> None:
    """Refuse names that lack a required column."""
    known = sorted(set(names))
    if missing := missing_columns(known, required):
        wanted = " or ".join(map(repr, missing[0]))
        found = ", ".join(repr(name[:40]) for name in known[:20])
        raise OtherTableError(
            f"{where} has no column {wanted}. Found: {found}. Add or rename a column."
        )


def require_table(rows: Sequence[Row], required: Required, where: object) -> None:
    """Refuse a table that has no rows, or lacks a required column."""
    if not rows:
        raise OtherTableError(f"{where} has no rows. Check that it is the right one.")
    require_columns({name for row in rows for name in row.values}, required, where)
