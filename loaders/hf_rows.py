"""Reading the columns of a user's ``Dataset`` that are not audio."""

import re
from collections.abc import Collection
from typing import Any

import datasets

from vocaleval.loaders.json_values import plain

# The Arrow types of audio and of a model's inputs, which would fill the memory.
_BULKY = re.compile(r"binary|extension|list<\w+: (?:float|double|halffloat|u?int)")


def columns_of(dataset: Any, needed: Collection[str] = ()) -> list[dict[str, Any]]:
    """Return each row without its audio and its arrays of numbers, unless those are needed."""
    arrow = dataset.with_format("arrow")
    columns = {
        field.name: column_values(arrow.select_columns(field.name)[:].column(0), feature)
        for field, feature in ((f, dataset.features[f.name]) for f in dataset.data.schema)
        if field.name in needed or not _BULKY.search(str(field.type))
    }
    return [{name: cells[at] for name, cells in columns.items()} for at in range(len(dataset))]


def column_values(column: Any, feature: Any) -> list[Any]:
    """Return a column as JSON values, with a ``ClassLabel``'s names in place of its indices."""
    values = column.to_pylist()
    if isinstance(feature, datasets.ClassLabel):
        names = dict(enumerate(feature.names))  # An unlabelled row has the index -1.
        return [names.get(index) for index in values]
    return list(map(plain, values))
