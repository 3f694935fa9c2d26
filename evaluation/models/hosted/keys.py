"""Which key a server is sent. A provider's key goes to that provider, and to nobody else."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from vocaleval._errors import InputError
from vocaleval._util.secrets import hide
from vocaleval.evaluation.models.hosted.settings import setting

#: The keys of any other server. A judge has its own, since it is often on another one.
OWN_KEY, OWN_JUDGE_KEY = "VOCALEVAL_API_KEY", "VOCALEVAL_JUDGE_API_KEY"
#: The key of a speech recogniser that has an address of its own.
OWN_ASR_KEY = "VOCALEVAL_ASR_API_KEY"
_KEY_HEADERS = ("Authorization", "x-goog-api-key", "Modal-Key", "Modal-Secret")


@dataclass(frozen=True)
class Provider:
    """A service that issues keys.

    Attributes:
        hosts: A pattern of the hosts that it runs.
        variables: Where its key is, in the order in which to look.
        address_variable: Where the user may name another address for that key.
    """

    hosts: str
    variables: tuple[str, ...]
    address_variable: str | None = None

    def serves(self, url: str) -> bool:
        """Tell whether an address is the provider's own, over HTTPS."""
        scheme, host, _ = _origin(url)
        return scheme == "https" and bool(re.fullmatch(self.hosts, host))

    def is_trusted_with_key(self, url: str) -> bool:
        """Tell whether an address is the provider's, or the one in its address variable."""
        named = self.address_variable and setting(self.address_variable)
        if named and "://" not in named:
            named = f"https://{named}"
        return self.serves(url) or bool(named and _origin(named) == _origin(url))


OPENAI = Provider(r"(\w+\.)?api\.openai\.com", ("OPENAI_API_KEY",), "OPENAI_BASE_URL")
OPENROUTER = Provider(r"openrouter\.ai", ("OPENROUTER_API_KEY",))
DASHSCOPE = Provider(r"(dashscope(-\w+)?|.+\.maas)\.aliyuncs\.com", ("DASHSCOPE_API_KEY",))
AZURE = Provider(
    r".+\.(openai|cognitiveservices|services\.ai)\.azure\.com", ("AZURE_OPENAI_API_KEY",)
)
GEMINI = Provider(
    r"generativelanguage\.googleapis\.com",
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "GOOGLE_GEMINI_BASE_URL",
)
ORUK = Provider(r"speech-api\.oruk\.ai", ("ORUK_API_KEY",), "ORUK_BASE_URL")
MODAL = Provider(r".+\.modal\.(run|direct)", ("MODAL_PROXY_TOKEN_ID",), "MODAL_INKLING_ENDPOINT")


def key(model: str, *names: str, optional: bool = False) -> str:
    """Return a key, which from now on is kept out of every message and stored error."""
    value = setting(*names) or ""
    if not value and not optional:
        raise InputError(f"{model} needs a key. Set {names[0]}, in the environment or in .env.")
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{names[0]} has a character that no key has. Copy it again.")
    hide(value)
    return value


def kept_from_redirects(url: str) -> Callable[[Any], None]:
    """Return a request hook for httpx, which takes the keys off a request to another server."""

    def hook(request: Any) -> None:
        if _origin(str(request.url)) != _origin(url):
            for name in _KEY_HEADERS:
                request.headers.pop(name, None)

    return hook


def _origin(url: str) -> tuple[str, str, int | None]:
    try:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return "", "", None
    return parts.scheme, parts.hostname or "", port
