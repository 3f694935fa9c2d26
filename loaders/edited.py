"""A benchmark's rows as a user has left them, compared with the release that they came from."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from vocaleval._errors import InputError
from vocaleval.loaders.audio import audio_hash, decode_clip
from vocaleval.loaders.dataset import AudioFile, Dataset, Item, MissingAudio
from vocaleval.loaders.exports import WITHHELD
from vocaleval.loaders.hf_cells import content_of, stored_cell, value_of
from vocaleval.loaders.hf_datasets import cell_of
from vocaleval.loaders.hf_rows import columns_of
from vocaleval.loaders.sources import IN_MEMORY, Source

_OURS = ("id", "audio", "prompt")
_NO_AUDIO = MissingAudio("its audio", "the dataset", "the column 'audio' is empty")
_BATCH_ROWS = 32


@dataclass(frozen=True)
class _Cells:
    """A ``Dataset``'s audio, at the rate that its column was cast to, if any."""

    column: Any
    rate: int | None

    def __iter__(self) -> Iterator[list[Any]]:
        for batch in self.column.iter(_BATCH_ROWS):
            yield from map(_clips, batch.column(0))

    def content(self, audio: Any, name: str) -> bytes:
        content = content_of(audio, name)
        if self.rate and (clip := decode_clip(content, name)).sample_rate != self.rate:
            return clip.at_rate(self.rate).wav()
        return content


@dataclass(frozen=True, eq=False)
class _RowSource(Source):
    """``places`` gives each changed clip's row and its place there. The release has the others."""

    release: Source = field(default=Source(""), repr=False)
    cells: Any = field(default=None, repr=False)
    places: Mapping[str, tuple[int, int]] = field(default_factory=dict, repr=False)

    def holder(self, name: str) -> None:
        return None

    def read(self, name: str) -> bytes:
        if name not in self.places:
            return self.release.read(name)
        row, position = self.places[name]
        audio = _clips(self.cells.column[row].column(0)[0])[position]
        return bytes(self.cells.content(audio, name))


def read_edited(
    rows: Any, release: Dataset | None, clips: int, most_seconds: float | None
) -> tuple[Dataset, list[tuple[Item, Any]]]:
    """Read a ``Dataset`` in the form of ``load_dataset``. No audio is kept in memory.

    Args:
        rows: The rows. Without a column ``audio``, they keep the release's.
        release: What they were loaded from, if that is known. It fills in removed columns.
        clips: How many an item has.
        most_seconds: How much of a clip the protocol plays.

    Returns:
        The release itself if the rows are all of it, unchanged, and otherwise custom data. Then
        each row's item, with its cell of ``prompt``.
    """
    if not len(rows):
        raise InputError("The dataset has no rows. Check its filter.")
    originals = {item.id: item for item in release.items} if release else {}
    source = release.source if release else Source("")
    cells = None
    if "audio" in rows.column_names:
        rate = getattr(rows.features["audio"], "sampling_rate", None)
        cells = _Cells(rows.with_format("arrow").select_columns("audio"), rate)
    records = columns_of(rows, {name for item in originals.values() for name in item.columns})
    items: dict[str, Item] = {}
    places: dict[str, tuple[int, int]] = {}
    changes, lines, audios = Counter[str](), [], iter(cells or ())
    for at, record in enumerate(records):
        name = str(at if record.get("id") is None else record["id"])
        if name in items:
            raise InputError(
                f"The dataset, row {at}: the id {name!r} is repeated. Give each row its own."
            )
        original = originals.get(name)
        item = original or Item(name, (), {})
        changed = _changed_columns(record, original)
        hashes = None
        if cells:
            audio = next(audios)
            if len(audio) not in (0, clips):
                raise InputError(
                    f"The dataset, row {at}: it has {len(audio)} clips, and the task plays "
                    f"{clips}. Load the rows for this task, with the same variant."
                )
            hashes = _changed_audio(cells, audio, source, original, f"The audio of row {at}")
        if hashes is not None:
            # A recording that may not be redistributed stays so when it is changed.
            files = [AudioFile(f"{WITHHELD}{name}/{n}", None, most_seconds) for n in range(clips)]
            places |= {file.name: (at, position) for position, file in enumerate(files)}
            item = Item(name, tuple(files), item.columns)
            item = item if hashes else replace(item, audio=(), missing=(_NO_AUDIO,))
        changes.update(
            [*changed, *(["audio"] if hashes is not None else [])] if original else ["id"]
        )
        items[name] = replace(item, columns=item.columns | changed) if changed else item
        lines.append(json.dumps([name, changed, hashes], sort_keys=True))

    prompts = [(i, record.get("prompt")) for i, record in zip(items.values(), records, strict=True)]
    if release and not changes and len(items) == len(originals):
        return release, prompts
    lines = [release.fingerprint if release else "", *sorted(lines)]
    fingerprint = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    dataset = Dataset(
        _RowSource(f"{IN_MEMORY}{fingerprint[:16]}", None, source, cells, places),
        list(items.values()),
        fingerprint,
        _difference(release, len(items), changes),
        release.inventory if release else (),
    )
    return dataset, prompts


def _difference(release: Dataset | None, count: int, changes: Counter[str]) -> str:
    if release is None:
        return "it was given as a Dataset, which cannot be traced to a release"
    found = [f"{name} differs in {rows:,}" for name, rows in changes.items()]
    size = f"it was given as {count:,} rows, where {release.source} has {len(release.items):,}"
    return "; ".join([size, *found])


def _clips(cell: Any) -> list[Any]:
    audio = value_of(cell)
    if audio is None:
        return []
    return audio if isinstance(audio, list) else [audio]


def _changed_columns(record: Mapping[str, Any], original: Item | None) -> dict[str, Any]:
    """Return the columns that differ from a release's item. Added ones do not count."""
    columns = {name: value for name, value in record.items() if name not in _OURS}
    if original is None:
        return columns
    known = original.columns
    return {n: value for n, value in columns.items() if n in known and not _same(value, known[n])}


def _same(value: Any, original: Any) -> bool:
    """Compare cells, allowing for what Arrow and tensors do to them."""
    if value == original:
        return True
    if isinstance(value, dict) and isinstance(original, dict):
        return all(_same(value.get(key), original.get(key)) for key in value | original)
    if isinstance(value, list) and isinstance(original, list | tuple):
        return len(value) == len(original) and all(map(_same, value, original))
    if isinstance(value, float) and isinstance(original, int | float):
        return math.isclose(value, original, rel_tol=1e-6)
    return bool(value == json.dumps(original))


def _changed_audio(
    cells: _Cells, audio: list[Any], source: Source, original: Item | None, name: str
) -> list[str] | None:
    """Return the hash of each of a row's clips, or None if they are those of the release."""
    given = [stored_cell(clip, name) for clip in audio]
    own = [cell_of(source, clip) for clip in original.audio] if original else None
    if given == own and not cells.rate:
        return None
    contents = [cells.content(cell, name) for cell in given]
    if own is not None and contents == [content_of(cell, name) for cell in own]:
        return None
    return [audio_hash([content]) for content in contents]
