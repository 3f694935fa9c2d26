"""Tables and plots as values, which the report and the command line render."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vocaleval.metrics.measures import Measure, measure_of

INTERVAL = "95% interval"


@dataclass(frozen=True)
class Table:
    """Sections of rows under column headings, and a note."""

    columns: list[str]
    sections: list[list[list[str]]]
    note: str = ""

    @property
    def rows(self) -> list[list[str]]:
        """The rows of all its sections."""
        return [row for section in self.sections for row in section]

    @property
    def text_columns(self) -> set[int]:
        """The positions of the first column, and of any other that holds no numbers."""
        cells = ((at, cell) for row in self.rows for at, cell in enumerate(row))
        numbers = {at for at, cell in cells if at and cell.startswith(tuple("0123456789+-<$"))}
        return set(range(len(self.columns))) - numbers


@dataclass(frozen=True)
class Bars:
    """A bar chart, with any intervals and a line at ``reference``. No ``metric`` means shares.

    ``tones`` tells up to three kinds of row apart, by a number for each row.
    """

    title: str
    rows: Sequence[tuple[str, float, Sequence[float] | None]]
    reference: float | None = None
    note: str = ""
    metric: str = ""
    tones: Sequence[int] = ()
    kind: str = "bars"

    @property
    def measure(self) -> Measure:
        """How to read the values."""
        return measure_of(self.metric)

    @property
    def limits(self) -> tuple[float, float]:
        """The ends of the axis. It starts at 0, unless something is below that."""
        drawn = [self.reference or 0.0]
        drawn += [x for _, value, ends in self.rows for x in (value, *(ends or ()))]
        low, high = self.measure.low if min(drawn) < 0 else 0.0, self.measure.high
        return low, high if math.isfinite(high) else 1.05 * max(drawn) or 1.0

    def place(self, value: float) -> float:
        """Return how far along the axis a value is, from 0 to 1."""
        low, high = self.limits
        return (value - low) / (high - low)


class HeatmapCell(NamedTuple):
    """A number in a grid, as it is shown, and a shade from -1 to 1.

    A ``remark`` goes under the number. ``figures`` are further columns of the plot's CSV.
    """

    value: float
    text: str
    shade: float
    remark: str = ""
    is_outlined: bool = False
    figures: Mapping[str, float | None] = {}


@dataclass(frozen=True)
class Heatmap:
    """A grid, in which None is an empty cell. ``down`` and ``across`` name its axes.

    With ``is_centred``, a shade of 0 is mid-grey on paper even if no cell is below it.
    """

    title: str
    columns: list[str]
    rows: dict[str, list[HeatmapCell | None]]
    note: str = ""
    down: str = ""
    across: str = ""
    is_centred: bool = False
    kind: str = "heat"


@dataclass(frozen=True)
class Point:
    """An accuracy at some place on an axis, with any interval, label and number of trials."""

    x: float
    y: float
    ends: Sequence[float] | None = None
    label: str = ""
    weight: int = 0


@dataclass(frozen=True)
class Series:
    """Drawn as a ``line`` with a band, a faint ``control``, a smooth ``fit`` or ``dots``."""

    name: str
    points: Sequence[Point]
    style: str = "line"


@dataclass(frozen=True)
class Axis:
    """A horizontal axis. Each tick is a value and its label."""

    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    is_log: bool = False


@dataclass(frozen=True)
class Curves:
    """A ``metric`` along an axis, with named horizontal ``levels``.

    ``mark`` is a value of the axis to point out, with any interval.
    """

    title: str
    axis: Axis
    series: Sequence[Series]
    levels: Sequence[tuple[str, float]] = ()
    note: str = ""
    mark: tuple[float, Sequence[float] | None] | None = None
    metric: str = "accuracy"
    kind: str = "curves"

    @property
    def is_broad(self) -> bool:
        """True if a line has so many points that the plot takes a page's whole width."""
        return any(series.style == "line" and len(series.points) > 16 for series in self.series)


@dataclass(frozen=True)
class Scatter:
    """Labelled points: a metric with any intervals, against what ``across`` names."""

    title: str
    across: str
    metric: str
    points: Sequence[Point]
    note: str = ""
    kind: str = "scatter"


Plot = Bars | Heatmap | Curves | Scatter


@dataclass(frozen=True)
class Statement:
    """One line of an open-ended answer or of its reference, with a judge's verdicts on it.

    Each verdict is a label, and whether that label is favourable.
    """

    text: str
    prefix: str = ""
    verdicts: Sequence[tuple[str, bool]] = ()


def format_metric(key: str, value: float | None) -> str:
    """Show a count as it is, a share as a percentage, and anything else to three places."""
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    measure = measure_of(key)
    return measure.number(value) + ("%" if measure.is_share else "")


def format_interval(ends: Sequence[float] | None, absent: str = "-", *, metric: str = "") -> str:
    """Show the interval of a metric, which by default is a share."""
    return " to ".join(format_metric(metric, float(end)) for end in ends) if ends else absent


def format_difference(metric: str, *values: float | None) -> str:
    """Show a difference with its sign, or else the two ends of its interval."""
    return " to ".join(measure_of(metric).number(v, "+") for v in values if v is not None) or "-"


def format_p(p_value: float) -> str:
    """Show a p-value to three places."""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
