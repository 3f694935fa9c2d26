"""The audio column of our sets and streams, which needs no torchcodec."""

from importlib import import_module
from typing import Any

import datasets
import pyarrow as pa

from vocaleval.loaders.hf_cells import stored_cell, value_of


class Audio(datasets.Audio):  # type: ignore[misc]
    """Stores audio as ``datasets.Audio`` does, and is saved as one, but encodes it itself."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        _let_torch_collate_none()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Prepare a spawned ``DataLoader`` worker too, which unpickles its rows."""
        self.__dict__.update(state)
        _let_torch_collate_none()

    def __eq__(self, other: object) -> bool:
        """Match any ``Audio``, since ``datasets`` mixes only columns whose features are equal."""
        return isinstance(other, datasets.Audio)

    def encode_example(self, value: Any) -> dict[str, Any]:
        """Encode one row's audio."""
        return stored_cell(value)

    def cast_storage(self, storage: Any) -> Any:
        """Encode a column, in which ``map`` may have put samples."""
        if pa.types.is_struct(storage.type) and storage.type.get_field_index("array") >= 0:
            cells = [stored_cell(value_of(cell)) if cell.is_valid else None for cell in storage]
            return pa.array(cells, self.pa_type)
        return super().cast_storage(storage)


def _let_torch_collate_none() -> None:
    """Have PyTorch's default collation pass None on, through the table that it documents for that.

    An undecoded row must keep None as its ``bytes`` or ``path``, since that is how ``datasets``
    chooses between them.
    """
    if datasets.config.TORCH_AVAILABLE:
        table = import_module("torch.utils.data._utils.collate").default_collate_fn_map
        table.setdefault(type(None), lambda batch, *, collate_fn_map: list(batch))


def undecoded(rows: Any) -> Any:
    """Return a set or a stream with plain values, and its audio left for us to decode.

    A set with a transform is returned as it is, since the transform may change its audio.
    """
    if has_transform(rows):
        return rows
    for name, feature in (rows.features or {}).items():
        if isinstance(feature, datasets.Audio):
            own = Audio(sampling_rate=feature.sampling_rate, decode=False)
            rows = rows.cast_column(name, own)
    return rows.with_format(None)


def has_transform(rows: Any) -> bool:
    """Tell whether ``with_transform`` changes a set's rows as they are read."""
    return isinstance(rows, datasets.Dataset) and rows.format["type"] == "custom"
