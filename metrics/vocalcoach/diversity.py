"""How varied a model's feedback is. The definitions are ours; the paper's are unpublished."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from vocaleval.metrics.vocalcoach.claims import Claims

_TEMPLATES = 5
_VARIABLE = re.compile(
    r'["\u201c][^"\u201d]{1,80}["\u201d]'
    r"|(?<!\w)['\u2018][^'\u2019]{1,80}['\u2019](?!\w)"
    r"|\d++(?:[:.]\d++)*+"
)


def diversity(feedback: Sequence[Claims]) -> dict[str, dict[str, Any]]:
    """Describe the diagnoses, and the corrections, of all recordings together.

    Two claims are the same if they have the same words, whatever their case and punctuation.
    They share a template if they differ only in numbers, such as times, and in quoted lyrics.
    """
    return {
        "diagnoses": _describe([c["text"] for claims in feedback for c in claims.diagnoses]),
        "corrections": _describe([c["text"] for claims in feedback for c in claims.prescriptions]),
    }


def _describe(texts: Sequence[str]) -> dict[str, Any]:
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    templates = Counter(map(_template, folded))
    commonest = sorted(templates.items(), key=lambda entry: (-entry[1], entry[0]))[:_TEMPLATES]
    distinct = {tuple(re.findall(r"\w+", text)) for text in folded}
    return {
        "n": len(texts),
        "unique_rate": len(distinct) / len(texts) if texts else None,
        "top5_coverage": sum(count for _, count in commonest) / len(texts) if texts else None,
        "templates": [{"text": text, "count": count} for text, count in commonest],
    }


def _template(text: str) -> str:
    return " ".join(re.findall(r"\w+|#", _VARIABLE.sub(" # ", text)))
