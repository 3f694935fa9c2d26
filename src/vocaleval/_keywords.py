"""Naming an option as its reader would type it: ``--limit`` in a command, ``limit=`` in Python.

A result's notes are stored, and must not depend on who asked. So they always have flags.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager

_in_command = False


@contextmanager
def command_line() -> Iterator[None]:
    """Keep flags in the errors of every thread, while a command runs."""
    global _in_command
    before, _in_command = _in_command, True
    try:
        yield
    finally:
        _in_command = before


def in_command() -> bool:
    """Tell whether this process runs one of our commands, and not a user's program."""
    return _in_command


def option(name: str, value: object = None) -> str:
    """Spell an option for a message: as a flag while a command runs, and otherwise as a keyword.

    Args:
        name: The keyword.
        value: What to give it. Text in capitals is a placeholder, and a dict has one entry.

    Examples:
        >>> option("limit"), option("partial", True), option("dtype", "bfloat16")
        ('limit=', 'partial=True', 'dtype="bfloat16"')
        >>> with command_line():
        ...     option("out", "DIR"), option("model_args", {"use_cache": False})
        ('--out DIR', '--model-arg use_cache=false')
    """
    return flag(name, value) if _in_command else _keyword(name, value)


def flag(name: str, value: object = None) -> str:
    """Spell an option as the command line does, whoever is reading."""
    is_repeated = name.endswith("_args") or name == "conditions"
    name = (name.removesuffix("s") if is_repeated else name).replace("_", "-")
    if isinstance(value, dict):
        ((key, entry),) = value.items()
        return f"--{name} {key}={json.dumps(entry)}"
    if value is False:
        return f"--no-{name}"
    return f"--{name}" if value is None or value is True else f"--{name} {value}"


def _keyword(name: str, value: object) -> str:
    if isinstance(value, str):
        return f"{name}={value}" if value.isupper() else f'{name}="{value}"'
    return f"{name}=" if value is None else f"{name}={value!r}".replace("'", '"')
