"""The columns that give a segment's times, and their cells as seconds.

A cell may be 83.5, 83,5, 1:23.5 or 00:01:23,500. It is in seconds, unless it or its column's name
ends in another unit. Whatever could be misread is refused: thousands separators, and columns in
samples or frames. A row with no times plays its whole recording.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from vocaleval._errors import InputError
from vocaleval.loaders.labelled.listing import Columns
from vocaleval.loaders.tables import NO_VALUE, Row

#: Ends a message about times that may not be meant to cut.
IF_WHOLE = "To play the recordings whole, give the task `start: none`."

_PER_SECOND = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "millisecond", "milliseconds"), 1000.0),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 1 / 60),
}
_UNIT = "|".join(_PER_SECOND)
_OTHER_UNITS = ("sample", "samples", "frame", "frames", "us", "ns")
# Matches a name without its punctuation: start, StartTime, t_start, Begin Time (s), offset_ms.
_USUAL = re.compile(
    r"(?:segment|seg|clip|utterance|utt|turn|event|audio|time|t)?"
    rf"(start|begin|onset|offset|end|stop|duration|dur|length)(?:time|timestamp|offset)?"
    rf"(?:(?:in)?({_UNIT}|{'|'.join(_OTHER_UNITS)}))?"
)
_TIME = re.compile(
    r"(?:0 days )?(?:(?:(\d+):)?(\d+):)?(-?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)"
    rf"\s*({_UNIT})?"
)
# No recording lasts 10,000 s, so only a smaller unit can have more digits before its thousands.
_GROUPED_SECONDS, _GROUPED = re.compile(r"[1-9][.,]\d{3}"), re.compile(r"[1-9]\d{0,2}[.,]\d{3}")

Span = tuple[float, float]


class TimeColumns(NamedTuple):
    """``stop`` holds each segment's end or, if ``is_length``, its duration."""

    start: str
    stop: str
    is_length: bool


def time_columns(rows: Sequence[Row], columns: Columns) -> TimeColumns | None:
    """Return the columns that the task names, or else those with usual names that hold times."""
    if columns.end and columns.duration:
        raise InputError("The task has both end and duration. Keep one of them.")
    taken = columns.in_other_use
    words = {
        name: match[1]
        for name in dict.fromkeys(name for row in rows for name in row.values)
        if name not in taken and (match := _usual(name)) and any(_time(r, name) for r in rows)
    }

    def named(*wanted: str) -> list[str]:
        return [name for name, word in words.items() if word in wanted]

    # An offset is the start beside a duration or an end, and the end beside an onset.
    starts = [columns.start] if columns.start else named("start", "begin", "onset")
    ends = named("end", "stop")
    if starts and (match := _usual(starts[0])) and match[1] == "onset":
        ends = ends or named("offset")
    starts = starts or named("offset")
    given = columns.end or columns.duration
    stops = [given] if given else ends or named("duration", "dur") or named("length")
    if not (starts and stops):
        if starts or given:
            raise InputError(
                f"{rows[0].path} gives segments only their {given or starts[0]}. Name the task's "
                f"start, and its end or duration. {IF_WHOLE}"
            )
        return None
    if len(starts) > 1 or len(stops) > 1:
        raise InputError(
            f"{rows[0].path} has several columns of times: {', '.join([*starts, *stops])}. Name "
            f"the segment's as the task's start, and end or duration. {IF_WHOLE}"
        )
    return TimeColumns(starts[0], stops[0], bool(columns.duration) if given else not ends)


def read_spans(rows: Sequence[Row], times: TimeColumns) -> list[Span | None]:
    """Return each row's start and end in seconds, or None where it has neither."""
    spans: list[Span | None] = []
    starts, stops = _seconds(rows, times.start), _seconds(rows, times.stop)
    _require_plain_decimals(rows, (times.start, times.stop))
    for row, start, stop in zip(rows, starts, stops, strict=True):
        if start is not None and stop is not None:
            spans.append((round(start, 6), round(start + stop if times.is_length else stop, 6)))
        elif start is None and (stop is None or times.is_length):
            spans.append(None)  # A duration alone describes the recording.
        else:
            raise InputError(
                f"{row.where}: only one of {times.start} and {times.stop} is filled. Give both, "
                f"or neither for the whole recording. {IF_WHOLE}"
            )
    return spans


def unit_of(column: str) -> float | None:
    """Return how many of a column's unit make a second, if its name gives the unit."""
    match = _usual(column)
    unit = match[2] if match else re.split(r"[\W_]+", column.rstrip(")]"))[-1]
    if unit in _OTHER_UNITS or (unit == "min" and not match):  # t_min is a minimum.
        raise InputError(
            f"The name {column!r} says that the column is not in seconds. Convert it if need be, "
            f"and end its name with _s. {IF_WHOLE}"
        )
    return _PER_SECOND.get(unit)


def _usual(name: str) -> re.Match[str] | None:
    return _USUAL.fullmatch(re.sub(r"[\W_]", "", name))


def _text(row: Row, column: str) -> str:
    return unicodedata.normalize("NFKC", str(row.values.get(column))).strip().lower()


def _time(row: Row, column: str) -> re.Match[str] | None:
    return _TIME.fullmatch(_text(row, column))


def _seconds(rows: Sequence[Row], column: str) -> list[float | None]:
    unit = unit_of(column) or 1.0

    def seconds(row: Row) -> float | None:
        if _text(row, column) in NO_VALUE:
            return None
        if match := _time(row, column):
            hours, minutes, last, own_unit = match.groups()
            value = float(last.replace(",", "."))
            if minutes:
                value += 3600 * float(hours or 0) + 60 * float(minutes)
            else:
                value /= _PER_SECOND.get(own_unit, unit)
            if math.isfinite(value):
                return value
        raise InputError(
            f"{row.where}: {column} is {row.values[column]!r:.40}, which is not a time. Give one "
            f"such as 1283.5 or 0:21:23.5, with no thousands separator. {IF_WHOLE}"
        )

    return list(map(seconds, rows))


def _require_plain_decimals(rows: Sequence[Row], columns: Sequence[str]) -> None:
    """Refuse 1,500 unless another cell shows a decimal comma, and 1.500 beside such a cell."""
    grouped = {
        c: _GROUPED if unit_of(c) == _PER_SECOND["ms"] else _GROUPED_SECONDS for c in columns
    }
    cells = [(row, column, _text(row, column)) for row in rows for column in columns]
    doubtful = [cell for cell in cells if grouped[cell[1]].fullmatch(cell[2])]
    shown = set("".join(text for _, c, text in cells if not grouped[c].fullmatch(text)))
    for row, column, text in doubtful:
        is_usual = "." in text and "," not in shown and grouped[column] is _GROUPED_SECONDS
        if text[-4] not in shown and not is_usual:
            raise InputError(
                f"{row.where}: {column} is {text}, which may have decimals or thousands. Write it "
                "with no thousands separator, or with four decimals."
            )
