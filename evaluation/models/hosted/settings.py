"""Keys and addresses, from the environment or a ``.env`` file in the working directory."""

import io
import ipaddress
import os
from pathlib import Path
from urllib.parse import urlsplit

from dotenv import dotenv_values

from vocaleval._errors import InputError, hide
from vocaleval.loaders.tables import read_text


def setting(*names: str) -> str | None:
    """Return the first of these variables that is set. The environment outranks ``.env``."""
    path = Path(".env")
    text = read_text(path) if path.is_file() else ""
    stored = dotenv_values(stream=io.StringIO(text, None), interpolate=False)
    values = ((os.environ.get(name) or stored.get(name) or "").strip() for name in names)
    return next(filter(None, values), None)


def key(model: str, *names: str, optional: bool = False) -> str:
    """Return a key, which from now on is kept out of every message and stored error."""
    value = setting(*names) or ""
    if not value and not optional:
        raise InputError(f"{model} needs a key. Set {names[0]}, in the environment or in .env.")
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{names[0]} has a character that no key has. Copy it again.")
    hide(value)
    return value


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
            "the key in the provider's variable, such as OPENAI_API_KEY."
        )
    return url.rstrip("/")


def host(url: str) -> str:
    """Name a server for the record. Its port, and its name for this machine, may change."""
    name = urlsplit(url).hostname or ""
    try:
        return "localhost" if ipaddress.ip_address(name).is_loopback else name
    except ValueError:
        return name
