"""Ordering items so that every prefix is a balanced sample. ``--limit`` takes a prefix."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from vocaleval.loaders.release import Item

Cell = tuple[str, ...]

_ATTEMPTS = 100


def balanced_order(items: Sequence[Item], fields: Sequence[str], cluster: str) -> Iterator[Item]:
    """Yield every item once, spread evenly over the fields and the clusters.

    A cell is one combination of the fields' values. Cells take turns, and each gives an item
    of the cluster (the speaker, say) that has been heard least. The order depends on the
    items alone: not on their order in the file, nor on a random generator.
    """
    cells: dict[Cell, dict[int, list[Item]]] = {}
    names = sorted({str(item.columns.get(cluster, item.id)) for item in items}, key=_scramble)
    number = {name: index for index, name in enumerate(names)}
    for item in sorted(items, key=lambda item: _scramble(item.id)):
        cell = tuple(f"{field}={item.columns.get(field)}" for field in fields)
        owner = number[str(item.columns.get(cluster, item.id))]
        cells.setdefault(cell, {}).setdefault(owner, []).append(item)

    turns = _cell_order(sorted(cells))
    heard = np.zeros(len(names), dtype=np.int64)
    # Ties go to the cluster heard least under the cell's own values, so that no speaker is
    # always given one label or one category.
    heard_as = {value: np.zeros_like(heard) for cell in turns for value in cell}
    owners = {cell: np.array(sorted(cells[cell])) for cell in turns}
    while turns:
        for cell in turns:
            left = owners[cell]
            cost = sum((heard_as[value] for value in cell), heard * len(items) * len(fields))
            owner = int(left[cost[left].argmin()])
            for counts in (heard, *(heard_as[value] for value in cell)):
                counts[owner] += 1
            yield cells[cell][owner].pop()
            if not cells[cell][owner]:
                owners[cell] = left[left != owner]
        turns = [cell for cell in turns if len(owners[cell])]


def _cell_order(cells: list[Cell]) -> list[Cell]:
    """Order cells so that each field's values stay within one of each other's count.

    A greedy pass can paint itself into a corner, so it is tried from several fixed shuffles.
    Cells that do not form a full grid may have no such order, and get the nearest found.
    """
    tried = []
    for attempt in range(_ATTEMPTS):
        tried.append(_greedy(sorted(cells, key=lambda cell: _scramble(f"{attempt}{cell}"))))
        if tried[-1][0] == 0:
            break
    return min(tried)[1]


def _greedy(cells: list[Cell]) -> tuple[int, list[Cell]]:
    """Keep taking the cell whose values, and then pairs of values, have been used least.

    Returns:
        How often a value had to run ahead of the others, and the order.
    """
    if len(cells) < 2:
        return 0, cells
    width = len(cells[0])
    groups = [[*combinations(cell, 1), *combinations(cell, 2)] for cell in cells]
    slots: dict[Cell, int] = {}
    table = np.array([[slots.setdefault(group, len(slots)) for group in row] for row in groups])
    # Pairs with the first field come next in weight: each category sees both labels at once.
    weights = np.ones(table.shape[1], dtype=np.int64)
    weights[:width], weights[width : 2 * width - 1] = 10**6, 10
    weights[width : width + 1] = 10**3

    counts = np.zeros(len(slots), dtype=np.int64)
    free = np.arange(len(cells))
    faults, order = 0, []
    while len(free):
        best = free[(counts[table[free]] @ weights).argmin()]
        values = counts[table[:, :width]]
        faults += int((values[best] - values.min(axis=0)).sum())
        counts[table[best]] += 1
        free = free[free != best]
        order.append(cells[best])
    return faults, order


def _scramble(name: str) -> tuple[bytes, str]:
    return hashlib.md5(name.encode("utf-8", "replace"), usedforsecurity=False).digest(), name
