"""A batch's keys and values, written in place. The library's cache is copied at every token."""

from typing import Any

import torch
import transformers

_SPARE_COLUMNS = 8


class BatchCache(transformers.Cache):  # type: ignore[misc]
    """Holds a tensor of shape (2, rows, heads, columns, width) for each layer.

    Attributes:
        rows: The rows that the next forward pass is about.
        column: Where its first token goes.
    """

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__(layers=[])
        self._rows, self._columns = rows, columns + _SPARE_COLUMNS
        self.stores: dict[int, Any] = {}
        self.rows, self.column = slice(0, rows), 0

    def update(self, keys: Any, values: Any, layer: int, *args: Any, **kwargs: Any) -> Any:
        """Add new tokens, and return the rows' keys and values up to them."""
        end = self.column + keys.shape[2]
        store = self._store(layer, keys, end)[:, self.rows, :, :end]
        store[0, :, :, self.column :] = keys
        store[1, :, :, self.column :] = values
        return store[0], store[1]

    def get_seq_length(self, layer_idx: int = 0) -> int:
        """Return how many columns come before the next token."""
        return self.column

    def fill(self, rows: list[int], stores: dict[int, Any]) -> None:
        """Start these rows with the columns of another cache's only row."""
        index = torch.tensor(rows)
        for layer, given in stores.items():
            index = index.to(given.device)
            store = self._store(layer, given[0], given.shape[3])
            store[:, index, :, : given.shape[3]] = given

    def move(self, sources: list[int], targets: list[int], left: int) -> None:
        """Copy rows over others, and forget all but the first ``left``."""
        self._rows = left
        origin, destination = torch.tensor(sources), torch.tensor(targets)
        for store in self.stores.values() if sources else ():
            origin, destination = origin.to(store.device), destination.to(store.device)
            store[:, destination] = store[:, origin]

    def _store(self, layer: int, like: Any, columns: int) -> Any:
        old = self.stores.get(layer)
        if old is not None and old.shape[3] >= columns:
            return old
        if columns > self._columns:
            self._columns = columns + max(32, columns // 4)
        # Zeros, because a mask does not hide a NaN.
        new = like.new_zeros(2, self._rows, like.shape[1], self._columns, like.shape[3])
        if old is not None:
            new[:, :, :, : old.shape[3]] = old[:, : self._rows]
        self.stores[layer] = new
        return new
