"""Whether two models differ on the same items, and what difference could have been seen."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics, Floats, score_of
from vocaleval.metrics.uncertainty.intervals import in_parts, t_interval, t_p_value
from vocaleval.metrics.uncertainty.listeners import ListenerStatistics

LEVEL = 0.05
BETTER, WORSE, TOO_LITTLE_DATA = "better", "worse", "too little data to tell"
_PERMUTATIONS = 9999
_MAX_ENUMERATED = 14
_TAIL_DRAWS = 5  # The fewest random swaps that decide a test at its corrected level.
_ZERO = 1e-10
# In standard errors, the gap that a test at a third of 5% finds four times in five.
_DETECTED_ERRORS = 3.24
# Seven wins and no loss are the least that is significant. At a mean of 9.1 they come that often.
_DETECTED_WINS = 9.1


@dataclass(frozen=True, eq=False)
class PairedTest:
    """A two-sided permutation test, and the intervals that follow from it.

    Attributes:
        difference: The metric minus the baseline's.
        p_value: For no difference, without any correction.
        smallest_p_value: What the p-value would be if one model won every cluster.
        lows: The lowest true difference that each swap supports, for the lowest twentieth.
        highs: The same from above, the highest first.
        swaps: How many swaps there were. Random ones count the observed data as one more.
        trials: How many items the metric is a share of.
        span: The greatest difference that there can be.
    """

    difference: float
    p_value: float
    smallest_p_value: float
    lows: Floats
    highs: Floats
    swaps: int
    trials: float
    span: float = 1.0

    def interval(self, level: float = LEVEL) -> list[float] | None:
        """Return the true differences that the test does not reject, if it can reject any.

        So the interval leaves out 0 exactly when ``p_value`` is at most the level.
        """
        if self.smallest_p_value > level + _ZERO:
            return None
        at = math.floor(level * self.swaps + 1e-6)
        # Items on which the models differ may be too rare for the sample to have any.
        unseen = -math.log(level / 2) * self.span / max(self.trials, 1)
        low, high = float(self.lows[at]), float(self.highs[at])
        if low <= 0 or self.difference > unseen:
            low = min(low, self.difference - unseen)
        if high >= 0 or self.difference < -unseen:
            high = max(high, self.difference + unseen)
        return [max(low, -self.span), min(high, self.span)]


@dataclass(frozen=True)
class ListenerTest:
    """Student's t test of a difference from people, whose answers cannot be swapped with a model's.

    It finds nothing with fewer clusters than the permutation test needs.
    """

    difference: float
    error: float
    freedom: int
    smallest_p_value: float
    span: float

    @property
    def p_value(self) -> float:
        """For no difference, without any correction."""
        p_value = t_p_value(self.difference, self.error, max(self.freedom, 1))
        return max(p_value, self.smallest_p_value)

    def interval(self, level: float = LEVEL) -> list[float] | None:
        """Return the true differences that the test does not reject, if it can reject any."""
        if self.smallest_p_value > level + _ZERO:
            return None
        return t_interval(self.difference, self.error, self.freedom, level, self.span)


def difference_test(
    statistics: ClusteredStatistics, baseline: ClusteredStatistics, tests: int = 1
) -> PairedTest | ListenerTest:
    """Test a difference on the same items, over their clusters and over any listeners."""
    if not any(isinstance(side, ListenerStatistics) for side in (statistics, baseline)):
        return paired_test(statistics, baseline, tests)
    influences = statistics.influences() - baseline.influences()
    variance = statistics.variance(influences)
    variance += statistics.listener_variance + baseline.listener_variance
    unseen = statistics.span / len(statistics.rows)  # One more item could have gone the other way.
    return ListenerTest(
        statistics.value - baseline.value,
        max(math.sqrt(variance), unseen),
        min(statistics.freedom, baseline.freedom),
        2.0 ** (1 - len(influences)),
        statistics.span,
    )


def paired_test(
    statistics: ClusteredStatistics, baseline: ClusteredStatistics, tests: int = 1
) -> PairedTest:
    """Test a difference by swapping whole clusters between two models, as one of so many tests.

    A swap is at least as extreme as the data for any true difference between two ends: the
    difference within the swapped clusters, and that within the others (Hartigan's typical values).
    Overlapping clusters cannot be swapped whole. Their rows are swapped instead, and the ends are
    moved out by the factor by which the overlap widens the standard error.
    For a correlation, the clusters' jackknife pseudo-values are swapped in place of the replies.
    """
    ours, theirs = statistics.blocks, baseline.blocks
    sizes = (ours + theirs)[..., 1].sum(axis=1)
    columns = np.column_stack(
        [(ours - theirs).reshape(len(ours), -1), sizes / max(sizes.sum(), _ZERO)]
    )
    difference = statistics.value - baseline.value
    draws = max(_PERMUTATIONS, round(_TAIL_DRAWS * tests / LEVEL))
    found = []
    for sums in _swaps(columns, draws):
        moved, share = sums[:, :-1].reshape(-1, *ours.shape[1:]), sums[:, -1]
        swapped = score_of(ours.sum(axis=0) - moved) - score_of(theirs.sum(axis=0) + moved)
        is_split = (share > _ZERO) & (share < 1 - _ZERO)
        share = np.where(is_split, share, 0.5)
        inside = (difference - swapped) / share / 2
        outside = (difference + swapped) / (1 - share) / 2
        found.append(np.where(is_split, [inside, outside], [[-np.inf], [np.inf]]))
    widening = math.sqrt(statistics.inflation(statistics.influences() - baseline.influences()))
    ends = difference + (np.concatenate(found, axis=1) - difference) * widening
    lows, highs = np.minimum(ends.min(axis=0), difference), np.maximum(ends.max(axis=0), difference)
    lows, highs = (np.where(np.abs(side) < _ZERO, 0.0, side) for side in (lows, highs))
    tail = math.floor(LEVEL * len(lows)) + 2
    return PairedTest(
        difference,
        float(((lows <= 0) & (highs >= 0)).mean()),
        2.0 ** (1 - len(ours)),
        np.sort(lows)[:tail].copy(),
        np.sort(highs)[::-1][:tail].copy(),
        len(lows),
        min(statistics.trials, baseline.trials),
        statistics.span,
    )


def verdict_of(gain: float, p_value: float | None) -> str:
    """Say what a corrected test found. It has no p-value if it could not have found anything.

    Examples:
        >>> verdict_of(-0.2, 0.01), verdict_of(-0.2, 0.3)
        ('worse', 'no clear difference')
    """
    if p_value is None:
        return TOO_LITTLE_DATA
    if p_value > LEVEL:
        return "no clear difference"
    return BETTER if gain > 0 else WORSE


def clusters_needed(level: float) -> int:
    """Return the fewest clusters with which a test can be significant.

    Examples:
        >>> clusters_needed(0.05), clusters_needed(0.05 / 9)
        (6, 9)
    """
    return math.ceil(1 - math.log2(level))


def holm_levels(p_values: Sequence[float]) -> list[float]:
    """Return the level that Holm's procedure holds each test to.

    Examples:
        >>> holm_levels([0.5, 0.001, 0.03, 0.9])[:2] == [0.05 / 3, 0.05 / 4]
        True
    """
    count, rejected = len(p_values), sum(p <= LEVEL for p in holm(p_values))
    places = np.argsort(np.argsort(p_values, kind="stable")).tolist()
    return [LEVEL / (count - min(place, rejected)) for place in places]


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values, so that the level bounds the chance of any false finding among them."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for done, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[at] = highest = min(1.0, max(highest, p_values[at] * (len(p_values) - done)))
    return adjusted


def detectable_gap(statistics: ClusteredStatistics, baseline: ClusteredStatistics) -> float:
    """Return about the least gap that one of three tests would find four times in five.

    Two models that answer alike have a paired variance of 0, which says nothing of models that
    differ. So the variance is at least that of two independent ones.
    """
    ours, theirs = statistics.influences(), baseline.influences()
    variance = max(
        statistics.variance(ours - theirs), statistics.variance(ours) + statistics.variance(theirs)
    )
    span = statistics.span
    least = _DETECTED_WINS * span / statistics.count
    return min(span, max(_DETECTED_ERRORS * math.sqrt(variance), least))


def _swaps(columns: Floats, draws: int) -> Iterator[Floats]:
    """Yield the sums of subsets of the clusters: of all subsets, where those are few enough.

    Only the clusters on which the models differ decide the p-value. So it is exact while those are
    few, and the others are then drawn at random.
    """
    is_listed = np.abs(columns[:, :-1]).max(axis=1) > 1e-12
    if len(columns) <= _MAX_ENUMERATED:
        is_listed[:], draws = True, 1
    elif is_listed.sum() > _MAX_ENUMERATED:
        is_listed[:] = False
        yield np.zeros((1, columns.shape[1]))  # The observed data.
    listed, drawn = columns[is_listed], columns[~is_listed]
    subsets = 2 ** len(listed)
    kinds, counts = np.unique(drawn, axis=0, return_counts=True)
    random, are_alike, done = np.random.default_rng(0), 10 * len(kinds) < len(drawn), 0
    width = max(len(kinds if are_alike else drawn), columns.shape[1])
    for size in in_parts(math.ceil(draws / subsets) * subsets, width):
        sums = (np.arange(done, done + size)[:, None] >> np.arange(len(listed)) & 1) @ listed
        done += size
        if are_alike:  # Then it is quicker to draw how many of each kind are swapped.
            yield sums + random.binomial(counts, 0.5, (size, len(kinds))) @ kinds
        else:
            yield sums + random.integers(2, size=(size, len(drawn)), dtype=bool) @ drawn
