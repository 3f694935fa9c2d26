"""The official scorer's reading of ready-made predictions, whose rules differ from raw text's."""

import re
from collections.abc import Mapping
from typing import Any

from vocaleval.metrics.json_replies import json_object
from vocaleval.metrics.limits import within_limits
from vocaleval.metrics.vocalcoach import labels
from vocaleval.metrics.vocalcoach.parsers import in_range, side, stated_winner

Fields = Mapping[str, Any]

_SCORE_KEYS = ("quality_score_0_5", "score", "quality_score")
_WINNER_IS = re.compile(r"""winner["']?\s*+[:=]\s*+["']?([ab])""", re.IGNORECASE)


def has_failed(row: Fields) -> bool:
    """Tell whether a row's ``status`` voids it."""
    return str(row.get("status")).lower() in ("error", "failed", "failure")


def read_top3(row: Fields) -> list[str]:
    """Return the first three valid labels."""
    return labels.normalise_list(_first(row, "top3_issues", "prediction"))[:3]


def read_segment(row: Fields) -> str | None:
    """Return the label."""
    return labels.normalise(_first(row, "category", "segment_category", "prediction"))


def read_winner(row: Fields) -> str | None:
    """Return the side. A ``winner`` key is final, even when it is null.

    Without it the text is read, by a rule that takes "winner: Audio B" for A.
    """
    if "winner" in row:
        return side(row["winner"])
    text = _text(row)
    found = _WINNER_IS.search(text)
    return stated_winner(text) or (found[1].upper() if found else None)


def read_score(row: Fields) -> float | None:
    """Return the first score that is a number. The text is read only if there is no such key."""
    given = [row[key] for key in _SCORE_KEYS if key in row]
    if not given:
        text = _text(row)
        if fields := json_object(text):
            return None if fields.get("error") or has_failed(fields) else read_score(fields)
        given = [text]
    for value in given:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            continue
        return None if isinstance(value, bool) else in_range(number)
    return None


def _first(row: Fields, *keys: str) -> Any:
    return next((row[key] for key in keys if key in row), None)


def _text(row: Fields) -> str:
    return within_limits(str(row.get("response_text") or row.get("text") or ""))
