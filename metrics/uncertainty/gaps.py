"""The gap between two groups of items, among the items that have the same label."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vocaleval.metrics.uncertainty.clustered import Floats
from vocaleval.metrics.uncertainty.intervals import MIN_CLUSTERS, t_interval, t_p_value

Codes = NDArray[np.intp]

_ZERO = 1e-9
# Where misses are rare a sample may have none. Two standard errors allow for four, as Wilson does.
_UNSEEN_ITEMS = 2


@dataclass(frozen=True)
class Gap:
    """One group's mean minus the other's, and Student's t test of it.

    Attributes:
        value: The gap.
        items: How many items have a label that both groups have. No other item counts.
        clusters: How many clusters those items fall into.
        span: The greatest gap that there can be.
        error: The standard error, or None if there are too few clusters for one.
        freedom: The test's degrees of freedom.
    """

    value: float
    items: int
    clusters: int
    span: float
    error: float | None = None
    freedom: float = 0.0

    def p_value(self) -> float:
        """Test for no gap, on both sides."""
        return t_p_value(self.value, self.error, self.freedom) if self.error else 1.0

    def interval(self, level: float) -> list[float]:
        """Return the gaps that a test at this level does not reject."""
        if not self.error:
            return [-self.span, self.span]
        return t_interval(self.value, self.error, self.freedom, level, self.span)


def gap(
    values: Floats, inside: NDArray[np.bool_], labels: Codes, clusters: Codes, span: float = 1.0
) -> Gap | None:
    """Average each label's gap with Mantel and Haenszel's weights. None if no label is shared.

    That is the group's coefficient in a regression with a term for each label. Its variance is a
    cluster jackknife, and at least that of independent items. The degrees of freedom come from the
    effective number of clusters, so a group of three speakers gets about two, however large the
    other group is. A cluster may have items in both groups.

    Args:
        values: Each item's score.
        inside: True for the items of the first group.
        labels: Each item's label, numbered from 0.
        clusters: Each item's cluster, numbered from 0.
        span: The range of the scores.

    Examples:
        Both groups get label 0 right and label 1 wrong. They differ only in their labels.

        >>> labels, inside = np.array([0, 0, 1, 0, 1, 1]), np.arange(6) < 3
        >>> gap(1.0 - labels, inside, labels, np.arange(6)).value
        0.0
    """
    rows = np.column_stack([inside, ~inside, inside * values, ~inside * values])
    totals = _summed(rows, labels)
    tops, weights = _terms(totals)
    if (weight := weights.sum()) < _ZERO:
        return None
    value, kept = float(tops.sum() / weight), weights[labels] > 0
    rows, values, inside, labels = rows[kept], values[kept], inside[kept], labels[kept]
    _, clusters = np.unique(clusters[kept], return_inverse=True)
    count = int(clusters.max()) + 1

    cells, places = np.unique(clusters * len(totals) + labels, return_inverse=True)
    owners, own = np.divmod(cells, len(totals))
    without = _terms(totals[own] - _summed(rows, places))
    left = weight + np.bincount(owners, without[1] - weights[own])
    if count < MIN_CLUSTERS or left.min() < _ZERO:
        return Gap(value, len(values), count, span)
    left_out = (tops.sum() + np.bincount(owners, without[0] - tops[own])) / left
    clustered = (count - 1) * np.mean((left_out - value) ** 2)

    sizes = totals[labels, :2].sum(axis=1)
    pulls = (inside - totals[labels, 0] / sizes) / weight
    spreads = (values - totals[labels, 2:].sum(axis=1) / sizes) ** 2 * sizes / (sizes - 1)
    independent = pulls**2 @ (np.bincount(labels, spreads)[labels] / sizes)
    misses = np.abs(values - np.quantile(values, 0.5, method="lower"))
    unseen = _UNSEEN_ITEMS * (misses[misses > _ZERO].mean() if misses.max() > _ZERO else span)
    error = max(math.sqrt(max(clustered, independent)), float(unseen / weight))
    shares = np.bincount(clusters, np.abs(pulls)) ** 2
    freedom = max(float(shares.sum() ** 2 / (shares @ shares)) - 1, 1.0)
    return Gap(value, len(values), count, span, error, freedom)


def _summed(rows: Floats, codes: Codes) -> Floats:
    return np.column_stack([np.bincount(codes, column) for column in rows.T]).astype(np.float64)


def _terms(totals: Floats) -> tuple[Floats, Floats]:
    """Return each label's weighted gap and its weight, from both groups' counts and sums."""
    ours, theirs, our_sum, their_sum = totals.T
    size = np.maximum(ours + theirs, 1)
    return (theirs * our_sum - ours * their_sum) / size, ours * theirs / size
