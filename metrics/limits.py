"""Limits on the replies that are parsed. They are far above real use, and keep parsing linear."""

import json
import re
from itertools import accumulate
from typing import Any

MAX_REPLY_CHARACTERS = 4 * 2**20
MAX_NESTING = 100

_STRING_OR_OTHER = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|[^"\[\]{}]++', re.DOTALL)


def too_deep(text: str) -> bool:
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
    return "" if reply is None or len(reply) > MAX_REPLY_CHARACTERS or too_deep(reply) else reply


def json_object(text: str) -> dict[str, Any]:
    """Return the JSON from the first ``{`` to the last ``}``, or nothing. There is no repair."""
    try:
        value = json.loads(text[max(0, text.find("{")) : text.rfind("}") + 1])
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def unfenced(text: str) -> str:
    """Unwrap a code fence that encloses the whole of a trimmed text, tagged ``json`` or not."""
    if len(text) >= 6 and text.startswith("```") and text.endswith("```"):
        return re.sub(r"\A(?i:json)", "", text[3:-3]).strip()
    return text
