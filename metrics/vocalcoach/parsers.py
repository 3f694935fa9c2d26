"""The official reading of raw replies. Each parser takes time linear in the reply's length."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from vocaleval.metrics.json_replies import json_object, unfenced
from vocaleval.metrics.limits import within_limits
from vocaleval.metrics.vocalcoach.labels import TEXT_NAMES

LIST_KEYS = ("top3_issues", "issues", "categories", "prediction", "labels")
LABEL_KEYS = ("category", "prediction", "main_problem", "issue")
SCORE_KEYS = ("quality_score_0_5", "qualityScore_0_5", "qualityScore")

_RANK = {name: rank for rank, name in enumerate(TEXT_NAMES)}
_SEPARATOR = re.compile(r"[,;/\n]++|\s\d++[.)]")
_LETTERS = re.compile(r"[A-Z_]+")
_KEYWORD = re.compile(r"\b(?:winner|better|choose|selected)\b", re.IGNORECASE)
_A_OR_B = re.compile(r"[abAB]")
_SIDE = re.compile(r"(?:audio\s++)?([ab])\b", re.IGNORECASE)
_DECIMAL = r"[+-]?(?:\d++(?:\.\d*+)?|\.\d++)"
_NUMBER = rf"{_DECIMAL}(?:e[+-]?\d++)?"
_OUT_OF = r"\s*+(?:/|out\s++of)\s*+"
_FIELD_SCORE = re.compile(rf"({_NUMBER})(?:{_OUT_OF}({_NUMBER}))?", re.IGNORECASE)
_BARE_SCORE = re.compile(rf"({_DECIMAL})(?:{_OUT_OF}5)?", re.IGNORECASE)


def parse_top3(reply: str | None, limit: int = 3) -> list[str]:
    """Return up to three labels, worst first.

    Each piece of the listed issues, or else of the text, gives one label. A list that comes
    out short is filled from the whole reply, its rationale included.

    Examples:
        >>> parse_top3("Expression, breath, rhythm")
        ['EXPRESSION', 'BREATH', 'RHYTHM']
    """
    text = within_limits(reply)
    labels: dict[str, None] = {}
    for label in _candidates(text):
        labels[label] = None
        if len(labels) == limit:
            break
    return list(labels)


def parse_segment(reply: str | None) -> str | None:
    """Return one label. Where a piece has several, the fixed scan order decides."""
    fields = json_object(within_limits(reply))
    stated = filter(None, (_label_of(fields.get(key)) for key in LABEL_KEYS))
    return next(stated, None) or next(iter(parse_top3(reply, limit=1)), None)


def side(value: object) -> str | None:
    """Return A or B for exactly those, or ``Audio A`` or ``Audio B``, in any case."""
    name = str(value).strip().upper().removeprefix("AUDIO ")
    return name if name in ("A", "B") else None


def stated_winner(text: str) -> str | None:
    """Return the side in the object's ``winner``, or alone on the first line."""
    first_line = next(iter(text.strip().splitlines()), "")
    return side(json_object(text).get("winner")) or side(first_line)


def parse_winner(reply: str | None) -> str | None:
    """Return A, B or None.

    Without a stated winner, the first letter a or b after a keyword decides, if it ends a word.
    So "Audio B is better" is unparsed, and "B is better, with a steadier line" is A.
    """
    text = within_limits(reply)
    if winner := stated_winner(text):
        return winner
    position = 0
    while (keyword := _KEYWORD.search(text, position)) and (
        letter := _A_OR_B.search(text, keyword.end())
    ):
        if found := _SIDE.match(text, letter.start()):
            return found[1].upper()
        position = letter.start()  # Keywords before this letter would only find it again.
    return None


def parse_score(reply: str | None, protocol: str = "main") -> float | None:
    """Return a quality score from 0 to 5, or None. Nothing is clipped.

    The main protocol needs the JSON field. The simple one also takes a reply that is a number.
    """
    text = within_limits(reply).strip()
    if protocol == "simple" and (bare := _BARE_SCORE.fullmatch(text)):
        return in_range(float(bare[1]))
    fields = _score_object(text)
    value = next((fields[key] for key in SCORE_KEYS if fields.get(key) is not None), None)
    if isinstance(value, str) and (written := _FIELD_SCORE.fullmatch(value.strip())):
        return in_range(float(written[1])) if float(written[2] or 5) == 5 else None
    return in_range(value)


def in_range(value: object) -> float | None:
    """Return a number from 0 to 5 as a float, and None for anything else."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value <= 5 else None


def _candidates(text: str) -> Iterator[str]:
    fields = json_object(text)
    listed = next((fields[key] for key in LIST_KEYS if key in fields), None)
    yield from filter(None, map(_label_of, _pieces(listed) or _pieces(text)))
    yield from _in_scan_order(re.findall(r"\w+", text.upper()))


def _pieces(value: Any) -> list[Any]:
    if isinstance(value, dict | list):
        return list(value.values() if isinstance(value, dict) else value)
    return [] if value is None else _SEPARATOR.split(str(value))


def _label_of(piece: object) -> str | None:
    return next(iter(_in_scan_order(_LETTERS.findall(str(piece).upper()))), None)


def _in_scan_order(words: Iterable[str]) -> list[str]:
    return [TEXT_NAMES[word] for word in sorted(_RANK.keys() & words, key=_RANK.__getitem__)]


def _score_object(text: str) -> dict[str, Any]:
    """Take the first of four readings that is any JSON at all. Only an object will do."""
    text = unfenced(text)
    opening = re.search(r"[{\[]", text)
    span = text[opening.start() : max(text.rfind("}"), text.rfind("]")) + 1] if opening else ""
    for candidate in (text, _unescaped(text), span, _unescaped(span)):
        try:
            value = json.loads(candidate)
        except (ValueError, RecursionError):
            continue
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        return value if isinstance(value, dict) else {}
    return {}


def _unescaped(text: str) -> str:
    if '\\"' not in text and "\\n" not in text:
        return ""
    return text.replace('\\"', '"').replace("\\n", "\n").replace("\\t", "\t")
