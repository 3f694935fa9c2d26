"""Telling from a file's rows whether its replies are to the official prompt."""

from collections.abc import Sequence

from vocaleval.evaluation.benchmarks.vocalgrad import few_shot
from vocaleval.evaluation.benchmarks.vocalgrad.variants import Variant
from vocaleval.evaluation.tasks.predictions import is_set, settings_in
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.tables import Row

# One row of an earlier kind decides for the whole file.
_ORIGINS = ("other", "ours", "unknown", "official")


def prompt_origin(matched: Sequence[tuple[Item, Row]], design: Variant) -> str:
    """Return ``official`` if every row shows the variant's official prompt, or else what it is."""
    return min((_origin(item, row, design) for item, row in matched), key=_ORIGINS.index)


def _origin(item: Item, row: Row, design: Variant) -> str:
    if (recorded := row.text("prompt_origin")) not in ("", "official"):
        return recorded if recorded in _ORIGINS else "other"
    if _asks_otherwise(row, design):
        return "other"
    text = row.text("prompt").replace("\r\n", "\n")
    if not text or not item.columns["category"]:
        return "unknown"
    question = design.wording(item.columns)[0]
    if design.clips > 1 and not recorded:
        return "official" if few_shot.is_official_row_prompt(text, item, question) else "other"
    return "official" if text == question else "other"


def _asks_otherwise(row: Row, design: Variant) -> bool:
    """Look for what changes a request, though the row's ``prompt`` may not show it."""
    for name, value in settings_in(row, "prompt_settings").items():
        if is_set(value) and not design.prompt_settings.get(name):
            return True
        if name == "audio_before_text" and design.audio_first and not is_set(value):
            return True
    if design.clips == 1 and is_set(row.values.get("fewshot")):
        return True
    return design.is_main and is_set(row.values.get("answer_words"))
