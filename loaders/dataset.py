"""A benchmark's data as every other part sees it."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from vocaleval._errors import InputError, unknown_name
from vocaleval._keywords import option
from vocaleval.loaders.audio import Clip
from vocaleval.loaders.conditions import Condition
from vocaleval.loaders.sources import Source
from vocaleval.loaders.tables import Row, normalise_name

_ROUNDING_SECONDS = 0.5  # An annotation may round the end of a recording up to a whole second.


class AbsentSetError(InputError):
    """The data lacks one task's tables, though it may serve its benchmark's other tasks."""


@dataclass(frozen=True, slots=True)
class AudioFile:
    """A clip that has not been read yet.

    Attributes:
        name: Its file within the release, or the absolute path of one that the user supplied.
        span: The start and end in seconds, if it is only a stretch of that file.
        most_seconds: How much of it the protocol plays, if that is limited.
        channel: The one channel to play, from 0. Otherwise all are mixed.
        condition: What changes it, after any cut.
    """

    name: str
    span: tuple[float, float] | None = None
    most_seconds: float | None = None
    channel: int | None = None
    condition: Condition | None = None

    @property
    def part(self) -> list[float | None] | None:
        """Its start and end, and then its channel if it has one. None if it is the whole file."""
        if self.channel is None:
            return list(self.span) if self.span else None
        return [*(self.span or (None, None)), self.channel]

    @classmethod
    def of_part(cls, name: str, part: Sequence[Any] | None) -> "AudioFile":
        """Undo ``part``."""
        start, end, *channel = part or (None, None)
        return cls(name, None if start is None or end is None else (start, end), None, *channel)

    def fits(self, seconds: float) -> bool:
        """Tell whether a recording of this length has the segment, which may end a little late."""
        start, end = self.span or (0, seconds)
        return 0 <= start < min(end, seconds) and end - seconds <= min(
            _ROUNDING_SECONDS, seconds - start
        )

    def crop(self, whole: Clip) -> Clip:
        """Return the clip, given the audio of its file or channel."""
        if self.span is None:
            return whole
        clip = whole.between(*self.span)
        if not len(clip.samples):
            raise InputError(
                f"{self.name} lasts {whole.duration_seconds:.1f} s, but its segment starts at "
                f"{self.span[0]} s. Check that it is the right recording."
            )
        if not self.fits(whole.duration_seconds):
            raise InputError(
                f"{self.name} lasts {whole.duration_seconds:.2f} s, but its segment runs from "
                f"{self.span[0]} to {self.span[1]} s. Check that it is the right recording, and "
                "complete."
            )
        return clip


@dataclass(frozen=True, slots=True)
class MissingAudio:
    """A file that the release does not package, the corpus that has it, and where that is."""

    name: str
    source: str
    where: str


@dataclass(frozen=True, slots=True)
class Item:
    """One thing to ask about.

    Attributes:
        id: Unique within the task.
        audio: Its clips. There are none if any is missing.
        columns: Its row in ``load_dataset``, less ``id``, ``audio`` and ``prompt``.
        missing: The files without which it cannot be played.
        seconds: Its length, if the release lists it.
    """

    id: str
    audio: tuple[AudioFile, ...]
    columns: dict[str, Any]
    missing: tuple[MissingAudio, ...] = ()
    seconds: float | None = None

    @property
    def files(self) -> list[str]:
        """The names of its audio files."""
        return [clip.name for clip in self.audio]


@dataclass(frozen=True)
class Dataset:
    """The items of one task, and where their audio is.

    Attributes:
        source: The folder or Hub commit.
        items: In the release's own order.
        fingerprint: Names the content, wherever it is kept.
        difference: Why this is not the official release, or None if it is.
        inventory: The ids of all its recordings, where not all of them are items.
        unlisted: How many more items there are, where these are the ones that a run's folder keeps.
    """

    source: Source
    items: list[Item]
    fingerprint: str
    difference: str | None
    inventory: tuple[str, ...] = ()
    unlisted: int = 0

    def in_categories(self, categories: Sequence[str]) -> list[Item]:
        """Return the items of these categories, or all of them if none is named."""
        if not categories:
            return self.items
        known = dict.fromkeys(item.columns.get("category") for item in self.items)
        if None in known:
            raise InputError(f"This task has no categories. Leave out {option('category')}.")
        names = {category: normalise_name(str(category)) for category in known}
        wanted = dict.fromkeys(normalise_name(str(name)) for name in categories)
        for name in wanted:
            if name not in names.values():
                raise unknown_name("category", name, map(str, known))
        return [item for item in self.items if names[item.columns["category"]] in wanted]


def index_items(rows: Iterable[Row], read: Callable[[Row], Item]) -> list[Item]:
    """Make an item of each row of a release's index, refusing an id that is repeated."""
    items: dict[str, Item] = {}
    for row in rows:
        item = read(row)
        if items.setdefault(item.id, item) is not item:
            raise InputError(f"{row.where}: {item.id!r} is listed twice. Remove one row.")
    return list(items.values())


def fingerprint(items: Iterable[Item], *columns: str) -> str:
    """Hash ids and some columns, whatever the rows' order or a spreadsheet's rounding."""

    def cell(value: object) -> str:
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    lines = ("\t".join([i.id, *(cell(i.columns.get(c)) for c in columns)]) for i in items)
    return hashlib.sha256("\n".join(sorted(lines)).encode("utf-8", "replace")).hexdigest()
