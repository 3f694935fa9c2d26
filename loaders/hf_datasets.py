"""Items as ``datasets`` objects.

Tables are built in Arrow directly, because ``datasets`` needs torchcodec to encode an audio
column row by row, even one that it will never decode.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import datasets
import pyarrow as pa
from datasets.iterable_dataset import ArrowExamplesIterable

from vocaleval.loaders.inventory import download
from vocaleval.loaders.prefetch import prefetch
from vocaleval.loaders.release import Item
from vocaleval.loaders.sources import Source

# Ranks and DataLoader workers divide the shards among them, and so fetch only their own audio.
# 120 divides evenly by 1 to 6 and by 8.
_MOST_SHARDS = 120
_LEAST_SHARD_ROWS = 32


def as_dataset(source: Source, items: Sequence[Item], credit: str) -> Any:
    """Return a ``Dataset``, with all its audio fetched."""
    info = _info(items, credit)
    rows = [_row(item, path) for item, path in zip(items, download(source, items), strict=True)]
    table = pa.Table.from_pylist(rows, schema=info.features.arrow_schema)
    return datasets.Dataset(table, info=info, split=datasets.Split.TEST)


def as_stream(source: Source, items: Sequence[Item], credit: str) -> Any:
    """Return an ``IterableDataset`` that fetches audio a little ahead of its reader."""
    info = _info(items, credit)
    count = max(1, min(_MOST_SHARDS, len(items) // _LEAST_SHARD_ROWS))
    shards = [items[i * len(items) // count : (i + 1) * len(items) // count] for i in range(count)]
    tables = partial(_tables, source, info.features.arrow_schema)
    return datasets.IterableDataset(
        ArrowExamplesIterable(tables, {"shards": [_Shard(shard) for shard in shards]}),
        info=info,
        split=datasets.Split.TEST,
    )


class _Shard:
    """Read-only items, which ``datasets`` need not copy each time that it copies a stream."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items

    def __deepcopy__(self, memo: object) -> "_Shard":
        return self


def _tables(source: Source, schema: Any, shards: list[_Shard]) -> Iterator[tuple[str, Any]]:
    items = (item for shard in shards for item in shard.items)
    for row in prefetch(lambda item: _row(item, str(source.fetch(item.files[0]))), items):
        yield row["id"], pa.Table.from_pylist([row], schema=schema)


def _row(item: Item, path: str) -> dict[str, Any]:
    return {"id": item.id, "audio": {"bytes": None, "path": path}, **item.columns}


def _info(items: Sequence[Item], credit: str) -> Any:
    features = {"id": datasets.Value("string"), "audio": datasets.Audio(decode=False)}
    for name in items[0].columns:
        values = (item.columns.get(name) for item in items)
        is_text = isinstance(next((v for v in values if v is not None), None), str)
        features[name] = datasets.Value("string" if is_text else "float64")
    return datasets.DatasetInfo(description=credit, features=datasets.Features(features))
