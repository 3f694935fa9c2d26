"""The mean listener's metric, whose uncertainty comes from both the listeners and the clusters.

Each listener is scored on the items that they answered, and the scores are averaged. Where the
items fall into strata, such as VocalGrad's categories, listeners are averaged within each stratum,
and the strata are then weighted by their numbers of items.

A mean over classes, such as macro-F1, is biased for a listener who met only some of the classes.
If there is one, that metric is of all the listeners' counts together, each listener weighing alike.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vocaleval.metrics.uncertainty.clustered import (
    ClusteredStatistics,
    Floats,
    ItemStatistics,
    ratios,
    score_of,
)

_FEWEST_TO_CORRELATE = 3
_STEP = 1e-6


class Cell(NamedTuple):
    """One listener's statistics in one stratum, and the position of each row among all the rows."""

    stratum: Hashable
    listener: str
    positions: Sequence[int]
    items: ItemStatistics


def cell_weights(strata: Sequence[Hashable], items: Sequence[Collection[Hashable]]) -> list[float]:
    """Return each cell's part in the mean listener, given its stratum and its items.

    Examples:
        >>> cell_weights(["volume", "volume", "echo"], [[1, 2, 3], [1], [4]])
        [0.375, 0.375, 0.25]
    """
    covered = defaultdict[Hashable, set[Hashable]](set)
    for stratum, own in zip(strata, items, strict=True):
        covered[stratum].update(own)
    total, cells = sum(map(len, covered.values())), Counter(strata)
    return [len(covered[stratum]) / total / cells[stratum] for stratum in strata]


@dataclass(frozen=True, eq=False)
class ListenerStatistics(ClusteredStatistics):
    """One metric of some listeners. ``source`` has a row for each item, and gives only its shape.

    The variance is that of a two-way jackknife: the clusters' own, and as much of the listeners'
    as the sampling of their answers does not explain.
    """

    answers: Sequence[Cell] = ()

    @cached_property
    def cells(self) -> list[Cell]:
        """The cells whose values are averaged."""
        if self.items.bounds[0] < 0:
            return [cell for cell in self.answers if _correlates(cell.items)]
        if self.items.recompute or self.answers[0].items.rows.shape[1] == 1:
            return list(self.answers)
        return _over_classes(self.answers)

    @cached_property
    def listeners(self) -> list[str]:
        """Their listeners."""
        return sorted({cell.listener for cell in self.cells})

    @cached_property
    def value(self) -> float:
        """The mean listener's metric, or NaN if it is defined for nobody."""
        pairs = zip(self._weights, self.cells, strict=True)
        mean = math.fsum(weight * cell.items.value for weight, cell in pairs)
        return round(mean, 14) if self.cells else math.nan

    @property
    def trials(self) -> float:
        """The number of items. Further answers about an item are not independent trials."""
        return len(self.rows)

    @cached_property
    def count(self) -> int:
        """The number of clusters."""
        return ClusteredStatistics(self.source, self.members, self.unit).count if self.cells else 0

    @property
    def freedom(self) -> int:
        """The fewer of the two counts decides. A single listener stands for nobody else."""
        others = len(self.listeners) - 1
        return min(super().freedom, others) if others else super().freedom

    @property
    def design(self) -> str:
        """How the variance is estimated."""
        count = len(self.listeners)
        return f"a two-way jackknife for {count:,} listeners" if count > 1 else "one listener alone"

    def part(self, positions: Sequence[int]) -> "ListenerStatistics":
        """Return the answers about some of the rows."""
        new, cells = {old: at for at, old in enumerate(positions)}, []
        for cell in self.answers:
            if kept := [at for at, old in enumerate(cell.positions) if old in new]:
                own = [new[cell.positions[at]] for at in kept]
                cells.append(cell._replace(positions=own, items=cell.items.take(kept)))
        plain = super().part(positions)
        return replace(self, source=plain.source, members=plain.members, answers=cells)

    def influences(self) -> Floats:
        """Return how far each cluster pulls the metric."""
        return np.asarray(self._pulls.sum(axis=1))

    @cached_property
    def listener_variance(self) -> float:
        """The variance that comes from having these listeners, and not others."""
        strata = defaultdict[Hashable, list[tuple[float, Cell]]](list)
        for weight, cell in zip(self._weights, self.cells, strict=True):
            strata[cell.stratum].append((weight, cell))
        pulls: defaultdict[str, float] = defaultdict(float)
        for own in strata.values():
            mean = sum(cell.items.value for _, cell in own) / len(own)
            scale = math.sqrt(len(own) / max(len(own) - 1, 1))
            for weight, cell in own:
                pulls[cell.listener] += scale * weight * (cell.items.value - mean)
        within = float((self._pulls**2).sum()) * (1 - 1 / len(self._pulls))
        return max(0.0, sum(pull**2 for pull in pulls.values()) - within)

    @cached_property
    def _weights(self) -> list[float]:
        return cell_weights([c.stratum for c in self.cells], [c.positions for c in self.cells])

    @cached_property
    def _pulls(self) -> Floats:
        """By cluster and listener, the influences, on the scale of a jackknife of all clusters."""
        clusters = int(self.owners.max()) + 1
        pulls = np.zeros((clusters, len(self.listeners)))
        columns = {listener: at for at, listener in enumerate(self.listeners)}
        for weight, cell in zip(self._weights, self.cells, strict=True):
            owners = self.owners[list(cell.positions)]
            if len(own := np.unique(owners)) > 1:
                # The padding keeps the clusters' names in the order of their numbers.
                alone = ClusteredStatistics(cell.items, [(f"{n:09}",) for n in owners], self.unit)
                scale = math.sqrt((1 - 1 / len(own)) / (1 - 1 / clusters))
                pulls[own, columns[cell.listener]] += scale * weight * alone.influences()
        return pulls


def _correlates(items: ItemStatistics) -> bool:
    """Tell whether there are enough ratings, or systems, and labels that differ."""
    points = len(items.rows) if items.systems is None else len(set(items.systems))
    return points >= _FEWEST_TO_CORRELATE and bool(np.ptp(items.rows[:, 2]))


def _over_classes(cells: Sequence[Cell]) -> list[Cell]:
    """Return the cells of a mean over classes. If they are pooled, a row is its linear effect."""
    met = np.array(
        [(c.rows[..., 1] > 0 if c.labelled is None else c.labelled).any(axis=0) for *_, c in cells]
    )
    kept = met.any(axis=0) | (cells[0].items.labelled is None) | (not met.any())
    rows = [cell.items.rows[:, kept] for cell in cells]
    if not met[:, kept].all():
        weights = cell_weights([c.stratum for c in cells], [c.positions for c in cells])
        totals = np.average([own.mean(axis=0) for own in rows], axis=0, weights=weights)
        value = score_of(totals)
        effects = [(score_of(totals + _STEP * own) - value) / _STEP for own in rows]
        centre = np.average([own.mean() for own in effects], weights=weights)
        rows = [ratios(value + own - centre, 1) for own in effects]
    return [c._replace(items=ItemStatistics(own)) for c, own in zip(cells, rows, strict=True)]
