"""What ``threshold`` returns, and its table and psychometric curves."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vocaleval.evaluation.core.display import INTERVAL, Axis, Curves, Point, Series, Table
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.experiments.threshold import curve
from vocaleval.evaluation.report.value import Report, Topic
from vocaleval.evaluation.result import ExperimentResult

if TYPE_CHECKING:
    from pandas import DataFrame

Document = Mapping[str, Any]

_MEANINGS = {
    "tiers": "The benchmark's three fixed sizes of change, in the same unit.",
    "says increase": "The share of answers that say so. An unbiased model is near 50%.",
    "trials, by area": "The accuracy at each size that was played. A larger dot has more trials.",
}


@dataclass(frozen=True, kw_only=True)
class Thresholds(ExperimentResult):
    """What ``threshold`` found. ``thresholds.json`` holds the same fields.

    Attributes:
        model: The model's name.
        signature: Everything but the model that can change the numbers.
        seed: The seed that ordered the trials.
        trials: The budget of each category.
        speakers: How many speakers were played.
        thresholds: Each ``category``, with its ``threshold`` (None unless it was measured),
            ``interval``, ``unit`` and ``status``, its trials as ``levels``, and its ``curve``.
        warnings: What a reader should know.
    """

    topic = Topic(
        "thresholds",
        "Thresholds",
        "how large must a change be for the model to hear it?",
        "A threshold is the smallest change that is answered rightly 75% of the time, so a lower "
        "one is sharper hearing. Each curve shows how accuracy rises as the change grows. The "
        "upright line marks the threshold, within its 95% interval.",
    )

    model: str
    signature: str
    seed: int
    trials: int
    speakers: int
    thresholds: list[dict[str, Any]]
    warnings: list[str]

    def to_pandas(self) -> "DataFrame":
        """Return a row for each category, without its trials and its curve."""
        import pandas

        return pandas.DataFrame(self.thresholds).drop(columns=["levels", "curve"])

    def as_report(self) -> Report:
        """Lay out each category's threshold, its trials and its fitted curve."""
        speakers = f"{self.speakers} {'speaker' if self.speakers == 1 else 'speakers'}"
        trials = f"{self.trials:,} trials for each category"
        return Report(
            f"Thresholds of {self.model}, from {trials} and {speakers}",
            self.to_dict(),
            Signature.parse(self.signature),
            [_table(self.thresholds)],
            list(map(threshold_plot, self.thresholds)),
            warnings=self.warnings,
            meanings=_MEANINGS,
            leads_with_plots=True,
        )


def _table(entries: Sequence[Document]) -> Table:
    """Lay out each category's threshold beside the benchmark's tiers."""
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
