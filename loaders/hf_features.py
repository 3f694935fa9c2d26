"""The Arrow types of items' columns."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import datasets
import pyarrow as pa

from vocaleval.loaders.dataset import Item


def with_features(items: Sequence[Item], clips: int, audio: Any) -> tuple[list[Item], Any]:
    """Return the items with columns that Arrow can hold, and the ``Features`` of their rows."""
    items, types = typed(items)
    column = audio if clips == 1 else datasets.Sequence(audio)
    own = {"id": datasets.Value("string"), "audio": column}
    return items, datasets.Features({**own, **datasets.Features.from_arrow_schema(types)})


def typed(items: Sequence[Item]) -> tuple[list[Item], Any]:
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
