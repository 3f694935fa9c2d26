"""Features on disk, in shards of clips, from which one site can be read without the others."""

import io
import logging
import time
import uuid
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vocaleval._errors import InputError, RunError, describe
from vocaleval._util.files import write_atomically
from vocaleval.evaluation.core.layers import Features, Site

_log = logging.getLogger("vocaleval")

#: Values are stored as float16. Each vector is scaled to fill that range, so that none overflows.
BYTES_PER_VALUE = 2
_PEAK = 2.0**15
_SHARD_BYTES, _SHARD_SECONDS = 128 << 20, 30
_DAMAGE = (zipfile.BadZipFile, ValueError, KeyError, EOFError)


class StoredClip(NamedTuple):
    """Where a clip's features are, the hash of its audio, and whether the model cut it."""

    shard: Path
    row: int
    audio_hash: str
    is_cut: bool


class FeatureStore:
    """The features of one set of clips, by key. The caller holds the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self.entries: dict[str, StoredClip] = {}
        self.sites: list[Site] = []
        shards = sorted(folder.glob("[0-9]" * 6 + "*.npz"))
        self.next_number = int(shards[-1].name[:6]) + 1 if shards else 0
        self.take(shards)

    def take(self, shards: Iterable[Path]) -> None:
        """Index some shards. A later entry replaces an earlier one with the same key."""
        for shard in shards:
            try:
                self._index(shard)
            except _DAMAGE:
                _log.warning("%s is damaged, so its clips are read again.", shard)
                shard.unlink()

    def matrix(self, site: Site, keys: Sequence[str]) -> NDArray[np.float32]:
        """Return one site's features, with a row for each key."""
        places: dict[Path, list[int]] = {}
        for at, key in enumerate(keys):
            places.setdefault(self.entries[key].shard, []).append(at)
        matrix = np.empty((0, 0), np.float32)
        for shard, positions in places.items():
            rows = [self.entries[keys[at]].row for at in positions]
            try:
                with np.load(shard) as arrays:
                    values = arrays[f"values.{site.key}"][rows] * arrays[f"scales.{site.key}"][rows]
            except _DAMAGE as error:
                raise InputError(
                    f"{shard} is damaged ({describe(error)}). Delete it, and rerun to read its "
                    "clips again."
                ) from None
            if not matrix.size:
                matrix = np.empty((len(keys), values.shape[1]), np.float32)
            matrix[positions] = values
        return matrix

    def _index(self, shard: Path) -> None:
        with np.load(shard) as arrays:
            columns = [arrays[name].tolist() for name in ("keys", "audio_hashes", "is_cut")]
            names = [n.removeprefix("values.") for n in arrays.files if n.startswith("values.")]
        self.sites = sorted(map(Site.of, names), key=lambda site: site.order)
        for row, (key, audio_hash, is_cut) in enumerate(zip(*columns, strict=True)):
            self.entries[key] = StoredClip(shard, row, audio_hash, is_cut)


class ShardWriter:
    """Stores the features that one process reads, in shards numbered from ``first``.

    Attributes:
        shards: The files that it has written.
    """

    def __init__(self, folder: Path, first: int) -> None:
        self._folder, self._first = folder, first
        self._mark = uuid.uuid4().hex[:8]  # Other ranks use the same numbers.
        self._pending: list[tuple[str, str, bool, Features]] = []
        self._written = time.monotonic()
        self.shards: list[Path] = []

    def add(self, key: str, audio_hash: str, is_cut: bool, features: Features) -> None:
        """Take a clip's features. They reach the disk within half a minute."""
        self._pending.append((key, audio_hash, is_cut, features))
        size = len(self._pending) * size_of(features)
        if size > _SHARD_BYTES or time.monotonic() - self._written > _SHARD_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Write the clips that are still in memory as one shard."""
        pending, self._pending, self._written = self._pending, [], time.monotonic()
        if not pending:
            return
        keys, hashes, cuts, rows = zip(*pending, strict=True)
        arrays: dict[str, Any] = {"keys": keys, "audio_hashes": hashes, "is_cut": cuts}
        for site in rows[0]:
            values = np.stack([row[site] for row in rows])
            scales = np.maximum(np.abs(values).max(axis=1, keepdims=True), 1e-20) / _PEAK
            arrays[f"values.{site.key}"] = (values / scales).astype(np.float16)
            arrays[f"scales.{site.key}"] = scales
        np.savez(content := io.BytesIO(), **arrays)
        shard = self._folder / f"{self._first + len(self.shards):06d}-{self._mark}.npz"
        try:
            write_atomically(shard, content.getvalue())
        except OSError as error:
            raise RunError(
                f"Cannot write {shard}: {error.strerror}. Make room and rerun to resume."
            ) from None
        self.shards.append(shard)


def size_of(features: Features) -> int:
    """Return the bytes that one clip takes on disk."""
    return BYTES_PER_VALUE * sum(vector.size for vector in features.values())
