"""CSV and TSV. Every cell stays a string, so ``007`` and ``NA`` survive."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.loaders.lines import text_lines
from vocaleval.loaders.tables.json_rows import JSON_START
from vocaleval.loaders.tables.rows import (
    HEADER_SEARCH_ROWS,
    Required,
    Row,
    check_cells,
    check_columns,
    check_distinct,
    check_rows,
    count_found,
    is_header,
    normalise_name,
    require,
)
from vocaleval.metrics import limits

_DELIMITERS = ",;\t|"
_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


def csv_bytes(rows: Sequence[dict[str, Any]]) -> bytes:
    """Write rows as CSV in which no text can become a formula."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    for row in rows:
        writer.writerow({k: as_text_cell(v) if isinstance(v, str) else v for k, v in row.items()})
    return text.getvalue().encode("utf-8", "replace")


def as_text_cell(value: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    return f"'{value}" if _FORMULA.match(value) else value


def from_text_cell(value: str) -> str:
    """Undo ``as_text_cell``."""
    return value[1:] if value.startswith("'") and _FORMULA.match(value) else value


def csv_rows(text: str, path: Path, required: Required) -> Iterator[Row]:
    """Read the rows below the header, whatever the delimiter."""
    if not text.strip("\x1a") or text.isspace():
        return
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    text = text.rstrip("\x1a")
    lines = list(islice(text_lines(text), HEADER_SEARCH_ROWS))
    start, delimiter, header = _find_header(lines, required)
    check_columns(len(header), path, f"line {start + 1}")
    if count_found(header, required) < len(required) and JSON_START.search(text):
        raise InputError(f"{path}, line 1: other text comes before the JSON. Remove it.")
    require(header, required, path)
    check_distinct(header, f"{path}, line {start + 1}")
    # Spaces after the delimiter are padding only if the header has them too.
    padded = f"{delimiter} " in lines[start]

    def body() -> Iterator[str]:
        return islice(text_lines(text), start + 1, None)

    # TSV is often written with no quoting, as Common Voice's is. Then each line is a whole row.
    is_by_line = delimiter == "\t" and all(
        line.count("\t") == len(header) - 1 for line in body() if line.strip()
    )

    def read() -> Any:
        return csv.reader(
            body(),
            delimiter=delimiter,
            strict=True,
            skipinitialspace=padded,
            quoting=csv.QUOTE_NONE if is_by_line else csv.QUOTE_MINIMAL,
        )

    most_rows = min(limits.MAX_ROWS, limits.MAX_CELLS // len(header))
    if text.count("\n") + text.count("\r") > most_rows:
        _check_csv_size(read(), len(header), path)
    reader = read()
    width = 0
    while True:
        place = f"line {start + reader.line_num + 2}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(
                f"{path}, {place}: invalid CSV ({error}). Close the quotes, and double any "
                "quote inside a quoted cell."
            ) from None
        if is_by_line:
            cells = list(map(_unquoted, cells))
        elif delimiter == "\t" and any(_holds_a_row(cell, len(header)) for cell in cells):
            raise InputError(
                f"{path}, {place}: a quote opens a cell that takes in the rows below it. Give "
                "every line all of its tabs, or remove the quote."
            )
        if not "".join(cells).strip() or is_header(cells, header):
            continue
        # Some programs end every row with a delimiter. In one row alone, the cells have slipped.
        width = width or max(len(cells), len(header))
        if len(cells) > width or "".join(cells[len(header) :]).strip():
            raise InputError(
                f"{path}, {place}: {len(cells)} cells under {len(header)} columns. "
                f"Put quotes around text that holds {delimiter!r}."
            )
        cells += [""] * (len(header) - len(cells))
        yield Row(
            {n: cell for n, cell in zip(header, cells, strict=False) if n}, path, place, False
        )


def _unquoted(cell: str) -> str:
    """Undo a spreadsheet's quoting. Any other quote is text."""
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _holds_a_row(cell: str, columns: int) -> bool:
    return "\n" in cell and cell.count("\t") >= columns - 1


def _check_csv_size(reader: Iterator[list[str]], columns: int, path: Path) -> None:
    """Count rows without keeping them. A quoted cell may hold many lines."""
    count = cells = 0
    with suppress(csv.Error):  # Reading the rows reports it, with its line.
        for row in reader:
            count += 1
            if any(row):
                cells += columns
            if count > limits.MAX_ROWS or cells > limits.MAX_CELLS:
                break
    check_rows(count, path)
    check_cells(cells, columns, path)


def _find_header(lines: list[str], required: Required) -> tuple[int, str, list[str]]:
    """Return the line, delimiter and names that show most of the required columns."""
    best, most = (0, ",", [""]), (-1, False)
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [normalise_name(cell) for cell in cells[: limits.MAX_COLUMNS + 1]]
            found = count_found(names, required)
            if (found, len(names) > 1) > most:
                best, most = (number, delimiter, names), (found, len(names) > 1)
    return best
