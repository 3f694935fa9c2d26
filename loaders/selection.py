"""Ordering items so that every prefix is a fair sample. ``--limit`` takes a prefix."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest

import numpy as np

from vocaleval.loaders.dataset import Item

Cell = tuple[str, ...]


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

    turns = _cell_order(list(cells))
    if len(names) == len(items):  # No cluster is heard twice, so there is nothing to weigh.
        queues = ([own[owner][0] for owner in sorted(own)] for own in map(cells.get, turns) if own)
        yield from filter(None, chain.from_iterable(zip_longest(*queues)))
        return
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


def has_equal_cells(items: Sequence[Item], fields: Sequence[str]) -> bool:
    """Tell whether each combination of the fields' values that occurs has as many items."""
    cells = Counter(tuple(str(item.columns.get(field)) for field in fields) for item in items)
    return len(set(cells.values())) <= 1


def proportional_order(strata: Sequence[tuple[Cell, Item]], within: str = "") -> list[Item]:
    """Order items so that any prefix has each stratum in about its share of the whole.

    Each item comes with its strata, the most important first. This is systematic sampling: a
    stratum's items are spaced evenly, from a start that its name decides.
    """
    if len(strata) == 1 or not strata[0][0]:
        return sorted((item for _, item in strata), key=lambda item: _scramble(item.id))
    parts: dict[str, list[tuple[Cell, Item]]] = {}
    for cell, item in strata:
        parts.setdefault(f"{within}/{cell[0]}", []).append((cell[1:], item))
    placed = []
    for name, part in parts.items():
        start = int.from_bytes(_scramble(name)[0][:6], "big") / 2**48
        order = proportional_order(part, name)
        placed += [((at + start) / len(order), item) for at, item in enumerate(order)]
    return [item for _, item in sorted(placed, key=lambda entry: entry[0])]


def derangement(names: Iterable[str], seed: int = 0) -> dict[str, str]:
    """Give each name another one, using each once. A single name can be given none."""
    order = sorted(names, key=lambda name: _scramble(f"{seed}:{name}"))
    return dict(zip(order, order[1:] + order[:1], strict=True)) if len(order) > 1 else {}


def _cell_order(cells: list[Cell]) -> list[Cell]:
    """Order the grid of cells so that, in any prefix, a field's counts differ by at most one."""
    order: list[Cell] = [()]
    for values in zip(*cells, strict=True):
        order = _cross(order, sorted(set(values)))
    present = set(cells)
    return [cell for cell in order if cell in present]


def _cross(cells: list[Cell], values: list[str]) -> list[Cell]:
    """Pair every cell with every value, while both lists cycle.

    When their lengths share a factor, the cycles would meet in the same pairs again. So
    they advance in groups of that size, and each group of values is rotated one step further
    on every pass. Its first rotation is free, and is chosen to even out the pairings so far,
    those with the first field above all: each category sees both labels at once.
    """
    size = math.gcd(len(cells), len(values))
    met: Counter[tuple[str, str]] = Counter()

    def group(start: int, turn: int) -> list[Cell]:
        return [
            (*cells[(start + i) % len(cells)], values[start % len(values) + (i + turn) % size])
            for i in range(size)
        ]

    def repeats(pairs: list[Cell]) -> tuple[int, int]:
        counts = [[met[old, cell[-1]] for old in cell[:-1]] for cell in pairs]
        return sum(sum(row[:1]) for row in counts), sum(map(sum, counts))

    turns = {}
    for start in range(0, math.lcm(len(cells), len(values)), size):
        turns[start] = min((repeats(group(start, turn)), turn) for turn in range(size))[1]
        met.update((old, cell[-1]) for cell in group(start, turns[start]) for old in cell[:-1])
    return [
        cell
        for step in range(size)
        for start, turn in turns.items()
        for cell in group(start, turn + step)
    ]


def _scramble(name: str) -> tuple[bytes, str]:
    return hashlib.md5(name.encode("utf-8", "replace"), usedforsecurity=False).digest(), name
