"""How a person would read a reply. It never changes a score: it counts the official quirks.

Each function returns None where it is unsure, so that a count errs on the low side.
"""

import re

from vocaleval.metrics.json_replies import json_object
from vocaleval.metrics.limits import within_limits
from vocaleval.metrics.vocalcoach.labels import SCORER_NAMES, TEXT_NAMES
from vocaleval.metrics.vocalcoach.parsers import LABEL_KEYS, LIST_KEYS, in_range, stated_winner

_NAMES = TEXT_NAMES | SCORER_NAMES
_SIDE = r"\b(?:(?i:audio [ab])|[AB])\b"
_VERDICTS = re.compile(
    rf"\A\W{{0,4}}({_SIDE})(?:[^\w ]|\Z)"
    rf"|({_SIDE})\W{{1,3}}(?:is|was|sounds)(?: (?!not\b)\w{{1,12}}){{0,3}} (?:better|winner|best)\b"
    rf"|\b(?i:winner|choose|prefer|pick|better \w{{1,12}} is)(?: is)?\W{{1,5}}({_SIDE})"
)
_SCORE = re.compile(
    r"(?:\A|score(?:_0_5)?\W{1,5}(?:is |of )?)(\d(?:\.\d{1,6})?)(?!\d|\.\d| ?(?:/|out of) ?[^5 ])",
    re.IGNORECASE,
)


def plain_top3(reply: str | None) -> list[str] | None:
    """Return the labels in the order written, without filling a short list from the rationale."""
    return _labels(reply, LIST_KEYS)[:3] or None


def plain_segment(reply: str | None) -> str | None:
    """Return the first label written."""
    return next(iter(_labels(reply, LABEL_KEYS)), None)


def plain_winner(reply: str | None) -> str | None:
    """Return the side of a reply such as "B.", or "Audio B is better"."""
    text = within_limits(reply).strip()
    sides = {"".join(groups)[-1].upper() for groups in _VERDICTS.findall(text)}
    return stated_winner(text) or (sides.pop() if len(sides) == 1 else None)


def plain_score(reply: str | None) -> float | None:
    """Return a score out of 5 that starts the reply, or follows the word "score"."""
    text = within_limits(reply).strip()
    # "1. Pitch" starts a list, not a score.
    found = _SCORE.search(text, 1 if re.match(r"\d[.)] ?[^\W\d]", text) else 0)
    return in_range(float(found[1])) if found else None


def _labels(reply: str | None, keys: tuple[str, ...]) -> list[str]:
    text = within_limits(reply)
    fields = json_object(text)
    stated = next((fields[key] for key in keys if fields.get(key)), text)
    words = re.findall(r"[A-Z_]+", str(stated).upper())
    return list(dict.fromkeys(_NAMES[word] for word in words if word in _NAMES))
