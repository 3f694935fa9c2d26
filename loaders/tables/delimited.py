"""CSV and TSV. Every cell stays a string, so ``007`` and ``NA`` survive."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from vocaleval._errors import InputError
from vocaleval.loaders.tables import grid, limits
from vocaleval.loaders.tables.json_rows import JSON_START
from vocaleval.loaders.tables.rows import (
    OtherTableError,
    Required,
    Row,
    missing_columns,
    normalise_name,
)

_SEPARATORS = "\t;,|"  # By preference, where several fit a header as well.
_SNIFFED_CHARACTERS = 2000
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')


def delimited_rows(text: str, path: Path, required: Required) -> list[Row]:
    """Read the rows below the header, whatever the separator."""
    if not text or text.isspace():
        return []
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    start, possible = grid.find_header(map(_possible_names, _lines(text)), required)
    if missing_columns(possible, required) and JSON_START.search(text):
        raise InputError(f"{path}, line 1: other text comes before the JSON. Remove it.")
    cells = _cells(text, start, path, required)
    names = grid.checked_header(next(cells), required, path)
    # Counting takes no memory, so a file that may be too long is counted before it is read.
    lines = text.count("\n") + text.count("\r")
    if lines > limits.MAX_ROWS or lines * len(names) > limits.MAX_CELLS:
        body = islice(_cells(text, start, path, required), 1, None)
        for _ in grid.within_limits(body, len(names), path):
            pass
    return grid.rows_under(names, cells, path)


def _lines(text: str, start: int = 0) -> Iterator[str]:
    """Yield lines with their endings. ``StringIO`` would copy the text at 4 bytes a character."""
    return (match[0] for match in islice(_LINE.finditer(text), start, None))


def _possible_names(line: str) -> list[str]:
    """Split a line in every way, since the separator is not known until the header is."""
    return [name for separator in _SEPARATORS for name in _names(line, separator)]


def _names(line: str, separator: str) -> list[str]:
    return list(map(normalise_name, line.replace('"', "").split(separator, limits.MAX_COLUMNS)))


def _cells(text: str, start: int, path: Path, required: Required) -> Iterator[grid.Cells]:
    """Yield the header, which is on the line with the index ``start``, and each row below it."""
    header = next(_lines(text, start))

    def misfit(separator: str) -> tuple[int, int]:
        names = _names(header, separator)
        return len(missing_columns(names, required)), -len(names)

    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(_SEPARATORS, key=misfit)
    try:
        separator = sniffer.sniff(header[:_SNIFFED_CHARACTERS], _SEPARATORS).delimiter
    except csv.Error:
        raise OtherTableError(
            f"{path}, line {start + 1}: the header {header.strip()!r:.80} has only one column. "
            "Separate the columns with commas, semicolons or tabs."
        ) from None
    # TSV is often written with no quoting, as Common Voice's is. Then each line is a whole row.
    tabs = (line.count("\t") for line in _lines(text, start) if line.strip())
    if separator == "\t" and len(set(tabs)) == 1:
        return _split_at_tabs(text, start)
    # Spaces after the separator are padding only if the header has them too.
    return _parse_quoted(text, start, path, separator, is_padded=f"{separator} " in header)


def _split_at_tabs(text: str, start: int) -> Iterator[grid.Cells]:
    """Read a row from each line. Quotes around a whole cell go, and any other quote is text."""
    for number, line in enumerate(_lines(text, start), start + 1):
        cells = line.rstrip("\r\n").split("\t")
        unquoted = [c[1:-1].replace('""', '"') if _QUOTED.fullmatch(c) else c for c in cells]
        yield f"line {number}", unquoted


def _parse_quoted(
    text: str, start: int, path: Path, separator: str, *, is_padded: bool
) -> Iterator[grid.Cells]:
    """Read rows whose quoted cells may span lines, and refuse one whose cells have slipped."""
    lines = _lines(text, start)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=is_padded)
    place, columns, width = f"line {start + 1}", 0, 0
    try:
        for cells in reader:
            if not columns:
                columns = len(cells)
            elif "".join(cells).strip():
                # Some programs end every row with a separator, so the first row sets the width.
                width = width or max(len(cells), columns)
                if len(cells) > width or "".join(cells[columns:]).strip():
                    raise InputError(
                        f"{path}, {place}: {len(cells)} cells under {columns} columns. Put quotes "
                        f"around text that holds {separator!r}."
                    )
            if separator == "\t" and any("\n" in c and c.count("\t") >= columns - 1 for c in cells):
                raise InputError(
                    f"{path}, {place}: a quote opens a cell that takes in the rows below it. Give "
                    "every line all of its tabs, or remove the quote."
                )
            yield place, cells
            place = f"line {start + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(
            f"{path}, {place}: invalid CSV ({error}). Close the quotes, and double any quote "
            "inside a quoted cell."
        ) from None
