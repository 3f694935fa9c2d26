"""Each metric's unit, bounds and direction, which its key decides."""

import math
from dataclasses import dataclass

PERCENT = "%"


@dataclass(frozen=True)
class Measure:
    """How to read a metric.

    Attributes:
        unit: What a value is shown in. A share is shown in ``%``, and a correlation has no unit.
        low: The least value.
        high: The greatest, or infinity if the task's scale decides it.
        lower_is_better: True for an error.
    """

    unit: str = PERCENT
    low: float = 0.0
    high: float = 1.0
    lower_is_better: bool = False

    @property
    def is_share(self) -> bool:
        """True if values are shown as percentages, and differences in percentage points."""
        return self.unit == PERCENT

    @property
    def best(self) -> float:
        """The value of a perfect model."""
        return self.low if self.lower_is_better else self.high

    def gain(self, difference: float) -> float:
        """Return a difference with its sign set so that more is better."""
        return -difference if self.lower_is_better else difference

    def shown(self, value: float) -> float:
        """Return a value, or a difference, in the unit that it is shown in."""
        return 100 * value if self.is_share else value

    def number(self, value: float, sign: str = "") -> str:
        """Write a value or a difference without its unit. With ``sign="+"`` it is always signed."""
        return f"{self.shown(value):{sign}.{1 if self.is_share else 3}f}"

    def amount(self, difference: float) -> str:
        """Write a difference for a sentence."""
        return f"{self.number(difference)} {'points' if self.is_share else self.unit}".strip()


CORRELATION = Measure("", low=-1.0)
_MEASURES = {
    "mae": Measure("scale points", high=math.inf, lower_is_better=True),
    "ece": Measure(lower_is_better=True),
    "auc": Measure(""),
    "alpha": Measure("", low=-math.inf),
    **dict.fromkeys(("pearson", "spearman", "ccc", "tau", "cosine"), CORRELATION),
}


def measure_of(metric: str) -> Measure:
    """Return how to read a metric, by the last word of its key. Any other metric is a share.

    Examples:
        >>> measure_of("system_mae").lower_is_better, measure_of("accuracy").amount(0.125)
        (True, '12.5 points')
    """
    return _MEASURES.get(metric.rpartition("_")[2], Measure())
