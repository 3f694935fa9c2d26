"""Items as ``datasets`` objects.

Tables are built in Arrow directly, because ``datasets`` needs torchcodec to encode an audio
column row by row, even one that it will never decode.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import datasets
import pyarrow as pa
from datasets.iterable_dataset import ArrowExamplesIterable

from vocaleval.loaders.audio import decode_clip
from vocaleval.loaders.dataset import AudioFile, Item
from vocaleval.loaders.inventory import download
from vocaleval.loaders.prefetch import prefetch
from vocaleval.loaders.sources import Source

# Ranks and DataLoader workers divide the shards among them, and so fetch only their own audio.
# 120 divides evenly by 1 to 6 and by 8.
_MAX_SHARDS = 120
_MIN_SHARD_ROWS = 32
# Few enough that reading only the first row does not list a Hub repository.
_ROWS_AHEAD = 16


def build(
    source: Source, items: Sequence[Item], clips: int, description: str, streaming: bool
) -> Any:
    """Return a ``Dataset`` with its audio fetched, or a stream that fetches a little ahead.

    ``audio`` is one value, or a list where an item has several ``clips``. It is None for an
    item whose audio is missing.
    """
    items, features = with_features(items, clips)
    info = datasets.DatasetInfo(description=description, features=features)
    rows = _Rows(source, clips)
    if not streaming:
        download(source, items)
        table = pa.Table.from_pylist(list(map(rows.read, items)), schema=features.arrow_schema)
        return datasets.Dataset(table, info=info, split=datasets.Split.TEST)

    count = max(1, min(_MAX_SHARDS, len(items) // _MIN_SHARD_ROWS))
    shards = [items[i * len(items) // count : (i + 1) * len(items) // count] for i in range(count)]
    tables = partial(rows.tables, features.arrow_schema)
    return datasets.IterableDataset(
        ArrowExamplesIterable(tables, {"shards": [_Shard(shard) for shard in shards]}),
        info=info,
        split=datasets.Split.TEST,
    )


def with_features(items: Sequence[Item], clips: int) -> tuple[list[Item], Any]:
    """Return the items with columns that Arrow can hold, and the ``Features`` of their rows."""
    items, types = _typed(items)
    audio = datasets.Audio(decode=False)
    own = {
        "id": datasets.Value("string"),
        "audio": audio if clips == 1 else datasets.Sequence(audio),
    }
    return items, datasets.Features({**own, **datasets.Features.from_arrow_schema(types)})


class _Shard:
    """Read-only items, which ``datasets`` need not copy each time that it copies a stream."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items

    def __deepcopy__(self, memo: object) -> "_Shard":
        return self


@dataclass(frozen=True)
class _Rows:
    source: Source
    clips: int

    def read(self, item: Item) -> dict[str, Any]:
        audio = [self._audio(clip) for clip in item.audio] or None
        return {
            "id": item.id,
            "audio": audio[0] if audio and self.clips == 1 else audio,
        } | item.columns

    def tables(self, schema: Any, shards: list[_Shard]) -> Iterator[tuple[str, Any]]:
        items = (item for shard in shards for item in shard.items)
        for row in prefetch(self.read, items, _ROWS_AHEAD):
            yield row["id"], pa.Table.from_pylist([row], schema=schema)

    def _audio(self, clip: AudioFile) -> dict[str, Any]:
        source, name = self.source, clip.name
        if clip.span:
            return {"bytes": clip.crop(decode_clip(source.read(name), name)).wav(), "path": None}
        if source.holder(name) != name:
            return {"bytes": source.read(name), "path": None}
        return {"bytes": None, "path": str(source.fetch(name))}


def _typed(items: Sequence[Item]) -> tuple[list[Item], Any]:
    """Give each column one Arrow type. One whose values have no common type becomes JSON text."""
    fields, mixed = [], set()
    for name in dict.fromkeys(name for item in items for name in item.columns):
        try:
            kind = pa.array([item.columns.get(name) for item in items]).type
        except (pa.ArrowException, OverflowError, UnicodeError):
            kind = pa.string()
            mixed.add(name)
        fields.append((name, pa.string() if kind == pa.null() else kind))
    if mixed:
        as_text = [{name: json.dumps(item.columns.get(name)) for name in mixed} for item in items]
        items = [replace(i, columns=i.columns | t) for i, t in zip(items, as_text, strict=True)]
    return list(items), pa.schema(fields)
