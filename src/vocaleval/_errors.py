"""The two errors that vocaleval raises on purpose, and help with wording them."""

import difflib
import hashlib
import os
import re
from collections.abc import Iterable
from numbers import Integral
from urllib.parse import quote

from vocaleval._keywords import for_reader

#: What stands in the place of a key.
HIDDEN = "[hidden]"
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN(?!IZER)|SECRET|PASSWORD", re.IGNORECASE)
_SECRET_SHAPE = re.compile(r"\b(?:sk-|hf_|AIza)[\w-]{20,}|(?<=Bearer )[\w.~+/=-]{8,}")
#: A UUID, or a long run of letters and digits together, as a generated token has and no word has.
TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"
    r"|(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])[A-Za-z0-9]{16,})"
)
# An address, or the path that an HTTP client quotes after "url:".
_ADDRESS = re.compile(r"(?:(?<=://)|(?<=url: )(?=/))[^\s'\"<>]+")
_QUOTED = re.compile(r"""(?<![\w\\])(?:'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")""")
_WORD = re.compile(r"\S+")
_secrets: set[str] = set()


class _Error(Exception):
    def __init__(self, *arguments: object) -> None:
        super().__init__(*(for_reader(a) if isinstance(a, str) else a for a in arguments))


class InputError(_Error, ValueError):
    """A file, argument or model that cannot be used as given. The command exits with 2."""

    def __str__(self) -> str:
        return shortened(super().__str__())


class RunError(_Error, RuntimeError):
    """Work that could not be finished. What was finished is kept. The command exits with 1."""


def shortened(message: str) -> str:
    """Cut the middle out of each long value in a message, which keeps its place and its remedy."""

    def cut(text: str, most: int) -> str:
        kept = most // 3
        if len(text) <= most:
            return text
        return f"{text[:kept]}[... {len(text) - 2 * kept:,} characters ...]{text[-kept:]}"

    message = _QUOTED.sub(lambda quoted: cut(quoted[0], 240), message)
    return cut(_WORD.sub(lambda word: cut(word[0], 480), message), 3000)


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Build the error for a name outside a fixed set, suggesting the nearest."""
    choices = list(known)
    near = difflib.get_close_matches(str(name)[:200], choices, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def whole_number(name: str, value: object, least: int = 1) -> int | None:
    """Check an option that is a count, if it is given."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        flag = name.replace("_", "-")
        raise InputError(f"--{flag} is {value!r}. Give a whole number, {least} or more.")
    return int(value)


def hide(secret: str) -> None:
    """Keep a key that is not in the environment out of every later description."""
    if len(secret) >= 6:
        _secrets.update((secret, quote(secret, safe=""), secret.replace("/", r"\/")))


def hidden_with_mark(secret: str) -> str:
    """Hide what may be a key or a setting. The mark is enough to notice that it has changed."""
    return f"[hidden {hashlib.sha256(ascii(secret).encode()).hexdigest()[:4]}]"


def is_secret_variable(name: str, value: str) -> bool:
    """Tell whether an environment variable holds a key."""
    return len(value) >= 8 and bool(_SECRET_VARIABLE.search(name))


def scrub(text: str) -> str:
    """Replace whatever may be a key. Call this before cutting a text, which could split a key."""
    exported = (value for name, value in os.environ.items() if is_secret_variable(name, value))
    text = _SECRET_SHAPE.sub(HIDDEN, _without(text, {*_secrets, *exported}))
    return _ADDRESS.sub(_without_credentials, text)


def _without_credentials(address: re.Match[str]) -> str:
    """Hide an address's user, its query's values and any token in its path, whoever's they are."""
    place, mark, query = address[0].partition("?")
    server, slash, path = place.partition("/")
    if "@" in server:
        server = f"{HIDDEN}@{server.rpartition('@')[2]}"
    query = re.sub(r"(^|&)([\w.-]{1,30}=)?[^&]*", rf"\1\2{HIDDEN}", query) if query else ""
    return server + slash + TOKEN.sub(HIDDEN, path) + mark + query


def scrub_reply(text: str) -> str:
    """Replace the keys in use, and nothing else, since the text will be scored.

    A local server's placeholder key, such as "anything", is a word that a model may mean.
    """
    return _without(text, [s for s in tuple(_secrets) if len(s) >= 12 or not s.isalpha()])


def _without(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def describe(error: BaseException) -> str:
    """Put an exception on one short line that is safe to store and print: no keys."""
    text = " ".join(scrub(str(error)).split())
    text = "".join(c if c.isprintable() else "?" for c in text[:800])
    if isinstance(error, InputError | RunError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
