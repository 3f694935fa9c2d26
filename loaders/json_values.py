"""Cells of tables, data frames and datasets, as the values that JSON would hold."""

import ast
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_LONGEST_LITERAL = 10_000


def plain(value: Any) -> Any:
    """Return a cell as JSON would hold it. NaN and pandas' missing values become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, bytes):  # Some writers of Parquet do not mark their text as text.
        return value.decode(errors="replace")
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    return value if isinstance(value, str | int) else str(value)


def from_text(text: str) -> Any:
    """Read a text cell as JSON, or as the Python literal that a data frame writes, or as text."""
    if len(text) <= _LONGEST_LITERAL:
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return plain(parse(text))
    return text
