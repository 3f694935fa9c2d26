"""The terms in a report's tables and plots, each with its meaning."""

from collections.abc import Iterator

from vocaleval.evaluation.core.display import INTERVAL, Bars, Curves, Heatmap
from vocaleval.evaluation.report.value import Report

_COMMON = {
    INTERVAL: "The range of values that fit the data. Less data gives a wider one.",
    "p": "How often chance alone would give so large a difference. Up to 0.05 is significant.",
    "difference": "The change in the score. For a percentage, it is in points.",
    "recall": "Of the items with this label, the share that were given it.",
    "precision": "Of the items that were given this label, the share that have it.",
    "F1": "The harmonic mean of recall and precision, which is high only if both are.",
    "unparsed": "A reply from which no single answer could be read.",
    "raw": "The gap between the groups' scores, whatever their mix of labels.",
}


def glossary_of(report: Report) -> dict[str, str]:
    """Explain each term that a report uses, but for metrics, which their own rows explain."""
    known = {**_COMMON, **report.meanings}
    first = report.tables[0]
    if first.columns[0] == "metric":
        for row in first.rows:
            known.pop(row[0], None)
    return {term: known[term] for term in _labels(report) if term in known}


def _labels(report: Report) -> Iterator[str]:
    for table in report.tables:
        yield from (cell.partition(",")[0] for row in table.rows for cell in row[:2])
        yield from table.columns
    for plot in report.plots:
        yield from plot.title.split()
        if isinstance(plot, Bars):
            yield from (name for name, _, _ in plot.rows)
        elif isinstance(plot, Curves):
            yield from (series.name for series in plot.series)
        elif isinstance(plot, Heatmap):
            yield from plot.columns
