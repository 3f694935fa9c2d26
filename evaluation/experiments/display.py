"""How the documents of probes and thresholds are shown, wherever that is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vocaleval.evaluation.core.display import Curves, Table
from vocaleval.evaluation.experiments.probe import display as probes
from vocaleval.evaluation.experiments.threshold import display as thresholds


@dataclass(frozen=True)
class View:
    """One experiment's title, table and plots, with its warnings and its signature."""

    title: str
    table: Table
    plots: list[Curves]
    warnings: list[str]
    signature: str


def view_of(document: Mapping[str, Any]) -> View:
    """Lay out the content of a ``probe.json`` or of a ``thresholds.json``."""
    if "probes" in document:
        parts = probes.probe_title, probes.probe_table, probes.probe_plots
    else:
        parts = thresholds.threshold_title, thresholds.threshold_table, thresholds.threshold_plots
    title, table, plots = parts
    return View(
        title(document),
        table(document),
        plots(document),
        document["warnings"],
        document["signature"],
    )
