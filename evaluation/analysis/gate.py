"""The regression gate. It passes only if no regression is shown, and one could have been."""

from collections.abc import Sequence

from vocaleval._keywords import option
from vocaleval.evaluation.analysis.paired import WORSE, Comparison

#: Without a margin, the drop that the data must rule out, in points. Two equal models rule it out
#: at least 19 times in 20 on each official set, the smallest of which has 262 items.
LARGE_DROP = 20.0


def gate_failures(comparisons: Sequence[Comparison], margin: float | None) -> list[str]:
    """Say why the gate fails. ``margin`` is a drop that is tolerated, in points."""
    return list(filter(None, (_failure(comparison, margin) for comparison in comparisons)))


def _failure(comparison: Comparison, margin: float | None) -> str | None:
    subject = f"{comparison.candidate} on {comparison.subject}"
    if comparison.difference is None:
        return (
            f"Not settled: {subject}, since a run is unfinished. Rerun the command that began it."
        )
    change = f"{comparison.candidate_value:.1%} against {comparison.baseline_value:.1%}"
    if comparison.interval is None:
        return f"Not settled: {subject}, {change}, with {comparison.verdict}."
    limit = LARGE_DROP if margin is None else margin
    worst = -100 * comparison.interval[0]
    if comparison.verdict == WORSE:
        return f"Regression: {subject}, {change}." if margin is None or worst > margin else None
    # A group has few items, so equal models could seldom rule a drop out. Its own drop decides.
    if (-100 * comparison.difference if comparison.by else worst) <= limit:
        return None
    return (
        f"Not settled: {subject}, {change}. It may have dropped by {worst:.1f} points, and the "
        f"margin is {limit:g}. Compare on more items, or raise {option('margin')}."
    )
