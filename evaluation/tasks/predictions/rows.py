"""Reading the columns that all files of predictions share, whichever tool wrote them."""

import math
from collections.abc import Collection
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.requests import Response
from vocaleval.loaders.tables import IF_NOT_DATA, NO_VALUE, Row

_FALSE = (*NO_VALUE, "0", "0.0", "false", "no")
_ABORTED = ("abort", "aborted", "cancelled", "canceled", "error", "timeout", "other")


def is_set(value: object) -> bool:
    """Tell whether a flag or an error cell is set, in JSON or in CSV."""
    if isinstance(value, str | float):
        return str(value).strip().lower() not in _FALSE
    return bool(value)


def require_known(row: Row, name: str, known: Collection[str]) -> str:
    """Check that a row's id is one of the data's."""
    if not name:
        raise InputError(f"{row.where}: the id is empty. Fill it in. {IF_NOT_DATA}")
    if name not in known:
        raise InputError(
            f"{row.where}: unknown id {name!r}. The data has ids such as {next(iter(known))!r}. "
            f"Correct the row, or pass the set that it belongs to as {option('data')}. "
            f"{IF_NOT_DATA}"
        )
    return name


def require_gold(row: Row, name: str, given: str, label: str) -> None:
    """Check a row's own gold label against the data's."""
    if given != label:
        raise InputError(
            f"{row.where}: the gold label of {name!r} is {given!r} here, but {label!r} in the "
            f"data. Correct the row, or check {option('data')}."
        )


def read_response(row: Row, item_id: str, columns: tuple[str, ...]) -> Response:
    """Read a row's reply from the first of these columns that it has. With none, read no reply."""
    column = next((name for name in columns if name in row.values), None)
    error = row.values.get("error", row.values.get("error_message"))
    text = row.values[column] if column else None
    if columns and column is None and not is_set(error):
        raise InputError(f"{row.where}: there is no reply. Add {columns[0]!r}.")
    if not isinstance(text, str | None):
        raise InputError(
            f"{row.where}: {column} is {text!r:.40}. Give the reply as text, or null for a failure."
        )
    reason = "No reply." if column and _is_absent(text, row) else None
    if (finish := row.text("finish_reason")).lower() in _ABORTED:
        reason = f"The reply is unfinished (finish reason {finish!r})."
    if is_set(error):
        # VocalGrad's authors flag a failure with true, and put its message in the reply.
        reason = text if str(error).lower() == "true" and text else str(error)
    usage = row.values.get("usage")
    return Response(
        item_id,
        text,
        reason,
        audio_seconds=row.seconds("audio_seconds"),
        heard_seconds=row.seconds("heard_seconds"),
        supplied_seconds=row.seconds("supplied_seconds"),
        finish_reason=finish or None,
        retried=is_set(row.values.get("retried")),
        joined=is_set(row.values.get("joined")),
        usage={k: n for k, n in usage.items() if type(n) is int} if type(usage) is dict else {},
        raw=raw if isinstance(raw := row.values.get("raw"), str) else None,
        scores=scores if isinstance(scores := row.values.get("scores"), dict) else None,
        choice_scores=_choice_scores(row),
        audio_hash=row.text("audio_hash") or None,
        audio_condition=row.text("audio_condition") or None,
        condition_hash=row.text("condition_hash") or None,
        **_own_fields(row),
    )


def _is_absent(text: str | None, row: Row) -> bool:
    """Tell no reply from an empty one. A CSV cell is blank for both, so the row must show which."""
    if text != "":
        return text is None
    if row.text("status").lower() in ("failed", *_ABORTED):
        return True
    return not (row.is_json or "error" in row.values or row.text("finish_reason"))


def _own_fields(row: Row) -> dict[str, Any]:
    """Read what only our own rows have. Another tool's ``reasoning`` may be part of its answer."""
    if "request_hash" not in row.values:
        return {}
    kinds = {"reasoning": str, "reasoning_budget": int, "caveat": str, "spans": list}
    kinds |= {"latency_seconds": float, "model_seconds": float, "asr_usage": dict, "shared": bool}
    kinds |= {"served_model": str, "ignored": list, "transcript": str}
    return {n: row.values[n] for n, kind in kinds.items() if type(row.values.get(n)) is kind}


def _choice_scores(row: Row) -> dict[str, float] | None:
    if not isinstance(scores := row.values.get("choice_scores"), dict):
        return None
    if not all(_is_finite(value) for value in scores.values()):
        raise InputError(
            f"{row.where}: choice_scores is {scores!r:.80}. Give each answer's log-likelihood."
        )
    return scores


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
