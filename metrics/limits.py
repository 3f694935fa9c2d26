"""Limits on what is parsed: its length and its nesting. They are far above real use."""

import re
from itertools import accumulate
from typing import Any

MAX_REPLY_CHARACTERS = 4 * 2**20
MAX_NESTING = 100

_STRING_OR_OTHER = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|[^"\[\]{}]++', re.DOTALL)


def _too_deep(text: str) -> bool:
    """Tell whether brackets outside JSON strings nest past the limit."""
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return False
    steps = (1 if bracket in "[{" else -1 for bracket in _STRING_OR_OTHER.sub("", text))
    return any(depth > MAX_NESTING for depth in accumulate(steps, lambda a, b: max(0, a + b)))


def value_too_deep(value: Any) -> bool:
    """Tell whether parsed JSON nests past the limit. Long strings cost nothing here."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        if not (nested := [entry for entry in level if type(entry) in (dict, list)]):
            return False
        level = [x for entry in nested for x in (entry.values() if type(entry) is dict else entry)]
    return True


def within_limits(reply: str | None) -> str:
    """Return a reply to parse. One that failed, or is past a limit, reads as empty."""
    return "" if reply is None or len(reply) > MAX_REPLY_CHARACTERS or _too_deep(reply) else reply
