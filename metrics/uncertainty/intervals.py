"""95% intervals for a score."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics, Floats, score_of

MIN_CLUSTERS = 5
_BOOTSTRAP_CLUSTERS = 30
_RESAMPLES = 4000
_CELLS = 1 << 21  # How many draws are in memory at once.
_ZERO = 1e-10
_JACKKNIFE = "a cluster jackknife"
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Interval:
    """Its ends, and the method that gave them."""

    low: float
    high: float
    method: str

    @property
    def ends(self) -> list[float]:
        """As results store it."""
        return [self.low, self.high]


def interval(statistics: ClusteredStatistics) -> Interval | None:
    """Return the interval of a score. With fewer than five clusters there is none."""
    if statistics.count < MIN_CLUSTERS:
        return None
    value, influences = statistics.value, statistics.influences()
    error = math.sqrt(statistics.variance(influences) + statistics.listener_variance)
    (floor, ceiling), span = statistics.items.bounds, statistics.span
    is_correlation = floor < 0
    if error < _ZERO or (is_correlation and abs(value) > 1 - _ZERO):
        trials = statistics.trials if statistics.items.systems is None else statistics.count
        found = wilson((value - floor) / span, trials)
        low, high = (floor + span * end for end in found.ends)
        return Interval(min(low, value), max(high, value), found.method)

    from scipy.special import stdtrit

    t, design = float(stdtrit(statistics.freedom, 0.975)), statistics.design or _JACKKNIFE
    if is_correlation:
        centre, half = math.atanh(value), t * error / (1 - value**2)
        method = f"t on Fisher's z, with {design}"
        return Interval(math.tanh(centre - half), math.tanh(centre + half), method)
    least, most = max(value - t * error, floor), min(value + t * error, ceiling)
    if statistics.count >= _BOOTSTRAP_CLUSTERS and not statistics.design:
        # Plain percentiles are too narrow for few clusters, by the same factor as z against t.
        z = t * math.sqrt(statistics.count / (statistics.count - 1))
        values = _resampled(statistics)
        is_pooled = statistics.rows.shape[1] > 1
        ends = _corrected(z, values, value, influences) if is_pooled else (-z, z)
        low, high = np.quantile(values, list(map(NormalDist().cdf, ends))).tolist()
        if is_pooled:  # A rare class with no hit has none in any resample, which hides its spread.
            low, high = min(low, least), max(high, most)
        if high - low > _ZERO:
            return Interval(min(low, value), max(high, value), "cluster bootstrap")
    return Interval(least, most, f"t, with {design}")


def wilson(value: float, trials: float) -> Interval:
    """Return Wilson's score interval for a share of independent items."""
    if not trials:
        return Interval(0.0, 1.0, "Wilson")
    pull = _Z**2 / trials
    centre = (value + pull / 2) / (1 + pull)
    half = math.sqrt(pull * max(value * (1 - value), 0) + pull**2 / 4) / (1 + pull)
    low, high = max(0.0, centre - half), min(1.0, centre + half)
    return Interval(min(low, value), max(high, value), "Wilson")


def binomial_interval(statistics: ClusteredStatistics) -> Interval:
    """Return the VocalGrad authors' interval, which takes every clip as independent."""
    clips = round(statistics.trials)
    draws = np.random.default_rng(1234).binomial(clips, statistics.value, 10_000) / clips
    low, high = np.percentile(draws, [2.5, 97.5]).tolist()
    return Interval(low, high, "binomial") if high > low else wilson(statistics.value, clips)


def t_p_value(difference: float, error: float, freedom: float) -> float:
    """Return the two-sided p-value of Student's t test for no difference."""
    from scipy.special import stdtr

    return float(2 * stdtr(freedom, -abs(difference) / error))


def t_interval(
    difference: float, error: float, freedom: float, level: float, span: float
) -> list[float]:
    """Return the differences that this test does not reject, up to the greatest there can be."""
    from scipy.special import stdtrit

    half = float(stdtrit(freedom, 1 - level / 2)) * error
    return [max(difference - half, -span), min(difference + half, span)]


def in_parts(total: int, width: int) -> Iterator[int]:
    """Split a number of draws, each so wide, into parts that take little memory."""
    step = max(1, _CELLS // width)
    return (min(step, total - start) for start in range(0, total, step))


def _corrected(z: float, values: Floats, value: float, influences: Floats) -> tuple[float, ...]:
    """Move both ends by Efron's BCa. Rare classes make macro-F1 low and skewed in resamples."""
    below = ((values < value - _ZERO).mean() + (values <= value + _ZERO).mean()) / 2
    bias = NormalDist().inv_cdf(min(max(float(below), 0.01), 0.99))
    skew = float((influences**3).sum() / 6 / (influences @ influences) ** 1.5)
    return tuple(bias + (bias + end) / (1 - skew * (bias + end)) for end in (-z, z))


def _resampled(statistics: ClusteredStatistics) -> Floats:
    """Draw clusters with replacement, and recompute the metric from their summed statistics."""
    blocks = statistics.blocks
    # Clusters that are alike are drawn together, so that 20,000 single clips take no longer.
    kinds, counts = np.unique(blocks.reshape(len(blocks), -1), axis=0, return_counts=True)
    random, values = np.random.default_rng(0), []
    for size in in_parts(_RESAMPLES, len(kinds)):
        weights = random.multinomial(len(blocks), counts / len(blocks), size)
        values.append(score_of((weights @ kinds).reshape(size, *blocks.shape[1:])))
    return np.concatenate(values)
