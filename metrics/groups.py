"""Grouping items by a column, for breakdowns."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

UNKNOWN = "unknown"


def positions_by(rows: Iterable[Mapping[str, Any]], column: str) -> dict[str, list[int]]:
    """Return the positions of the rows that have each value. An empty value is ``unknown``.

    Examples:
        >>> positions_by([{"tier": "low"}, {}, {"tier": "low"}], "tier")
        {'low': [0, 2], 'unknown': [1]}
    """
    groups: dict[str, list[int]] = {}
    for position, row in enumerate(rows):
        groups.setdefault(row.get(column) or UNKNOWN, []).append(position)
    return groups


def codes_of(values: Iterable[object]) -> NDArray[np.intp]:
    """Number the distinct values from 0, in the order in which they first come.

    Examples:
        >>> codes_of("baab").tolist()
        [0, 1, 1, 0]
    """
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.intp)
