"""The thresholds' document as a table and as psychometric curves."""

import math
from collections.abc import Mapping
from typing import Any

from vocaleval.evaluation.core.display import INTERVAL, Axis, Curves, Point, Series, Table
from vocaleval.evaluation.experiments.threshold import curve

Document = Mapping[str, Any]


def threshold_title(document: Document) -> str:
    """Say whose thresholds these are, and what they rest on."""
    return (
        f"Thresholds of {document['model']}, from {document['trials']:,} trials for each category "
        f"and {document['speakers']} {'speaker' if document['speakers'] == 1 else 'speakers'}"
    )


def threshold_table(document: Document) -> Table:
    """Lay out each category's threshold beside the benchmark's tiers."""
    entries = document["thresholds"]
    rows = [
        [
            *(entry["category"], _threshold(entry), _interval(entry), entry["unit"]),
            " / ".join(map(_number, entry["tiers"])),
            f"{entry['increase_share']:.0%}",
        ]
        for entry in entries
    ]
    lines = ["A threshold is the smallest change that is answered rightly 75% of the time."]
    lines += [f"{entry['category']}: {entry['meaning']}." for entry in entries]
    columns = ["category", "threshold", INTERVAL, "unit", "tiers", "says increase"]
    return Table(columns, [rows], "\n".join(lines))


def threshold_plots(document: Document) -> list[Curves]:
    """Plot each category's trials, and the curve that was fitted to them."""
    return list(map(threshold_plot, document["thresholds"]))


def _number(value: float) -> str:
    return f"{value:.3g}"


def _threshold(entry: Document) -> str:
    if entry["status"] == curve.BELOW:
        return f"below {_number(entry['weakest'])}"
    if entry["status"] == curve.ABOVE:
        return f"none up to {_number(entry['strongest'])}"
    return "undecided" if entry["threshold"] is None else _number(entry["threshold"])


def _interval(entry: Document) -> str:
    if not entry["interval"]:
        return "-"
    low, high = entry["interval"]
    below = "below " if math.isclose(low, entry["weakest"]) else ""
    above = "above " if math.isclose(high, entry["strongest"]) else ""
    return f"{below}{_number(low)} to {above}{_number(high)}"


def threshold_text(entry: Document) -> str:
    """Give one category's threshold with its unit, and any interval."""
    if entry["status"] == curve.UNDECIDED:
        return _threshold(entry)
    ends = f" ({_interval(entry)})" if entry["interval"] else ""
    return f"{_threshold(entry)} {entry['unit']}{ends}"


def threshold_plot(entry: Document) -> Curves:
    """Plot one category."""
    unit, low, high = entry["unit"], entry["weakest"], entry["strongest"]
    trials = [
        Point(
            level["strength"],
            level["correct"] / level["trials"],
            label=f"{level['correct']} of {level['trials']} at {_number(level['strength'])} {unit}",
            weight=level["trials"],
        )
        for level in entry["levels"]
    ]
    fitted = [Point(strength, value) for strength, value in entry["curve"]]
    series = [Series("fitted curve", fitted, "fit"), Series("trials, by area", trials, "dots")]
    firsts = (1, 2, 5) if high / low < 200 else (1,)
    values = (first * 10.0**power for power in range(-3, 3) for first in firsts)
    ticks = [(value, _number(value)) for value in values if low <= value <= high]
    return Curves(
        entry["category"],
        Axis(f"size of the change ({unit})", low, high, ticks, is_log=True),
        series,
        [("chance", 0.5), ("75%", curve.CRITERION)],
        f"Threshold: {threshold_text(entry)}. It is {entry['meaning']}.",
        mark=entry["threshold"] and (entry["threshold"], entry["interval"]),
    )
