"""JSON and JSON Lines, and the journal of a run."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from vocaleval._errors import InputError
from vocaleval.loaders.lines import journal_lines
from vocaleval.loaders.tables.rows import Row, check_columns, check_rows, normalise_name
from vocaleval.metrics import limits

JSON_START = re.compile(r"^(\{|\[\s*[\]{])", re.MULTILINE)
_JSON_ROW_START = re.compile(r"\s*(?!\s)(?:\[\s*\n)?([ \t]*\{)")
_JSON_GAP = re.compile(r"[\s\ufeff\x1a]*")


def json_rows(text: str, path: Path, may_end_early: bool) -> list[Row]:
    """Read a file's rows, within the limit on their number."""
    # Where each row starts a line, rows can be counted without parsing them.
    if start := _JSON_ROW_START.match(text):
        check_rows(text.count(f"\n{start[1]}"), path)
    rows = list(islice(_json_rows(text, path, may_end_early), limits.MAX_ROWS + 1))
    check_rows(len(rows), path)
    return rows


def is_as_stored(path: Path) -> bool:
    """Tell whether a journal is as a run wrote it, and not as an editor saved it again."""
    with path.open("rb") as file:
        return file.read(2) == b'{"'


def journal_rows(path: Path) -> Iterator[Row]:
    """Read a journal of any size, without a last line that is incomplete."""
    for number, line, is_last in journal_lines(path):
        try:
            text = line.decode()
        except UnicodeDecodeError:
            if is_last:
                return
            raise InputError(
                f"{path}, line {number}: the text is not valid utf-8. Save the file as UTF-8."
            ) from None
        yield from _json_rows(text, path, is_last, number)


def _json_rows(text: str, path: Path, may_end_early: bool, line: int = 1) -> Iterator[Row]:
    """Read one array, or objects that follow each other, one to a line or not."""
    decoder = json.JSONDecoder()
    position, counted, lines_before = 0, 0, line - 1
    while (position := _JSON_GAP.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", counted, position)
        counted = position
        try:
            value, position = decoder.raw_decode(text, position)
            if limits.value_too_deep(value):
                raise RecursionError
        except RecursionError:
            raise InputError(
                f"{path}, line {line}: the JSON is nested deeper than the limit of "
                f"{limits.MAX_NESTING} levels. Flatten or remove that row."
            ) from None
        except ValueError as error:
            if may_end_early and "\n" not in text[counted:].rstrip():
                return
            if text[counted] == "[" and isinstance(error, json.JSONDecodeError):
                line = lines_before + error.lineno
            cause = getattr(error, "msg", "a number is too long")
            raise InputError(
                f"{path}, line {line}: invalid JSON ({cause}). Mend or remove that row."
            ) from None
        if isinstance(value, list):
            check_rows(len(value), path)
            for number, entry in enumerate(value, 1):
                yield _json_row(entry, path, f"row {number}")
        else:
            yield _json_row(value, path, f"line {line}")


def _json_row(value: object, path: Path, place: str) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{path}, {place}: found {value!r:.40}. Each row must be a JSON object.")
    check_columns(len(value), path, place)
    values = {normalise_name(key): cell for key, cell in value.items()}
    if len(values) < len(value):
        raise InputError(f"{path}, {place}: two keys differ only in case or spacing. Rename one.")
    return Row(values, path, place)
