"""Reading one of our Parquet exports as if it were the release that it was made from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, describe
from vocaleval._util.files import check_format, read_json
from vocaleval.loaders.dataset import AbsentSetError, AudioFile, Dataset, Item, MissingAudio
from vocaleval.loaders.sources import Data, Source, inside_release, open_source

FORMAT_VERSION = 1
MANIFEST, STAGING = "vocaleval.json", ".partial"
#: How the names of recordings start that their benchmark does not redistribute.
WITHHELD = "not-redistributed/"


@dataclass(frozen=True, eq=False)
class ExportSource(Source):
    """Its audio is in shards. ``places`` gives each name's shard, row and place in that row."""

    places: Mapping[str, tuple[str, int, int]] = field(default_factory=dict, repr=False)

    def holder(self, name: str) -> str:
        """Return the shard that a recording is in."""
        return self.places[name][0] if name in self.places else name

    def read(self, name: str) -> bytes:
        """Return a recording's bytes. From the Hub, its whole shard is fetched, once."""
        if name not in self.places:
            return super().read(name)
        import pyarrow as pa
        import pyarrow.parquet as pq

        shard, row, position = self.places[name]
        path = self.fetch(shard)
        try:
            metadata, starts = _layout(path, path.stat().st_mtime_ns)
            group = sum(start <= row for start in starts) - 1
            with pq.ParquetFile(path, metadata=metadata) as file:
                table = file.read_row_group(group, ["audio"], use_threads=False)
            audio = table["audio"][row - starts[group]].as_py()
        except (OSError, IndexError, pa.ArrowException) as error:
            remedy = "Export it again."
            if self.revision:
                remedy = "Run `vocaleval data check --repair` with the same --data."
            raise InputError(f"{path} cannot be read ({describe(error)}). {remedy}") from None
        return bytes((audio[position] if isinstance(audio, list) else audio)["bytes"])


def find_export(data: Data) -> tuple[Source, dict[str, Any]] | None:
    """Return an export's place and its manifest, or None if this is not one."""
    if data is None:
        return None
    try:
        source, _ = open_source(data, Source(""), MANIFEST)
    except InputError:
        if Path(data, STAGING).expanduser().is_dir():
            raise InputError(
                f"{data} is an unfinished export. Repeat `vocaleval data export` to finish it."
            ) from None
        return None
    manifest = read_json(path := source.fetch(MANIFEST))
    check_format(manifest, FORMAT_VERSION, path)
    if absent := {"task", "fingerprint", "difference", "inventory", "shards"} - manifest.keys():
        raise InputError(f"{path} has no {min(absent)!r}. Export the data again.")
    return source, manifest


def open_or_export(open_release: Callable[[Data], Dataset], data: Data, task: str) -> Dataset:
    """Read data in a benchmark's own layout, or else as one of our exports of the task."""
    try:
        return open_release(data)
    except InputError:
        if (export := _open_export(data, task)) is None:
            raise
    return export


def _open_export(data: Data, task: str) -> Dataset | None:
    """Read an export's items, or return None if this is not one. No audio is touched."""
    if not (found := find_export(data)):
        return None
    source, manifest = found
    if manifest["task"] != task:
        raise AbsentSetError(f"{source} is an export of {manifest['task']}. Export {task} too.")
    items = []
    places: dict[str, tuple[str, int, int]] = {}
    where = f"{source}/{MANIFEST}"
    try:
        for shard, rows in manifest["shards"].items():
            shard = inside_release(shard, where)
            for row, entry in enumerate(rows):
                audio = tuple(AudioFile(name, None, most) for name, most in entry["audio"])
                missing = tuple(MissingAudio(*part) for part in entry["missing"])
                items.append(Item(entry["id"], audio, entry["columns"], missing, entry["seconds"]))
                places |= {clip.name: (shard, row, at) for at, clip in enumerate(audio)}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{where} is damaged ({describe(error)}). Export the data again."
        ) from None
    by_id = {item.id: item for item in items}
    return Dataset(
        ExportSource(source.location, source.revision, places),
        [by_id[name] for name in manifest.get("order") or by_id],
        manifest["fingerprint"],
        manifest["difference"],
        tuple(manifest["inventory"]),
    )


@lru_cache(maxsize=256)
def _layout(path: Path, modified: int) -> tuple[Any, list[int]]:
    """Return a shard's metadata, and the first row of each of its groups."""
    import pyarrow.parquet as pq

    metadata, starts = pq.read_metadata(path), [0]
    for group in range(metadata.num_row_groups - 1):
        starts.append(starts[-1] + metadata.row_group(group).num_rows)
    return metadata, starts
