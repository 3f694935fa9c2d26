"""Reading the cells that files of replies have in common, whoever wrote them."""

from vocaleval._errors import InputError
from vocaleval.evaluation.messages import Response
from vocaleval.loaders.tables import NO_VALUE, Row

_FALSE = (*NO_VALUE, "0", "0.0", "false", "no")


def is_set(value: object) -> bool:
    """Tell whether a flag or an error cell is set, in JSON or in CSV."""
    if isinstance(value, str | float):
        return str(value).strip().lower() not in _FALSE
    return bool(value)


def read_response(row: Row, item_id: str, columns: tuple[str, ...]) -> Response:
    """Read a row's reply from the first of these columns that it has."""
    column = next((name for name in columns if name in row.values), None)
    error = row.values.get("error")
    text = row.values[column] if column else None
    if column is None and not is_set(error):
        raise InputError(f"{row.where}: there is no reply. Add {columns[0]!r}, null for a failure.")
    if not isinstance(text, str | None):
        raise InputError(
            f"{row.where}: {column} is {text!r:.40}. Give the reply as text, or null for a failure."
        )
    reason = "No reply." if text is None and column == "response" else None
    if is_set(error):
        # The authors' files flag a failure with true, and put its message in the reply.
        reason = text if str(error).lower() == "true" and text else str(error)
    return Response(
        item_id,
        text,
        reason,
        audio_seconds=row.seconds("audio_seconds"),
        heard_seconds=row.seconds("heard_seconds"),
        finish_reason=row.text("finish_reason") or None,
        retried=is_set(row.values.get("retried")),
    )
