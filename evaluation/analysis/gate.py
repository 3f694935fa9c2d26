"""The regression gate. It passes only if no regression is shown, and one could have been."""

from collections.abc import Sequence

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.analysis.paired import Comparison
from vocaleval.evaluation.core.display import format_metric
from vocaleval.metrics.measures import measure_of
from vocaleval.metrics.uncertainty.significance import WORSE

#: Without a margin, the drop that the data must rule out, in points. Two equal models rule it out
#: at least 19 times in 20 on each official set, the smallest of which has 262 items.
LARGE_DROP = 20.0
#: The same for any other metric, as a part of its range: 0.2 of a correlation, and 0.4 of MAE
#: on a scale from 1 to 5.
_LARGE_PART = 0.1


def gate_failures(comparisons: Sequence[Comparison], margin: float | None) -> list[str]:
    """Say why the gate fails. ``margin`` is a loss that is tolerated, as differences are shown.

    Raises:
        InputError: The margin cannot be meant in the unit of every metric.
    """
    if margin:
        _check_margin(comparisons, margin)
    return list(filter(None, (_failure(comparison, margin) for comparison in comparisons)))


def _check_margin(comparisons: Sequence[Comparison], margin: float) -> None:
    by_unit = {measure_of(c.metric).unit: f"{c.task} {c.metric}" for c in comparisons}
    if len(by_unit) > 1:
        raise InputError(
            f"One {option('margin')} cannot serve {' and '.join(by_unit.values())}, whose units "
            "differ. Compare each task's own folder, with a margin of its own."
        )
    for c in comparisons:
        if c.interval and not measure_of(c.metric).is_share and margin >= c.span / 2:
            raise InputError(
                f"{option('margin')} is {margin:g}, which would let nearly any {c.metric} pass. "
                f"Give it in that metric's own unit, such as {c.span / 40:g}."
            )


def _failure(comparison: Comparison, margin: float | None) -> str | None:
    subject = f"{comparison.candidate} on {comparison.subject}"
    if comparison.difference is None:
        return (
            f"Not settled: {subject}, since a run is unfinished. Rerun the command that began it."
        )
    values = (comparison.candidate_value, comparison.baseline_value)
    change = " against ".join(format_metric(comparison.metric, value) for value in values)
    if comparison.interval is None:
        return f"Not settled: {subject}, {change}, with {comparison.verdict}."
    measure, limit = measure_of(comparison.metric), margin
    if limit is None:
        limit = LARGE_DROP if measure.is_share else _LARGE_PART * comparison.span
    worst = -min(map(measure.gain, comparison.interval))
    if comparison.verdict == WORSE:
        is_tolerated = margin is not None and measure.shown(worst) <= margin
        return None if is_tolerated else f"Regression: {subject}, {change}."
    # A group has few items, so equal models could seldom rule a drop out. Its own drop decides.
    if measure.shown(-measure.gain(comparison.difference) if comparison.by else worst) <= limit:
        return None
    verb = "risen" if measure.lower_is_better else "dropped"
    return (
        f"Not settled: {subject}, {change}. It may have {verb} by {measure.amount(worst)}, and the "
        f"margin is {limit:g}. Compare on more items, or raise {option('margin')}."
    )
