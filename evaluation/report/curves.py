"""Where the parts of a plot of curves go, in the coordinates of its SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vocaleval.evaluation.core.display import Curves, Point


@dataclass(frozen=True)
class Frame:
    """The plotting area of one figure. Accuracy runs from 25%, or from 0 if it must."""

    figure: Curves
    height, left, top, bottom = 235, 40, 10, 195

    @property
    def is_broad(self) -> bool:
        """True if a line has so many points that the figure takes a whole row."""
        return any(s.style == "line" and len(s.points) > 16 for s in self.figure.series)

    @property
    def width(self) -> int:
        """The width of the whole figure."""
        return 900 if self.is_broad else 420

    @property
    def right(self) -> int:
        """Where the area ends, and the names of the levels start."""
        return self.width - 52

    @property
    def y_ticks(self) -> list[float]:
        """The quarters that the vertical axis covers."""
        values = [point.y for series in self.figure.series for point in series.points]
        lowest = min([*values, *(value for _, value in self.figure.levels), 0.25])
        return [quarter / 4 for quarter in range(math.floor(lowest * 4), 5)]

    def x(self, value: float) -> float:
        """Place a value of the horizontal axis."""
        axis = self.figure.axis
        at, low, high = map(math.log if axis.is_log else float, (value, axis.low, axis.high))
        return round(self.left + (self.right - self.left) * (at - low) / (high - low), 1)

    def y(self, value: float) -> float:
        """Place an accuracy. One below the axis, as an interval's end may be, is put on it."""
        low = self.y_ticks[0]
        return round(self.bottom - (self.bottom - self.top) * max(value - low, 0) / (1 - low), 1)

    def line(self, points: Sequence[Point]) -> str:
        """Return the corners of a line through some points."""
        return " ".join(f"{self.x(point.x)},{self.y(point.y)}" for point in points)

    def band(self, points: Sequence[Point]) -> str:
        """Return the corners of the area between the ends of the points' intervals."""
        lows = [Point(point.x, point.ends[0]) for point in points if point.ends]
        highs = [Point(point.x, point.ends[1]) for point in points if point.ends]
        return self.line([*lows, *reversed(highs)])

    def radius(self, point: Point) -> float:
        """Return the radius of a dot, whose area shows its weight."""
        return round(min(14, 1.3 * math.sqrt(point.weight)), 1) if point.weight else 2.4
