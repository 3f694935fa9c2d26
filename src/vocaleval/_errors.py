"""The two errors that vocaleval raises on purpose, and help with wording them."""

import difflib
import re
from collections.abc import Iterable
from numbers import Integral

from vocaleval._keywords import option
from vocaleval._util.secrets import scrub

_QUOTED = re.compile(r"""(?<![\w\\])(?:'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")""")
_WORD = re.compile(r"\S+")


class InputError(ValueError):
    """A file, argument or model that cannot be used as given. The command exits with 2."""

    def __str__(self) -> str:
        return shortened(super().__str__())


class RunError(RuntimeError):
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
    return InputError(
        f"Unknown {kind.rstrip('=')} {name!r}.{hint} Choose from: {', '.join(choices)}."
    )


def whole_number(name: str, value: object, least: int = 1) -> int | None:
    """Check an option that is a count, if it is given."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option(name)} is {value!r}. Give a whole number, {least} or more.")
    return int(value)


def describe(error: BaseException) -> str:
    """Put an exception on one short line that is safe to store and print: no keys."""
    text = " ".join(scrub(str(error)).split())
    text = "".join(c if c.isprintable() else "?" for c in text[:800])
    if isinstance(error, InputError | RunError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
