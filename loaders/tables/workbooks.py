"""Excel workbooks. Cells are read as text, as they are in CSV."""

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
from vocaleval.loaders.lines import check_size
from vocaleval.loaders.tables.rows import (
    HEADER_SEARCH_ROWS,
    OtherTableError,
    Required,
    Row,
    check_cells,
    check_distinct,
    check_rows,
    count_found,
    is_header,
    normalise_name,
    require,
)

_LONGEST_CELL = 32_767  # Excel, pandas and openpyxl all cut text at this length.
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


@dataclass(frozen=True)
class _Sheet:
    """A worksheet, and the row that is most like its header."""

    cells: Any
    header_row: int
    header: list[str]

    def place(self, row: int) -> str:
        return f"sheet {self.cells.title!r}, row {row}"


def workbook_rows(data: bytes, path: Path, required: Required, most_bytes: int) -> list[Row]:
    """Read the one visible sheet that has the required columns, and rows under them."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings():
            # They tell of features that would be lost on saving, such as drop-down lists.
            warnings.filterwarnings("ignore", module="openpyxl")
            check_size(sum(part.file_size for part in archive.infolist()), most_bytes, path)
            if "xl/workbook.xml" not in archive.namelist():
                raise InputError(
                    f"{path} is a zip file, but not an .xlsx workbook. Unpack it, or save it as "
                    ".xlsx or CSV."
                )
            # A program that computes no formulas stores nothing or 0, and asks Excel to do it.
            is_pending = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
            return _book_rows(data, path, required, most_bytes, is_pending)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever a damaged part makes it raise.
        raise InputError(
            f"{path} cannot be read as a workbook ({describe(error)}). Fetch or save it again."
        ) from None


def _book_rows(
    data: bytes, path: Path, required: Required, most_bytes: int, is_pending: bool
) -> list[Row]:
    sheets = [_find_header(cells, required) for cells in _worksheets(data, values=True).values()]
    if not (sheets := [sheet for sheet in sheets if any(sheet.header)]):
        return []
    best = max(sheets, key=lambda sheet: count_found(sheet.header, required))
    require(best.header, required, f"{path}, sheet {best.cells.title!r}")
    tables: dict[str, list[Row]] = {}
    for sheet in sheets:
        if count_found(sheet.header, required) < len(required):
            continue
        rows, unset = _sheet_rows(sheet, path, most_bytes, (None, 0) if is_pending else (None,))
        if unset:
            _refuse_formulas(data, sheet, unset, path)
        if rows:
            tables[sheet.cells.title] = rows
        if len(tables) > 1:
            error = InputError if required else OtherTableError
            raise error(
                f"{path} has several sheets that fit: {' and '.join(map(repr, tables))}. Hide or "
                "delete all but one, or save that one as a file of its own."
            )
    return next(iter(tables.values()), [])


def _worksheets(data: bytes, *, values: bool) -> dict[str, Any]:
    """Return the visible sheets by name, with their formulas' stored values or the formulas."""
    import openpyxl

    book = openpyxl.load_workbook(
        io.BytesIO(data), read_only=True, data_only=values, keep_links=False
    )
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs state too few rows, and the rest would be lost.
    return {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _find_header(cells: Any, required: Required) -> _Sheet:
    def fit(sheet: _Sheet) -> tuple[int, int]:
        return count_found(sheet.header, required), min(2, sum(map(bool, sheet.header)))

    candidates = (
        _Sheet(cells, number, [normalise_name(_text(cell)) for cell in row])
        for number, row in enumerate(islice(cells.rows, HEADER_SEARCH_ROWS), 1)
    )
    return max(candidates, key=fit, default=_Sheet(cells, 1, []))


def _sheet_rows(
    sheet: _Sheet, path: Path, most_bytes: int, placeholders: tuple[int | None, ...]
) -> tuple[list[Row], set[tuple[int, int]]]:
    """Return the rows, and the cells that may be formulas which were never computed."""
    from openpyxl.cell.read_only import EMPTY_CELL

    check_distinct(sheet.header, f"{path}, {sheet.place(sheet.header_row)}")
    named = {at: name for at, name in enumerate(sheet.header) if name}
    header = list(named.values())
    rows, unset, size = [], set(), 0
    for number, row in _numbered(sheet, path):
        cells = [row[at] if at < len(row) else EMPTY_CELL for at in named]
        for cell in cells:
            if cell is not EMPTY_CELL and cell.data_type == "n" and cell.value in placeholders:
                unset.add((number, cell.column))
        texts = list(map(_text, cells))
        size += sum(map(len, texts))  # A text is stored once, however many cells hold it.
        check_size(size, most_bytes, path)
        if _LONGEST_CELL in map(len, texts):
            raise InputError(
                f"{path}, {sheet.place(number)}: a cell was cut at Excel's limit of "
                f"{_LONGEST_CELL:,} characters. Save the original text as CSV or JSON Lines."
            )
        if "".join(texts).strip() and not is_header(texts, header):
            values = dict(zip(header, texts, strict=True))
            rows.append(Row(values, path, sheet.place(number), is_json=False))
    return rows, unset


def _numbered(sheet: _Sheet, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield the rows below the header that have cells, within the limits."""
    cells, first = 0, sheet.header_row + 1
    for number, row in enumerate(sheet.cells.iter_rows(min_row=first), first):
        check_rows(number - sheet.header_row, path)
        if row:
            columns = max(len(row), len(sheet.header))
            cells += columns
            check_cells(cells, columns, path)
            yield number, row


def _refuse_formulas(data: bytes, sheet: _Sheet, unset: set[tuple[int, int]], path: Path) -> None:
    """Read the sheet again, since openpyxl gives either a cell's value or its formula."""
    formulas = _worksheets(data, values=False)[sheet.cells.title]
    for number, row in enumerate(formulas.rows, 1):
        for cell in row:
            if cell.data_type == "f" and (number, cell.column) in unset:
                raise InputError(
                    f"{path}, {sheet.place(number)}: {cell.coordinate} is a formula with no "
                    "stored value. Open the file in Excel and save it or, if the cell is text "
                    "that starts with '=', save the table as CSV."
                )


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
