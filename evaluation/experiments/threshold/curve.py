"""The psychometric function, fitted on a grid, and the choice of the strengths to try next.

A position runs from 0 at an attribute's weakest strength to 1 at its strongest, in equal ratios.
Accuracy rises along a logistic curve to 100% less a lapse rate. It starts from 50%, or from less
for a listener that gives no answer when unsure. The threshold is the position at which it passes
75%. Nothing here knows audio or a model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from vocaleval.metrics.uncertainty.clustered import Floats
from vocaleval.metrics.uncertainty.intervals import MIN_CLUSTERS

CRITERION = 0.75
#: The strengths that can be played are the positions 0, 1/60, ... 1. A level is one's index.
STEPS = 60
MEASURED, BELOW, ABOVE, UNDECIDED = "measured", "below_weakest", "above_strongest", "undecided"

# The grid reaches past both ends, so that it can say that a threshold lies outside them.
_THRESHOLDS = np.linspace(-0.3, 1.3, 193)
_WIDTHS = np.geomspace(0.006, 0.3, 8)
# Each lapse rate and floor has its prior weight. The grid's third axis is their combinations.
_LAPSE_PRIOR = {0.002: 0.35, 0.02: 0.25, 0.05: 0.18, 0.1: 0.11, 0.15: 0.07, 0.2: 0.04}
_FLOOR_PRIOR = {0.5: 0.96, 0.25: 0.02, 0.01: 0.02}
_LAPSES, _FLOORS = np.array(list(product(_LAPSE_PRIOR, _FLOOR_PRIOR))).T
_PRIOR = np.outer(list(_LAPSE_PRIOR.values()), list(_FLOOR_PRIOR.values())).ravel()
_SURE, _SURE_ERRORS = 0.95, 1.96
_ONE_SIDED = 0.8  # About the ratio of t's 95th percentile to its 97.5th.
_GOLDEN = (math.sqrt(5) - 1) / 48  # Moves the wide levels by the golden ratio in each round.


class Trial(NamedTuple):
    """One answered clip."""

    level: int
    speaker: str
    is_right: bool


@dataclass(frozen=True)
class Fit:
    """What some trials show. Only a measured threshold has a position and an interval.

    Attributes:
        status: ``measured``, ``below_weakest``, ``above_strongest`` or ``undecided``.
        position: The threshold's posterior median.
        interval: Its 95% interval, cut off at 0 and 1.
        lapse: The share of errors at any strength.
        curve: The fitted accuracy at each level.
    """

    status: str
    position: float | None
    interval: tuple[float, float] | None
    lapse: float | None
    curve: Floats


def accuracy(
    position: Floats, threshold: Floats, width: Floats, lapse: Floats, floor: Floats
) -> Floats:
    """Return the chance of a right answer. It is 75% at the threshold, whatever the lapse rate.

    Examples:
        >>> accuracy(np.array([-9, 0.4, 9]), 0.4, 0.1, 0.02, 0.5).round(2).tolist()
        [0.5, 0.75, 0.98]
    """
    share = (CRITERION - floor) / (1 - lapse - floor)
    steps = (position - threshold) / width + np.log(share / (1 - share))
    return np.asarray(floor + (1 - lapse - floor) * (1 + np.tanh(steps / 2)) / 2)


def next_levels(trials: Sequence[Trial], count: int) -> list[int]:
    """Spread levels over the threshold's posterior, widened by the curve's own width.

    Trials a little to each side of the threshold show the slope and the lapse rate too. A sixth
    of the levels go on covering the whole range, as all of them do while there are no trials.
    """
    positions = np.linspace(0, 1, count)
    if trials:
        weights, wide = _posterior(_log_likelihood(_rising_part(trials))), count // 6
        width = math.exp(weights.sum(axis=(0, 2)) @ np.log(_WIDTHS))
        shares = (np.arange(count - wide) + 0.5) / (count - wide)
        near = _quantiles(weights, shares) + width * 3 * (shares - 0.4)
        positions = np.append(near, (np.arange(wide) + len(trials) * _GOLDEN % 1) / max(wide, 1))
    return [round(position * STEPS) for position in np.clip(positions, 0, 1).tolist()]


def estimate(trials: Sequence[Trial]) -> Fit:
    """Fit the function, and say whether its threshold lies within the range that can be played.

    With fewer than five speakers it is undecided: a habit with one voice can pass for hearing.
    """
    trials = _rising_part(trials)
    total = _log_likelihood(trials)
    weights = _posterior(total)
    low, middle, high = _quantiles(weights, [0.025, 0.5, 0.975]).tolist()
    at = int(np.abs(_THRESHOLDS - middle).argmin())
    shapes = weights[at] / weights[at].sum()
    curve = np.tensordot(shapes, _table()[at], 2)
    least, most = _quantiles(weights, [1 - _SURE, _SURE]).tolist()
    if (half := _half_width_over_speakers(trials, total)) is None:
        return Fit(UNDECIDED, None, None, None, curve)
    least, most = min(least, middle - _ONE_SIDED * half), max(most, middle + _ONE_SIDED * half)
    # Among few speakers the jackknife is often too small, so the fit's own spread is added.
    half = math.hypot(half, (high - low) / 4)
    ends = max(0, min(low, middle - half)), min(1, max(high, middle + half))
    if middle < 0 or most > 1:
        status = BELOW if most < 0 else ABOVE if least > 1 else UNDECIDED
        return Fit(status, None, None, None, curve)
    return Fit(MEASURED, middle, ends, float(shapes.sum(axis=0) @ _LAPSES), curve)


def peak_of(trials: Sequence[Trial]) -> int | None:
    """Return the level past which accuracy is surely under 75%, if it was surely over before."""
    counts = _counts(trials)
    # For each band of levels from a start to an end, and for all the levels past that end.
    sums = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))
    bands = np.maximum(sums[:, None, 1:] - sums[:, :-1, None], 0)
    before, after = _excess(*bands).max(axis=0), -_excess(*(sums[:, -1:] - sums[:, 1:]))
    evidence = np.where(np.minimum(before, after) > _SURE_ERRORS, before + after, 0)
    return int(evidence.argmax()) if evidence.any() else None


def _excess(wrong: Floats, right: Floats) -> Floats:
    """Return by how many standard errors an accuracy is above the criterion."""
    count = np.maximum(wrong + right, 1)
    return np.asarray((right - CRITERION * count) / np.sqrt(CRITERION * (1 - CRITERION) * count))


def _rising_part(trials: Sequence[Trial]) -> Sequence[Trial]:
    """Leave out the strengths at which a listener fails again. The threshold is the least."""
    peak = peak_of(trials)
    return trials if peak is None else [trial for trial in trials if trial.level <= peak]


def _half_width_over_speakers(trials: Sequence[Trial], total: Floats) -> float | None:
    """Return half of a t interval, from a jackknife that leaves out each speaker in turn."""
    from scipy.special import stdtrit

    speakers = sorted({trial.speaker for trial in trials})
    if sum(map(bool, speakers)) < MIN_CLUSTERS:  # The unknown ones may be any of the others.
        return None
    count = len(speakers)
    parts = (_log_likelihood([t for t in trials if t.speaker == name]) for name in speakers)
    medians = [_quantiles(_posterior(total - part), [0.5])[0] for part in parts]
    return float(stdtrit(count - 1, 0.975) * math.sqrt((count - 1) * np.var(medians)))


@cache
def _table() -> Floats:
    """Return the accuracy by threshold, width, lapse rate with floor, and level."""
    thresholds, widths, lapses, positions = np.ix_(
        _THRESHOLDS, _WIDTHS, _LAPSES, np.linspace(0, 1, STEPS + 1)
    )
    return accuracy(positions, thresholds, widths, lapses, _FLOORS.reshape(lapses.shape))


@cache
def _log_tables() -> tuple[Floats, Floats]:
    return np.log1p(-_table()), np.log(_table())


def _counts(trials: Sequence[Trial]) -> Floats:
    """Count the wrong answers at each level, and then the right ones."""
    counts = np.zeros((2, STEPS + 1))
    for trial in trials:
        counts[int(trial.is_right), trial.level] += 1
    return counts


def _log_likelihood(trials: Sequence[Trial]) -> Floats:
    counts, (wrong, right) = _counts(trials), _log_tables()
    return np.asarray(wrong @ counts[0] + right @ counts[1])


def _posterior(log_likelihood: Floats) -> Floats:
    weights = np.exp(log_likelihood - log_likelihood.max()) * _PRIOR
    return np.asarray(weights / weights.sum())


def _quantiles(weights: Floats, shares: Sequence[float] | Floats) -> Floats:
    """Return quantiles of the threshold. Each point of the grid stands for the cell around it."""
    half_cell = (_THRESHOLDS[1] - _THRESHOLDS[0]) / 2
    edges = np.append(_THRESHOLDS - half_cell, _THRESHOLDS[-1] + half_cell)
    return np.asarray(np.interp(shares, np.append(0, weights.sum(axis=(1, 2)).cumsum()), edges))
