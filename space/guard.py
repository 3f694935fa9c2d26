"""What a visitor may send: their own uploads, and never a path or an address."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gradio.utils import get_upload_folder
from starlette.responses import JSONResponse

MAX_UPLOAD_BYTES = 50_000_000
KEPT_SECONDS = 600

_MAX_BODY_BYTES = 1 << 16
# Routes that fetch, forward, list or convert something that the request names.
_CLOSED = (
    *("/gradio_api/proxy=", "/gradio_api/file/", "/gradio_api/deep_link"),
    *("/gradio_api/component_server", "/gradio_api/process_recording"),
)
_FILE = "/gradio_api/file="


class UploadsOnly:
    """ASGI middleware. Gradio itself would download any address given in place of an upload.

    An upload is served back only if its name ends in one of the ``playable`` suffixes.
    """

    def __init__(self, app: Any, playable: tuple[str, ...] = ()) -> None:
        self._app, self._playable = app, playable

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        """Pass a request on, or refuse it."""
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        route, body = scope["path"], None
        _, is_file, name = route.partition(_FILE)
        # The recorder plays an upload back from its address, which only its sender is told.
        is_allowed = not is_file or (_is_upload(name) and name.lower().endswith(self._playable))
        is_allowed = is_allowed and not any(closed in route for closed in _CLOSED)
        if is_allowed and scope["method"] == "POST" and not route.endswith("/gradio_api/upload"):
            body = await _body(receive)
            is_allowed = body is not None and _names_only_uploads(body)
        if not is_allowed:
            refusal = JSONResponse({"error": "Only a file that you upload can be used."}, 403)
            await refusal(scope, receive, send)
            return

        async def replay() -> Any:
            nonlocal body
            if body is None:
                return await receive()
            message, body = {"type": "http.request", "body": body}, None
            return message

        await self._app(scope, replay, send)


async def _body(receive: Any) -> bytes | None:
    body, more = b"", True
    while more and len(body) <= _MAX_BODY_BYTES:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body", False)
    return body if len(body) <= _MAX_BODY_BYTES else None


def _names_only_uploads(body: bytes) -> bool:
    try:
        return all(map(_is_upload, _paths(json.loads(body or b"null"))))
    except (ValueError, RecursionError):
        return False


def _paths(value: Any) -> Iterator[Any]:
    if isinstance(value, dict) and "path" in value:
        yield value["path"]
    for child in (
        value.values() if isinstance(value, dict) else value if type(value) is list else ()
    ):
        yield from _paths(child)


def _is_upload(name: Any) -> bool:
    if not isinstance(name, str) or "\0" in name or not Path(name).is_absolute():
        return False
    return Path(name).resolve().is_relative_to(Path(get_upload_folder()).resolve())
