"""Finding the JSON in a reply."""

import json
import re
from typing import Any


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
