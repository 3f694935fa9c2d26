"""Each task's items: references, joined to their recordings and their audio."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.loaders.dataset import AbsentSetError, AudioFile, Dataset, Item, MissingAudio
from vocaleval.loaders.sources import Data, open_source
from vocaleval.loaders.tables import Row, read_table
from vocaleval.loaders.vocalcoach import OFFICIAL, references
from vocaleval.loaders.vocalcoach.audio import AudioFinder
from vocaleval.loaders.vocalcoach.expert_claims import expert_issues
from vocaleval.loaders.vocalcoach.references import PUBLISHED, Reference
from vocaleval.metrics.vocalcoach import SUBSETS

_INDEX = "annotations/recordings.jsonl"
_FEEDBACK = ("feedback_blocks", "atomic_claims")


class Annotations:
    """One release's tables. Reading them touches no audio.

    Attributes:
        recordings: Every recording's row, by its ``audio_id``.
    """

    def __init__(self, data: Data, audio_dirs: Sequence[Path] = ()) -> None:
        # Earlier snapshots keep everything one folder down.
        self._source, index = open_source(
            data, OFFICIAL, _INDEX, f"VocalCoachBench_annotations/{_INDEX}"
        )
        self._root = index.removesuffix(_INDEX)
        self._changed: list[str] = []
        self.recordings: dict[str, Row] = {}
        for row in self.table("recordings", "recording_id"):
            name = row.text("audio_id") or bare_id(row.needed("recording_id"))
            if self.recordings.setdefault(name, row) is not row:
                raise InputError(f"{row.where}: {name!r} is listed twice. Remove one row.")
        self._finder = AudioFinder(self._source, self._root, self.recordings, audio_dirs)

    def top3(self) -> Dataset:
        """Return a recording to an item, with its experts' lists as ``references``."""
        rows = self.table("top3_issue_annotations", "audio_id", "top3_issues")
        derived = references.top3_references(rows)
        items = [self._recording(reference["audio_id"], reference) for reference in derived]
        return self._release("top3_references", derived, items)

    def segments(self) -> Dataset:
        """Return a consensus event to an item, with its accepted ``labels``."""
        rows = self.table("segment_consensus_events", "event_uid", "consensus_issues")
        derived = references.segment_references(rows)
        items = []
        for row, reference in zip(rows, derived, strict=True):
            name = reference["audio_id"] or bare_id(row.text("recording_id"))
            columns = row.values | reference | {"audio_id": name or reference["sample_id"]}
            items.append(_item(reference["sample_id"], [self._finder.segment(row, name)], columns))
        return self._release("segment_references", derived, items)

    def pairs(self) -> Dataset:
        """Return a pair to an item: Audio A, then Audio B."""
        derived = self._triplet_pairs()
        items = [
            _item(pair["pair_id"], [self._audio(pair[f"audio_{s}_id"]) for s in "ab"], pair)
            for pair in derived
        ]
        return self._release("triplet_pairs", derived, items)

    def ranked_recordings(self) -> Dataset:
        """Return each recording that is in a triplet, with the ``triplets`` that it is in."""
        derived = self._triplet_pairs()
        triplets: dict[str, list[dict[str, Any]]] = {}
        for pair in derived[::3]:
            triplet = {key: pair[key] for key in ("triplet_id", "reference_orders")}
            for name in pair["reference_orders"][0]:
                triplets.setdefault(name, []).append(triplet)
        items = [self._recording(name, {"triplets": triplets[name]}) for name in sorted(triplets)]
        return self._release("triplet_pairs", derived, items)

    def claims(self) -> Dataset:
        """Return every recording, with its experts' issues as ``expert_claims``."""
        names = {row.needed("recording_id"): name for name, row in self.recordings.items()}
        issues = expert_issues(names, *self.feedback())
        derived = [
            {"audio_id": names[key], "expert_claims": found} for key, found in issues.items()
        ]
        derived.sort(key=lambda reference: str(reference["audio_id"]))
        items = [self._recording(str(reference["audio_id"]), reference) for reference in derived]
        return self._release(None, derived, items)

    def feedback(self) -> tuple[list[Row], list[Row]]:
        """Return the experts' written blocks, and the claims that they were split into."""
        return (
            self.table("feedback_blocks", "block_uid", "recording_id", "categories"),
            self.table("atomic_claims", "block_uid", "claim_type", "text"),
        )

    def subset(self, name: str) -> str:
        """Return the subset of the recording with this ``audio_id``."""
        row = self.recordings[name]
        return row.text("subset") or SUBSETS.get(row.text("dataset"), "unknown")

    def _triplet_pairs(self) -> list[Reference]:
        rows = self.table("triplet_ranking_eval_units", "triplet_id", "benchmark_included")
        if not (pairs := references.triplet_pairs(rows)):
            raise InputError(f"{rows[0].path} has no row whose benchmark_included is true.")
        return pairs

    def table(self, name: str, *columns: str) -> list[Row]:
        """Read one of the annotation tables, which must have these columns."""
        file = f"{self._root}annotations/{name}.jsonl"
        if name in _FEEDBACK and not self._source.find(file):
            raise AbsentSetError(
                f"{self._source} has no {file}. Add it, or check {option('data')}."
            )
        path = self._source.fetch(file)
        rows = read_table(path, [[column] for column in columns])
        # Git may have rewritten the line endings of a clone.
        if hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() != PUBLISHED[name]:
            self._changed.append(f"{name}.jsonl")
        return rows

    def _audio(self, name: str) -> AudioFile | MissingAudio:
        if name not in self.recordings:
            raise InputError(
                f"{self._source}: {name!r} is annotated, but not in {_INDEX}. Add its row there."
            )
        return self._finder.recording(name)

    def _recording(self, name: str, reference: Reference) -> Item:
        audio, row = self._audio(name), self.recordings[name]
        columns = {"audio_id": name, "subset": self.subset(name)}
        return _item(name, [audio], row.values | columns | reference)

    def _release(self, name: str | None, derived: list[Reference], items: list[Item]) -> Dataset:
        """``name`` is that of the derived set's published hash, where it has one."""
        ids = [item.id for item in items]
        if len(set(ids)) < len(ids):
            twice = next(name for at, name in enumerate(ids) if name in ids[:at])
            raise InputError(f"{self._source}: the annotations list {twice!r} twice. Remove one.")
        digest = references.derived_hash(derived)
        changed = self._changed + [f"the derived {name}"] * bool(name and digest != PUBLISHED[name])
        difference = f"the published hashes do not match {', '.join(changed)}" if changed else None
        return Dataset(self._source, items, digest, difference, tuple(self.recordings))


def bare_id(name: str) -> str:
    """Turn a ``recording_id`` into an ``audio_id``, by dropping its ``A_`` or ``B_``."""
    return name[2:] if name.startswith(("A_", "B_")) else name


def _item(name: str, audio: list[AudioFile | MissingAudio], columns: dict[str, Any]) -> Item:
    missing = tuple(part for part in audio if isinstance(part, MissingAudio))
    found = tuple(part for part in audio if isinstance(part, AudioFile))
    return Item(name, () if missing else found, columns, missing)
