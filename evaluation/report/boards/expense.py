"""A board's cost and speed: as a table, and plotted against its score."""

from typing import Any

from vocaleval.evaluation.core.display import Point, Scatter, Table
from vocaleval.evaluation.core.prices import format_cost
from vocaleval.evaluation.report.boards.board import Board, BoardEntry
from vocaleval.evaluation.report.expense import format_seconds

# By its key in a board's rows: a figure's heading, its place in the details, and its format.
_FIGURES = {
    "latency_median_seconds": ("median latency", "latency", "median_seconds", format_seconds),
    "latency_p95_seconds": ("p95 latency", "latency", "p95_seconds", format_seconds),
    "clips_per_second": ("clips a second", "throughput", "clips_per_second", "{:,.2f}".format),
    "cost_usd": ("cost", "cost", "usd", format_cost),
    "cost_usd_per_1000_clips": ("per 1,000 clips", "cost", "usd_per_1000_clips", format_cost),
}
_AXES = {
    "cost": ("cost_usd_per_1000_clips", "US dollars per 1,000 clips"),
    "latency": ("latency_median_seconds", "median latency (seconds)"),
}


def expense_of(entry: BoardEntry) -> dict[str, Any]:
    """Return the figures that apply to an entry. A cost that is unknown is None."""
    details = entry.run.summary.details if entry.run and not entry.run.is_unfinished else {}
    return {k: details[topic][n] for k, (_, topic, n, _) in _FIGURES.items() if topic in details}


def expense_table(board: Board) -> Table | None:
    """Lay out the figures that apply to some entry, if any does."""
    found = [(entry.name, own) for entry in board.entries if (own := expense_of(entry))]
    keys = [key for key in _FIGURES if any(key in own for _, own in found)]
    rows = [
        [name, *(_FIGURES[key][-1](own[key]) if key in own else "-" for key in keys)]
        for name, own in found
    ]
    return Table(["cost and speed", *(_FIGURES[key][0] for key in keys)], [rows]) if rows else None


def expense_plots(board: Board) -> list[Scatter]:
    """Plot the ranked runs' score against their cost, and against their latency."""
    metric, plots = board.metrics[0], []
    runs = [e for e in board.entries if e.run and not e.unranked and metric in e.scores]
    for topic, (key, axis) in _AXES.items():
        points, absent = [], []
        for entry in runs:
            score, x = entry.scores[metric], expense_of(entry).get(key)
            if x is None:
                absent.append(entry.name)
            else:
                points.append(Point(x, score.value, score.interval, entry.name))
        note = "Lines are 95% intervals."
        if absent:
            note += f" Left out, with no known {topic}: {', '.join(absent)}."
        if points and len(runs) > 1:
            plots.append(Scatter(f"{metric} against {topic}", axis, metric, points, note))
    return plots
