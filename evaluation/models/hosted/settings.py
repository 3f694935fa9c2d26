"""Settings and addresses, from the environment or a ``.env`` file in the working directory."""

import io
import ipaddress
import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from dotenv import dotenv_values

from vocaleval._errors import InputError
from vocaleval._util.secrets import HIDDEN, hidden_with_mark, hide, is_secret_variable, scrub
from vocaleval.loaders.tables import read_text

_KEY_WORD = re.compile(r"(?<![a-z])(sk|(api)?keys?|tokens?|secret|password|auth)(?![a-z])", re.I)
_URL = re.compile(r"([^/:]+://)?(?:[^/]*@)?([^/]*)(.*)", re.DOTALL)


def setting(*names: str) -> str | None:
    """Return the first of these variables that is set. The environment outranks ``.env``."""
    stored = _dotenv()
    values = ((os.environ.get(name) or stored.get(name) or "").strip() for name in names)
    return next(filter(None, values), None)


def hide_dotenv_keys() -> None:
    """Keep the keys in ``.env`` out of every message, as those in the environment are."""
    for name, value in _dotenv().items():
        if value and is_secret_variable(name, value):
            hide(value)


def _dotenv() -> dict[str, str | None]:
    path = Path(".env")
    text = read_text(path) if path.is_file() else ""
    return dotenv_values(stream=io.StringIO(text, None), interpolate=False)


def address(url: str) -> str:
    """Check a server's address. The message never quotes it, since it may hold a password."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError("The server's address is not a URL. Write it as http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query:
        raise InputError(
            "The server's address has a password, a user or a query. Leave it out, and put "
            "the key in VOCALEVAL_API_KEY."
        )
    for secret in _keys_in(parts.path):
        hide(secret)
        hide(unquote(secret))
    return url.rstrip("/")


def safe_url(url: str) -> str:
    """Return an address that is safe to store: no user, no query, and no key in its path.

    Examples:
        >>> safe_url("https://gateway.example/3f9a1c0e77b2d4a6/v1?key=1")
        'https://gateway.example/[hidden]/v1'
    """
    _, scheme, server, path, _ = _URL.split(re.split("[?#]", url)[0], maxsplit=1)
    keys = _keys_in(path)
    return (scheme or "") + server + "/".join(HIDDEN if s in keys else s for s in path.split("/"))


def identifying_address(url: str) -> str:
    """Return an address in which four digits of a hash tell one hidden part from another."""
    parts = urlsplit(url)
    marks = {secret: hidden_with_mark(secret) for secret in _keys_in(parts.path)}
    path = "/".join(marks.get(segment, segment) for segment in parts.path.split("/"))
    return f"{parts.scheme}://{host(url)}{f':{parts.port}' if parts.port else ''}{path}"


def _keys_in(path: str) -> set[str]:
    """Return the segments of a path that hold a key, look like one, or follow a word like "key"."""
    hide_dotenv_keys()
    found, previous = set(), ""
    for segment in path.split("/"):
        text = unquote(segment)
        is_known = scrub(text) != text
        is_named = len(text) >= 8 and (_KEY_WORD.search(text) or _KEY_WORD.fullmatch(previous))
        if is_known or is_named or _looks_random(text):
            found.add(segment)
        previous = text
    return found


def _looks_random(text: str) -> bool:
    """Tell a generated token from words, versions and dates, as in ``gpt-4o-audio-20241217``."""
    for run in re.findall(r"[A-Za-z0-9]{8,}", text):
        is_mixed = not (run.isalpha() or run.isdigit() or re.fullmatch(r"v\d[a-z]+\d*", run))
        if is_mixed or len(run) >= (10 if run.isdigit() else 16):
            return True
    return False


def host(url: str) -> str:
    """Return a server's host, with one name for this machine."""
    name = urlsplit(url).hostname or ""
    try:
        return "localhost" if ipaddress.ip_address(name).is_loopback else name
    except ValueError:
        return name
