"""JSON and JSON Lines, without what Python's parser would change or drop in silence."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.loaders.tables import limits
from vocaleval.loaders.tables.rows import Row, normalise_names
from vocaleval.metrics.limits import MAX_NESTING, value_too_deep

JSON_START = re.compile(r"^(\{|\[\s*[\]{])", re.MULTILINE)
_FIRST_ROW = re.compile(r"\s*(?!\s)(?:\[\s*\n)?([ \t]*\{)")
_VALUE_START = re.compile(r"[^\s\ufeff]")


class WrittenNumber(float):
    """A number that Python would spell another way. As text, an id such as ``1.10`` is itself."""

    written: str

    def __str__(self) -> str:
        """Return the number as the file has it."""
        return self.written


def json_rows(text: str, path: Path) -> list[Row]:
    """Read one array, or objects that follow each other, one to a line or not."""
    # Where each row starts a line, rows can be counted without parsing them.
    if start := _FIRST_ROW.match(text):
        limits.check_shape(path, rows=text.count(f"\n{start[1]}"))
    rows: list[Row] = []
    for line, value in _values(text, path):
        if isinstance(value, list):
            limits.check_shape(path, rows=len(rows) + len(value))
            rows += (_row(entry, path, f"row {at}") for at, entry in enumerate(value, 1))
        else:
            limits.check_shape(path, rows=len(rows) + 1)
            rows.append(_row(value, path, f"line {line}"))
    return rows


def _values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value in a text, with the line that it starts on."""
    line, start, end = 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
            brackets = text.count("[", start, end) + text.count("{", start, end)
            if brackets > MAX_NESTING and value_too_deep(value):
                raise RecursionError
        except RecursionError:
            raise InputError(
                f"{path}, line {line}: the JSON is nested deeper than the limit of "
                f"{MAX_NESTING} levels. Flatten or remove that row."
            ) from None
        except json.JSONDecodeError as error:
            # An object that is cut short fails on the next line, which is not the one to mend.
            if text[start] == "[":
                line = error.lineno
            raise InputError(
                f"{path}, line {line}: invalid JSON ({error.msg}). Mend or remove that row."
            ) from None
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        yield line, value


def _row(value: object, path: Path, place: str) -> Row:
    where = f"{path}, {place}"
    if not isinstance(value, dict):
        raise InputError(f"{where}: found {value!r:.40}. Each row must be a JSON object.")
    limits.check_shape(where, columns=len(value))
    return Row(dict(zip(normalise_names(value, where), value.values(), strict=True)), path, place)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a key that has two values, of which Python would keep the last."""
    values = dict(pairs)
    if len(values) < len(pairs):
        for key, value in pairs:
            if value != values[key]:
                raise ValueError(
                    f"the key {key!r} is given twice, as {value!r:.40} and as {values[key]!r:.40}. "
                    "Remove one."
                )
    return values


def _float(text: str) -> float:
    if repr(number := float(text)) == text:
        return number
    number = WrittenNumber(text)
    number.written = text
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_float)
