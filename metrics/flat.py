"""Nested scores as one flat dict of numbers, for experiment trackers."""

import hashlib
import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

# MLflow is the strictest tracker: a key is a path of at most 250 of these characters.
_REFUSED = re.compile(r"[^\w -]")
_MAX_NAME_CHARACTERS = 40
_HASHED = re.compile(r"-[0-9a-f]{8}\Z")


def flatten(scores: Mapping[str, Any]) -> dict[str, float]:
    """Return every finite number in nested dicts, under the names on its path joined by ``/``.

    Text, lists, booleans and undefined values are left out.

    Examples:
        >>> flatten({"accuracy": 0.5, "auc": None, "by_tier": {"low": {"n_rows": 4}}})
        {'accuracy': 0.5, 'by_tier/low/n_rows': 4}
    """
    flat: dict[str, float] = {}
    for name, value in scores.items():
        key = _safe_name(name)
        if isinstance(value, Mapping):
            flat |= {f"{key}/{path}": number for path, number in flatten(value).items()}
        elif isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
            flat[key] = int(value) if isinstance(value, Integral) else float(value)
    return flat


def _safe_name(name: str) -> str:
    """Return a name that trackers accept. A hash keeps changed names, such as B+ and B#, apart."""
    safe = _REFUSED.sub("_", name)[:_MAX_NAME_CHARACTERS]
    if name and safe == name and not _HASHED.search(name):
        return name
    return f"{safe}-{hashlib.sha256(name.encode('utf-8', 'surrogatepass')).hexdigest()[:8]}"
