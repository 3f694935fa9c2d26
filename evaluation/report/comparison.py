"""The findings of ``compare`` as tables and rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from vocaleval.evaluation.analysis.paired import Comparison
from vocaleval.evaluation.core.display import (
    INTERVAL,
    Table,
    format_difference,
    format_metric,
    format_p,
)
from vocaleval.metrics.measures import measure_of

_COLUMNS = ("task and metric", "baseline", "candidate", "difference", INTERVAL, "p", "verdict")


def comparison_table(comparisons: Sequence[Comparison], *, with_runs: bool) -> Table:
    """Give each comparison a row, which starts with its candidate if ``with_runs`` is set."""
    if not with_runs:
        return Table(list(_COLUMNS), [list(map(_cells, comparisons))], _note(comparisons))
    return Table(
        ["run", *_COLUMNS], [[[c.candidate, *_cells(c)] for c in comparisons]], _note(comparisons)
    )


def comparison_pairs(comparisons: Sequence[Comparison]) -> Table:
    """Give each comparison a row that names both of its runs."""
    columns = ["run", "against", "metric", "difference", INTERVAL, "p", "verdict"]
    rows = [[c.candidate, c.baseline, c.metric, *_cells(c)[3:]] for c in comparisons]
    return Table(columns, [rows], _note(comparisons))


def comparison_rows(comparisons: Sequence[Comparison]) -> list[dict[str, Any]]:
    """Return flat rows for CSV, in which the interval's ends are two columns."""
    rows = []
    for comparison in comparisons:
        row = asdict(comparison)
        low, high = row.pop("interval") or (None, None)
        rows.append(row | {"interval_low": low, "interval_high": high})
    return rows


def setting_line(setting: Mapping[str, Any], with_task: bool = True) -> str:
    """Say how one setting differs between the baseline and a candidate."""
    was, now = ("none" if (v := setting[side]) is None else v for side in ("baseline", "candidate"))
    line = f"{setting['setting']}: {was} -> {now}"
    is_per_task = with_task and not setting["setting"].startswith("model")
    return f"{setting['task']}, {line}" if is_per_task else line


def _note(comparisons: Sequence[Comparison]) -> str:
    units = " or ".join(dict.fromkeys(c.unit for c in comparisons if c.unit)) or "clusters"
    measures = {c.metric: measure_of(c.metric) for c in comparisons}
    own = [metric for metric, measure in measures.items() if not measure.is_share]
    scale = f", or for {' and '.join(own)} in the metric's own unit" if own else ""
    scale = "the metric's own unit" if own and len(own) == len(measures) else f"points{scale}"
    errors = [metric for metric, measure in measures.items() if measure.lower_is_better]
    direction = f" Lower is better for {' and '.join(errors)}." if errors else ""
    return (
        f"Differences are in {scale}.{direction} p is from a paired test over {units}. Both p and "
        "the interval have Holm's correction over all the rows."
    )


def _cells(comparison: Comparison) -> list[str]:
    if comparison.difference is None or comparison.p_value is None:
        return [comparison.subject, *["-"] * 5, comparison.verdict]
    return [
        comparison.subject,
        format_metric(comparison.metric, comparison.baseline_value),
        format_metric(comparison.metric, comparison.candidate_value),
        format_difference(comparison.metric, comparison.difference),
        format_difference(comparison.metric, *comparison.interval or ()),
        format_p(comparison.p_value),
        comparison.verdict,
    ]
