"""Which part of its recordings each row plays: a segment, a channel, or all of them.

Some tables, such as MELD's, give times in a longer source from which their files were cut. The
files' lengths tell the two kinds apart. On the Hub only a few files are measured, so a segment
that does not fit any other file fails its row during the run.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from vocaleval._errors import InputError
from vocaleval._util.prefetch import prefetch
from vocaleval.loaders.dataset import AudioFile
from vocaleval.loaders.labelled.listing import CUT_FROM, NONE, Columns, Listing
from vocaleval.loaders.labelled.times import IF_WHOLE, Span, read_spans, time_columns, unit_of
from vocaleval.loaders.sound_track import stated_channels, stated_seconds
from vocaleval.loaders.tables import Row

_TOLERANCE_SECONDS = 0.5
_HUB_FILES_MEASURED = 8  # Each is a download.
_SIDES = {"left": 0, "l": 0, "a": 0, "right": 1, "r": 1, "b": 1}
_CHANNEL_NAME = re.compile(r"(audio_?)?(channel|chan|ch|side)_?(id|idx|index|no|num|number)?")
_TIME_WORD = re.compile(
    r"start|begin|onset|offset|duration|^([tx]_?min|t[01]|from|time(stamp)?s?|segment|span)(_|$)"
)
_TIME_PAIRS = {"start": "end", "start_time": "end_time", "t0": "t1", "tmin": "tmax", "xmin": "xmax"}
_TIME_CELL = re.compile(r"(?!\d+[-/]\d+[-/]\d).*\d")  # Any text with a number, except a date.

Clips = tuple[AudioFile, ...]


def clips_of(listing: Listing, columns: Columns, *, audio: bool) -> list[Clips]:
    """Return what each row plays. With ``audio``, check that its local files have that part."""
    rows = listing.rows
    whole = [tuple(AudioFile(listing.file_of(p)) for p in r.places) for r in listing.recordings]
    for row, clips in zip(rows, whole, strict=True):
        if row.values.get(CUT_FROM) and listing.source.holder(clips[0].name) is None:
            return whole  # `load_dataset` or an export has cut them.
    spans = _spans(listing, columns, rows, whole, audio=audio)
    if columns.channel is None:
        _require_no_unread_channels(listing, columns, rows, whole, audio=audio)
    channels = _channels(columns.channel, rows)
    parts = [
        tuple(replace(clip, span=span, channel=channel) for clip in clips)
        for clips, span, channel in zip(whole, spans, channels, strict=True)
    ]
    if audio:
        _require_channels(listing, rows, parts)
    return parts


def _spans(
    listing: Listing, columns: Columns, rows: Sequence[Row], whole: Sequence[Clips], *, audio: bool
) -> Sequence[Span | None]:
    """Return the segments, unless the files' lengths show that they were cut at these times."""
    uncut = [None] * len(rows)
    if columns.start == NONE:
        return uncut
    if not (times := time_columns(rows, columns)):
        _require_no_unread_times(rows, whole, columns)
        return uncut
    spans = read_spans(rows, times)
    clips = [
        (row, replace(clip, span=span))
        for row, own, span in zip(rows, whole, spans, strict=True)
        for clip in own
    ]
    # Files that were cut already would each have one start and one end.
    may_be_cut = len({clip for _, clip in clips}) == len({clip.name for _, clip in clips})
    names = list(dict.fromkeys(clip.name for _, clip in clips if clip.span))
    if any(map(listing.needs_download, names)):
        names = names[:: len(names) // _HUB_FILES_MEASURED + 1] if may_be_cut else []
    lengths = _lengths(listing, names) if audio or may_be_cut else {}
    measured = [(row, clip) for row, clip in clips if clip.span and lengths.get(clip.name)]
    misfits = [(row, clip) for row, clip in measured if not clip.fits(lengths[clip.name])]
    if may_be_cut and (misfits or not (columns.start or columns.end or columns.duration)):
        if not (measured or audio):  # Replies are being scored without their audio.
            return uncut
        if _are_cut_already([clip for _, clip in measured], lengths, unit_of(times.stop)):
            return uncut

    if not columns.start and times.start in columns.quoted:
        raise InputError(
            f"The prompt quotes {times.start}, so it may ask about a place in the whole recording. "
            f"To cut the segments, give the task `start: {times.start}`. {IF_WHOLE}"
        )
    for row, span in zip(rows, spans, strict=True):
        if span and not 0 <= span[0] < span[1]:
            raise InputError(
                f"{row.where}: the segment runs from {span[0]:g} to {span[1]:g} s. Correct "
                f"{times.start} or {times.stop}. {IF_WHOLE}"
            )
    if audio and misfits:
        row, clip = misfits[0]
        start, end = clip.span or (0, 0)
        raise InputError(
            f"{row.where}: {clip.name} lasts {lengths[clip.name]:.2f} s, but its segment runs from "
            f"{start:g} to {end:g} s. Correct the row or, for milliseconds, end the names of "
            f"{times.start} and {times.stop} with _ms. {IF_WHOLE}"
        )
    return spans


def _are_cut_already(
    clips: Sequence[AudioFile], lengths: dict[str, float], unit: float | None
) -> bool:
    """Tell whether most files are as long as their segments, and no other holds its segment."""

    def is_as_long(clip: AudioFile) -> bool:
        (start, end), seconds = clip.span or (0, 0), lengths[clip.name]
        tolerance = min(_TOLERANCE_SECONDS, seconds / 10)
        scales = (1,) if unit else (1, 1000)  # Times with no unit may be milliseconds.
        return any(abs((end - start) / scale - seconds) <= tolerance for scale in scales)

    others = [clip for clip in clips if not is_as_long(clip)]
    return 2 * len(others) < len(clips) and not any(c.fits(lengths[c.name]) for c in others)


def _lengths(listing: Listing, names: Sequence[str]) -> dict[str, float]:
    """Read each file's header. One that is absent or unreadable has the length 0."""

    def seconds(name: str) -> float:
        found = listing.has_file(name) and stated_seconds(listing.source.file_or_bytes(name))
        return found or 0.0

    return dict(zip(names, prefetch(seconds, names), strict=True))


def _require_no_unread_times(rows: Sequence[Row], whole: Sequence[Clips], columns: Columns) -> None:
    """Refuse times that make no segment, if they come in a pair or differ within one file."""
    for name in dict.fromkeys(name for row in rows for name in row.values):
        if name in columns.in_other_use or not _TIME_WORD.search(name):
            continue
        cells = [str(row.values.get(name)) for row in rows]
        times = [cell if _TIME_CELL.match(cell) else None for cell in cells]
        if any(times) and _TIME_PAIRS.get(name) in rows[0].values:
            raise InputError(
                f"{rows[0].path} has the columns {name} and {_TIME_PAIRS[name]}, so its rows may "
                f"be segments. Name them as the task's start and end, in seconds. {IF_WHOLE}"
            )
        if row := _first_to_differ(rows, whole, times):
            raise InputError(
                f"{row.where}: an earlier row has the same audio and another {name}, so the rows "
                f"may be segments. Name the task's start, and its end or duration. {IF_WHOLE}"
            )


def _first_to_differ(
    rows: Sequence[Row], whole: Sequence[Clips], values: Sequence[Any]
) -> Row | None:
    """Return the first row whose value is not that of an earlier row of the same files."""
    seen: dict[Clips, Any] = {}
    for row, clips, value in zip(rows, whole, values, strict=True):
        if value is not None and seen.setdefault(clips, value) != value:
            return row
    return None


def _require_no_unread_channels(
    listing: Listing, columns: Columns, rows: Sequence[Row], whole: Sequence[Clips], *, audio: bool
) -> None:
    """Refuse to mix a file's channels beside a column that may pick one, unlike phone or chat."""
    for column in dict.fromkeys(name for row in rows for name in row.values):
        if column in columns.in_other_use or not _CHANNEL_NAME.fullmatch(column):
            continue
        is_numbered = any(_channel(row, column) is not None for row in rows)
        if not (is_numbered or _first_to_differ(rows, whole, [r.values.get(column) for r in rows])):
            continue
        names = list(dict.fromkeys(clip.name for clips in whole for clip in clips))
        if any(map(listing.needs_download, names)):
            names = names[:_HUB_FILES_MEASURED] if audio else []
        for name in filter(listing.has_file, names):
            if (count := stated_channels(listing.source.file_or_bytes(name))) > 1:
                raise InputError(
                    f"{rows[0].path} has a column {column}, and {name} has {count} channels. Give "
                    f"the task `channel: {column}` to play each row's, counted from 0, or "
                    "`channel: none` to mix them."
                )


def _channels(given: int | str | None, rows: Sequence[Row]) -> Sequence[int | None]:
    if not isinstance(given, str) or given == NONE:
        return [given if isinstance(given, int) else None] * len(rows)
    channels = [_channel(row, given) for row in rows]
    for row, channel in zip(rows, channels, strict=True):
        if channel is None:
            raise InputError(
                f"{row.where}: {given} is {row.text(given)!r:.40}, which is not a channel. "
                "Give a number from 0, left or right, or A or B."
            )
    return channels


def _channel(row: Row, column: str) -> int | None:
    text = str(row.values.get(column)).strip().lower().removesuffix(".0")
    return int(text) if re.fullmatch(r"\d{1,4}", text) else _SIDES.get(text)


def _require_channels(listing: Listing, rows: Sequence[Row], parts: Sequence[Clips]) -> None:
    count_of = cache(lambda name: stated_channels(listing.source.file_or_bytes(name)))
    for row, clips in zip(rows, parts, strict=True):
        for clip in clips:
            if not clip.channel or listing.needs_download(clip.name):
                continue
            if 0 < (count := count_of(clip.name)) <= clip.channel:
                raise InputError(
                    f"{row.where}: {clip.name} has no channel {clip.channel}. Channels count from "
                    f"0, and it has {count}. Correct the channel, or the file."
                )
