"""A metric as per-item statistics, and the clusters that its items fall into."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_MAX_RECOMPUTED = 100  # More clusters are merged into this many, where each costs a whole scoring.


def ratios(numerators: ArrayLike, denominators: ArrayLike, *weights: ArrayLike) -> Floats:
    """Arrange statistics as (items, classes, 2), or with weights as (items, classes, 3).

    Without a second axis, there is one class.
    """
    parts = np.broadcast_arrays(*map(np.asarray, (numerators, denominators, *weights)))
    return np.stack(parts, axis=-1).reshape(len(parts[0]), -1, len(parts)).astype(np.float64)


def score_of(totals: Floats) -> Floats:
    """Return the mean over classes of numerator by denominator, where 0 by 0 is 0.

    Accuracy has one class, and macro-F1 has several. A third statistic weights the classes.
    """
    shares = _divided(totals[..., 0], totals[..., 1])
    if totals.shape[-1] == 2:
        return np.asarray(shares.mean(axis=-1))
    return _divided((shares * totals[..., 2]).sum(axis=-1), totals[..., 2].sum(axis=-1))


def _divided(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 1e-9))


@dataclass(frozen=True, eq=False)
class ItemStatistics:
    """What each item adds to one metric, before the items are put in clusters.

    Attributes:
        rows: What ``ratios`` gives, or what ``recompute`` takes.
        bounds: The least and the greatest value that the metric can have.
        labelled: For a mean over the classes that are labels, which classes each row has.
        recompute: For a metric that is no function of sums, its value on any rows.
        systems: For a metric of each system's means, each row's system. No cluster may split one.
    """

    rows: Floats
    bounds: tuple[float, float] = (0.0, 1.0)
    labelled: NDArray[np.bool_] | None = None
    recompute: Callable[[Floats], float] | None = None
    systems: NDArray[np.intp] | None = None

    @cached_property
    def value(self) -> float:
        """The metric."""
        if self.recompute:
            return self.recompute(self.rows)
        return float(score_of(self.rows.sum(axis=0)))

    def take(self, positions: Sequence[int]) -> "ItemStatistics":
        """Return some of the rows, with all the classes."""
        labelled = None if self.labelled is None else self.labelled[positions]
        systems = None if self.systems is None else self.systems[positions]
        return replace(self, rows=self.rows[positions], labelled=labelled, systems=systems)

    def part(self, positions: Sequence[int]) -> "ItemStatistics":
        """Return some of the rows, without the classes that none of them has as a label."""
        own = self.take(positions)
        if own.labelled is None:
            return own
        kept = np.asarray(own.labelled.any(axis=0))
        kept[0] |= not kept.any()  # With no label at all the metric is 0, as any class's is.
        return replace(own, rows=own.rows[:, kept], labelled=own.labelled[:, kept])


def over_labels(rows: Floats, gold: Floats) -> ItemStatistics:
    """Return the statistics of a mean over the classes that some row has as a label."""
    return ItemStatistics(rows, labelled=gold > 0).part(range(len(rows)))


@dataclass(frozen=True, eq=False)
class ClusteredStatistics:
    """One metric's statistics.

    Attributes:
        source: Each item's statistics. For a share, what ``ratios`` gives is enough.
        members: For each row, its cluster. A triplet has three, and so triplets overlap.
        unit: What the clusters are, in the plural.
    """

    source: ItemStatistics | Floats
    members: Sequence[tuple[str, ...]]
    unit: str

    @cached_property
    def items(self) -> ItemStatistics:
        """The statistics without their clusters."""
        source = self.source
        return source if isinstance(source, ItemStatistics) else ItemStatistics(source)

    @property
    def rows(self) -> Floats:
        """Each item's statistics."""
        return self.items.rows

    @cached_property
    def value(self) -> float:
        """The metric."""
        return self.items.value

    @property
    def span(self) -> float:
        """The greatest difference that there can be between two values of the metric."""
        return self.items.bounds[1] - self.items.bounds[0]

    @property
    def trials(self) -> float:
        """How many items the metric is a share of."""
        is_one_ratio = self.rows.shape[1] == 1 and not self.items.recompute
        return float(self.rows[:, 0, 1].sum() if is_one_ratio else len(self.rows))

    @cached_property
    def overlaps(self) -> bool:
        """Rows belong to several clusters, so that those cannot be drawn or swapped whole."""
        return any(len(names) > 1 for names in self.members)

    @cached_property
    def owners(self) -> NDArray[np.intp]:
        """Each row's block: its cluster, or where clusters overlap, the row itself."""
        if self.overlaps:
            return np.arange(len(self.rows))
        _, owners = np.unique([names[0] for names in self.members], return_inverse=True)
        return owners % _MAX_RECOMPUTED if self.items.recompute else owners

    @cached_property
    def blocks(self) -> Floats:
        """The statistics summed by block."""
        if self.items.recompute:
            return self._pseudo_values(self.items.recompute, self.owners)
        sums = np.zeros((self.owners.max() + 1, *self.rows.shape[1:]))
        np.add.at(sums, self.owners, self.rows)
        return sums

    def _pseudo_values(self, metric: Callable[[Floats], float], owners: NDArray[np.intp]) -> Floats:
        """Return each cluster's jackknife pseudo-value, as a ratio. Their mean is the metric.

        Unlike replies, these can be swapped between two models that use a scale differently.
        """
        sizes, total = np.bincount(owners), len(owners)
        if len(sizes) == 1:
            return ratios(sizes * self.value, sizes)
        left_out = np.array([metric(self.rows[owners != at]) for at in range(len(sizes))])
        pulls = (total - sizes) * (self.value - left_out)
        return ratios(sizes * (self.value - pulls.sum() / total) + pulls, sizes)

    @cached_property
    def count(self) -> int:
        """The number of clusters, which cannot count for more than the rows."""
        return min(len({name for names in self.members for name in names}), len(self.rows))

    @property
    def freedom(self) -> int:
        """The degrees of freedom of the variance."""
        return min(self.count, int(self.owners.max()) + 1) - 1

    @property
    def design(self) -> str:
        """How the variance is estimated, if the clusters cannot simply be resampled."""
        return "overlapping clusters" if self.overlaps else ""

    @cached_property
    def listener_variance(self) -> float:
        """The variance that comes from who answered. A model has none."""
        return 0.0

    def part(self, positions: Sequence[int]) -> "ClusteredStatistics":
        """Return some of the rows."""
        return ClusteredStatistics(
            self.items.part(positions), [self.members[at] for at in positions], self.unit
        )

    def unclustered(self) -> "ClusteredStatistics":
        """Return the same rows, each a cluster of its own unless they overlap or are in systems."""
        if (systems := self.items.systems) is not None:
            return replace(self, members=[(str(system),) for system in systems], unit="systems")
        alone = [(str(at),) for at in range(len(self.rows))]
        return self if self.overlaps else replace(self, members=alone, unit="items")

    def influences(self) -> Floats:
        """Return how far each block pulls the metric, by the jackknife. They sum to 0."""
        left_out = score_of(self.blocks.sum(axis=0) - self.blocks)
        return np.asarray(left_out.mean() - left_out)

    def variance(self, influences: Floats) -> float:
        """Return the variance of the metric, or of a difference that has these influences."""
        count = len(influences)
        return float(influences @ influences) * (count - 1) / count * self.inflation(influences)

    def inflation(self, influences: Floats) -> float:
        """Return the factor by which overlap raises a variance. It is never below 1.

        The products of influences are summed over all pairs of rows that share a cluster, as in
        multiway clustering, and scaled for the pull of centring on that many pairs.
        """
        if not self.overlaps or not (alone := float(influences @ influences)):
            return 1.0
        count = len(influences)
        linked = self._linked_sum(np.ones(count)) / count**2
        if linked > 1 - 1e-9:
            return float(count)
        return max(1.0, self._linked_sum(influences) / (1 - linked) / (alone / (1 - 1 / count)))

    def _linked_sum(self, values: Floats) -> float:
        sums: Counter[tuple[str, ...]] = Counter()
        for names, value in zip(self.members, values.tolist(), strict=True):
            for size in range(1, len(names) + 1):
                sums.update(dict.fromkeys(combinations(sorted(names), size), value))
        # By inclusion and exclusion, a pair of rows counts once however much it shares.
        return float(sum((-1) ** (len(shared) + 1) * total**2 for shared, total in sums.items()))
