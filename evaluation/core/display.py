"""Tables and plots as values, which the report and the command line render."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

INTERVAL = "95% interval"


@dataclass(frozen=True)
class Table:
    """Sections of rows under column headings, and a note."""

    columns: list[str]
    sections: list[list[list[str]]]
    note: str = ""


@dataclass(frozen=True)
class Bars:
    """A bar chart of proportions, each with any interval, and a line at ``reference``."""

    title: str
    rows: Sequence[tuple[str, float, Sequence[float] | None]]
    reference: float | None = None
    note: str = ""
    kind: str = "bars"


class HeatmapCell(NamedTuple):
    """A number in a grid, as it is shown, and a shade from -1 to 1."""

    value: float
    text: str
    shade: float


@dataclass(frozen=True)
class Heatmap:
    """A grid, in which None is an empty cell. ``down`` and ``across`` name its axes."""

    title: str
    columns: list[str]
    rows: dict[str, list[HeatmapCell | None]]
    note: str = ""
    down: str = ""
    across: str = ""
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
    """Accuracy along an axis, with named horizontal ``levels``.

    ``mark`` is a value of the axis to point out, with any interval.
    """

    title: str
    axis: Axis
    series: Sequence[Series]
    levels: Sequence[tuple[str, float]] = ()
    note: str = ""
    mark: tuple[float, Sequence[float] | None] | None = None
    kind: str = "curves"

    @property
    def is_broad(self) -> bool:
        """True if a line has so many points that the plot takes a page's whole width."""
        return any(series.style == "line" and len(series.points) > 16 for series in self.series)


Plot = Bars | Heatmap | Curves


@dataclass(frozen=True)
class Statement:
    """One line of an open-ended answer or of its reference, with a judge's verdicts on it.

    Each verdict is a label, and whether that label is favourable.
    """

    text: str
    prefix: str = ""
    verdicts: Sequence[tuple[str, bool]] = ()


def format_metric(key: str, value: float | None) -> str:
    """Show a count as it is, a correlation to three places, and anything else as a percentage."""
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.3f}" if key.endswith(("tau", "auc")) else f"{value:.1%}"


def format_interval(ends: Sequence[float] | None, absent: str = "-") -> str:
    """Show an interval as two percentages."""
    return f"{ends[0]:.1%} to {ends[1]:.1%}" if ends else absent


def format_p(p_value: float) -> str:
    """Show a p-value to three places."""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
