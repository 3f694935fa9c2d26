"""What a file's rows say about how their replies were made. Every row counts, not the first."""

from collections.abc import Sequence
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.tasks.predictions.rows import is_set
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.json_values import from_text
from vocaleval.loaders.tables import NO_VALUE, Row

_SAMPLING = ("do_sample", "temperature", "top_p")


def settings_in(row: Row, column: str) -> dict[str, Any]:
    """Read an object of settings: nested, as text in a CSV cell, or as ``column.key`` columns."""
    value = row.values.get(column)
    if isinstance(value, dict):
        return value
    if is_set(value):
        if isinstance(parsed := _parsed(str(value)), dict):
            return parsed
        raise InputError(
            f"{row.where}: {column} is {value!r:.40}. Give a JSON object, or leave it empty."
        )
    prefix = f"{column}."
    return {
        name.removeprefix(prefix): _parsed(cell) if isinstance(cell, str) else cell
        for name, cell in row.values.items()
        if name.startswith(prefix)
    }


def decoding_of(rows: Sequence[Row]) -> dict[str, Any] | None:
    """Return the rows' decoding, or None if none records it. Settings that vary are ``mixed``."""
    decodings = [settings_in(row, "decoding") | _sampling(row) for row in rows]
    merged = {}
    for key in dict.fromkeys(key for decoding in decodings for key in decoding):
        first = decodings[0].get(key)
        is_constant = all(decoding.get(key) == first for decoding in decodings)
        merged[key] = first if is_constant else "mixed"
    return merged or None


def exported_deviations(rows: Sequence[Row]) -> list[str]:
    """Return what ``export`` recorded about a run that was not official, as one deviation."""
    reasons = dict.fromkeys(str(row.values.get("deviations") or "") for row in rows)
    if not (given := [reason for reason in reasons if is_set(reason)]):
        return []
    return [f"Rows were exported from a run that was not official: {given[0]:.1000}"]


def unofficial_settings(rows: Sequence[Row], budgets: Sequence[int]) -> dict[tuple[str, str], Row]:
    """Find each system prompt, sampling or other budget that rows record, with its first row."""
    standard, found = (None, *budgets), dict[tuple[str, str], Row]()
    for row in rows:
        config = settings_in(row, "generation_config")
        budget = _parsed(row.text("max_new_tokens", "max_tokens")) or config.get("max_new_tokens")
        is_ours = "request_hash" in row.values  # The summary reports our own rows' room.
        settings = {
            "a system prompt": row.values.get("system_prompt"),
            "room for reasoning": None if is_ours else row.values.get("reasoning_budget"),
            "sampling": config if is_set(config.get("do_sample")) else None,
            "another token budget": None if budget in standard else [budget],
        }
        for what, value in settings.items():
            if is_set(value):
                found.setdefault((what, str(value)), row)
    return found


def recorded_request(rows: Sequence[Row]) -> str | None:
    """Hash any prompts and sampling that rows record, so that only like files share a board."""
    found = {
        (column, str(row.values[column]).strip())
        for row in rows
        for column in ("prompt", "system_prompt", *(_SAMPLING if _sampling(row) else ()))
        if is_set(row.values.get(column))
    }
    return digest(sorted(found))[:7] if found else None


def heard_columns(predictions: Predictions) -> dict[str, dict[str, Any]]:
    """By item id, return the columns that show cut audio. A run with none gets no columns."""
    is_cut = any(predictions.row(item).cut for item in predictions.items)
    return {item.id: lengths(predictions, item) if is_cut else {} for item in predictions.items}


def lengths(predictions: Predictions, item: Item) -> dict[str, Any]:
    """Return how long an item's audio is, and how much of it was supplied and heard."""
    row = predictions.row(item)
    return {
        "audio_seconds": row.audio_seconds,
        "supplied_seconds": row.supplied_seconds,
        "heard_seconds": row.heard_seconds,
    }


def _sampling(row: Row) -> dict[str, bool]:
    """Notice sampling that a row records in a column: ``do_sample``, or else ``temperature``."""
    if flag := row.text("do_sample"):
        is_sampled = is_set(flag)
    else:
        is_sampled = is_set(row.text("temperature").strip("0.,"))
    return {"do_sample": True} if is_sampled else {}


def _parsed(text: str) -> Any:
    return None if text.strip().lower() in NO_VALUE else from_text(text)
