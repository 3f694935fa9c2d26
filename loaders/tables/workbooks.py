"""Excel workbooks. Cells are read as text, as they are in CSV.

A number is ``7`` and never ``7.0``, or ``007`` with the format ``000``. Dates and booleans are
``2024-03-01`` and ``TRUE``. Titles, blank rows and cells with no header are ignored.
"""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, describe
from vocaleval.loaders.tables import grid, limits
from vocaleval.loaders.tables.rows import (
    OtherTableError,
    Required,
    Row,
    missing_columns,
    normalise_name,
)

_LONGEST_CELL = 32_767  # Excel, pandas and openpyxl all cut text at this length.
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


@dataclass(frozen=True)
class _Sheet:
    """A worksheet, opened twice, since openpyxl gives either formulas or their stored values."""

    path: Path
    formulas: Any
    values: Any
    is_pending: bool

    def place(self, index: int) -> str:
        return f"sheet {self.values.title!r}, row {index + 1}"

    def header(self, required: Required) -> tuple[int, list[str]]:
        """Return the index and the cells of the row that is most like a header."""
        return grid.find_header((list(map(_text, row)) for row in self.values.rows), required)

    def body(self, start: int, names: list[str], most_bytes: int) -> Iterator[grid.Cells]:
        """Yield the rows below the header, with the cells that are under its names."""
        stored, size, count = enumerate(self.values.rows), 0, 0
        for index, row in islice(enumerate(self.formulas.rows), start + 1, None):
            place = self.place(index)
            formulas = [at for at, cell in enumerate(row[: len(names)]) if cell.data_type == "f"]
            if formulas:
                row = next(values for at, values in stored if at == index)
            for at in formulas:
                if names[at] and self._is_uncomputed(row[at]):
                    raise InputError(
                        f"{self.path}, {place}: {row[at].coordinate} is a formula with no stored "
                        "value. Open the file in Excel and save it or, if the cell is text that "
                        "starts with '=', save the table as CSV."
                    )
            cells = [_text(cell) if name else "" for name, cell in zip(names, row, strict=False)]
            if _LONGEST_CELL in map(len, cells):
                raise InputError(
                    f"{self.path}, {place}: a cell was cut at Excel's limit of {_LONGEST_CELL:,} "
                    "characters. Save the original text as CSV or JSON Lines."
                )
            # The file stores a repeated text once, and no cell that is empty.
            size, count = size + sum(map(len, cells)), count + len(row)
            limits.check_bytes(size, most_bytes, self.path)
            limits.check_shape(self.path, cells=count)
            yield place, cells

    def _is_uncomputed(self, cell: Any) -> bool:
        is_placeholder = cell.value is None or (self.is_pending and cell.value == 0)
        return cell.data_type == "n" and is_placeholder


def workbook_rows(data: bytes, path: Path, required: Required, most_bytes: int) -> list[Row]:
    """Read the one visible sheet that has the required columns, and rows under them."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings():
            # They tell of features that would be lost on saving, such as drop-down lists.
            warnings.filterwarnings("ignore", module="openpyxl")
            limits.check_bytes(sum(part.file_size for part in archive.infolist()), most_bytes, path)
            if "xl/workbook.xml" not in archive.namelist():
                raise InputError(
                    f"{path} is a zip file, but not an .xlsx workbook. Unpack it, or save it as "
                    ".xlsx or CSV."
                )
            # A program that computes no formulas stores nothing or 0, and asks Excel to do it.
            is_pending = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
            return _book_rows(_sheets(data, path, is_pending), path, required, most_bytes)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever a damaged part makes it raise.
        raise InputError(
            f"{path} cannot be read as a workbook ({describe(error)}). Fetch or save it again."
        ) from None


def _sheets(data: bytes, path: Path, is_pending: bool) -> Iterator[_Sheet]:
    """Yield the visible sheets."""
    from openpyxl import load_workbook

    books = [
        load_workbook(io.BytesIO(data), read_only=True, data_only=is_values, keep_links=False)
        for is_values in (False, True)
    ]
    for formulas, values in zip(*(book.worksheets for book in books), strict=True):
        if values.sheet_state == "visible":
            # Some programs state too few rows, and the rest would be lost.
            formulas.reset_dimensions()
            values.reset_dimensions()
            yield _Sheet(path, formulas, values, is_pending)


def _book_rows(
    sheets: Iterator[_Sheet], path: Path, required: Required, most_bytes: int
) -> list[Row]:
    headers = [(sheet, *sheet.header(required)) for sheet in sheets]
    lacking = [len(missing_columns(map(normalise_name, h), required)) for _, _, h in headers]
    tables: dict[str, list[Row]] = {}
    for (sheet, start, header), count in zip(headers, lacking, strict=True):
        # If no sheet has all the columns, the error is about the one that has the most.
        if any(header) and count == min(lacking):
            names = grid.checked_header((sheet.place(start), header), required, path)
            if rows := grid.rows_under(names, sheet.body(start, names, most_bytes), path):
                tables[sheet.values.title] = rows
        if len(tables) > 1:
            error = InputError if required else OtherTableError
            raise error(
                f"{path} has several sheets that fit: {' and '.join(map(repr, tables))}. Hide or "
                "delete all but one, or save that one as a file of its own."
            )
    return next(iter(tables.values()), [])


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and float(value).is_integer():
        # The format 000 shows the number 7 as 007.
        digits = cell.number_format
        return str(int(value)).zfill(0 if digits.strip("0") else len(digits))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
