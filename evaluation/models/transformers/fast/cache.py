"""A batch's keys and values, written in place. The library's cache is copied at every token."""

from typing import Any

import torch

from vocaleval.evaluation.models.transformers.devices import to_device

_SPARE_COLUMNS = 8


class BatchCache:
    """Holds a tensor of shape (2, rows, heads, columns, width) for each layer.

    A token's column is its position, so each row is filled from the left with no gaps.
    """

    def __init__(self, rows: int, columns: int) -> None:
        self._rows, self._columns = rows, columns + _SPARE_COLUMNS
        self.stores: dict[int, Any] = {}

    def store(self, layer: int, like: Any, columns: int) -> Any:
        """Return a layer's tensor, with room for so many columns of keys such as ``like``."""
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

    def fill(self, rows: list[int], stores: dict[int, Any]) -> None:
        """Start these rows with the columns of another cache's only row."""
        index = torch.tensor(rows)
        for layer, given in stores.items():
            index = to_device(index, given.device)
            store = self.store(layer, given[0], given.shape[3])
            store[:, index, :, : given.shape[3]] = given

    def move(self, sources: list[int], targets: list[int], left: int) -> None:
        """Copy rows over others, and forget all but the first ``left``."""
        self._rows = left
        origin, destination = torch.tensor(sources), torch.tensor(targets)
        for store in self.stores.values() if sources else ():
            origin, destination = (to_device(rows, store.device) for rows in (origin, destination))
            store[:, destination] = store[:, origin]
