"""A study's web server. It has one address, and neither logs nor stores where a request is from."""

import json
import logging
import secrets
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, describe
from vocaleval._keywords import option
from vocaleval.evaluation.listening.study import NotPlayedError, Study

_log = logging.getLogger("vocaleval")

_MOST_BODY_BYTES = 4096
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; connect-src 'self'; media-src blob:; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serving(study: Study, host: str, port: int | None) -> Iterator[str]:
    """Serve in the background, and yield the link. It stays the same when a study is restarted."""
    settings = study.folder.settings
    port = settings.get("port", 0) if port is None else port
    try:
        server = _Server(study, host, port)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot serve on {host}:{port} ({describe(error)}). Stop what is using it, or choose "
            f"another {option('host')} or {option('port')}."
        ) from None
    with server:
        study.folder.save(port=server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        name = socket.gethostname() if host == "0.0.0.0" else host
        try:
            yield f"http://{name}:{server.server_port}/{settings['link']}"
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, study: Study, host: str, port: int) -> None:
        page, script = (Path(__file__).with_name(f"page.{end}") for end in ("html", "js"))
        self.study, self.page = study, page.read_bytes().replace(b"SCRIPT", script.read_bytes())
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Report a fault without the listener's address. Their page sends the request again."""
        if (error := sys.exception()) and not isinstance(error, ConnectionError | TimeoutError):
            _log.warning("A listener is waiting, since their request failed: %s", describe(error))


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 60

    def do_GET(self) -> None:
        if self._has_link():
            self._send(HTTPStatus.OK, self.server.page, "text/html")

    def do_POST(self) -> None:
        if not self._has_link():
            return
        try:
            if not 0 < (size := int(self.headers.get("Content-Length", 0))) <= _MOST_BODY_BYTES:
                raise ValueError("The request is empty or too large.")
            if not isinstance(request := json.loads(self.rfile.read(size)), dict):
                raise ValueError("The request is not an object.")
            shown = self.server.study.respond(request)
        except NotPlayedError:
            self._send(HTTPStatus.TOO_EARLY, b"Play the clip before you answer.")
        except InputError:
            raise  # It is about the study's files, which are no listener's business.
        except (ValueError, RecursionError):
            self._send(HTTPStatus.BAD_REQUEST, b"This is not a request of the test's page.")
        else:
            self._send(HTTPStatus.OK, json.dumps(shown).encode(), "application/json")

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since each line would have a listener's address."""

    def _has_link(self) -> bool:
        given = self.path.partition("?")[0].strip("/").encode()
        if secrets.compare_digest(given, self.server.study.folder.settings["link"].encode()):
            return True
        self._send(HTTPStatus.NOT_FOUND, b"Open the whole link that you were sent.")
        return False

    def _send(self, status: HTTPStatus, body: bytes, kind: str = "text/plain") -> None:
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | own).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
