"""Writing CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


def csv_bytes(rows: Sequence[dict[str, Any]]) -> bytes:
    """Write rows as CSV in which no text can become a formula."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    for row in rows:
        writer.writerow({name: _as_text_cell(value) for name, value in row.items()})
    return text.getvalue().encode("utf-8", "replace")


def from_text_cell(value: str) -> str:
    """Remove the apostrophe that ``csv_bytes`` puts before a cell that looks like a formula."""
    return value[1:] if value.startswith("'") and _FORMULA.match(value) else value


def _as_text_cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
