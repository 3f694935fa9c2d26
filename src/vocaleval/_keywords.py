"""Naming an option as its reader would type it: ``--limit`` in a command, ``limit=`` in Python.

Messages are written with flags. An error that is raised outside a command gets keywords instead.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

#: Flags whose keyword has the same name, and takes a value.
OPTIONS = (
    *("answer", "audio-dir", "audio-part", "base-url", "batch-size", "category", "concurrency"),
    *("data", "device-map", "dtype", "examples", "format", "interval", "jobs", "judge"),
    *("judge-concurrency", "judge-max-tokens", "judge-prompts", "judge-reasoning-effort"),
    *("judge-url", "label-map", "limit", "max-new-tokens", "model", "name", "out", "outcomes"),
    *("processor", "prompt-template", "prompts", "protocol", "reasoning-effort", "revision"),
    *("seed", "speech", "system-prompt", "temperature", "top-p", "variant"),
    *("figures", "recipe", "segments", "train-data", "trials", "by", "margin", "metadata"),
)
#: Flags that take no value.
SWITCHES = (
    *("accept-changes", "all-audio", "include-test-speakers", "mismatched", "partial", "stream"),
    *("strip-reasoning", "trust-remote-code", "no-audio", "no-fast-path", "no-strip-reasoning"),
)
#: Repeatable ``KEY=VALUE`` flags, whose keyword is plural and takes a dictionary.
MAPPINGS = ("chat-template-arg", "generation-arg", "model-arg")

# The words that are a flag's value where they follow it, and not the rest of the sentence.
_WORDS = (
    *("auto", "bfloat16", "choices", "clip", "float32", "low", "official", "predictions", "raw"),
    *(
        "beeps",
        "cross-attribute",
        "paraphrases",
        "simple",
        "source-bias",
        "ternary",
        "variation-detection",
    ),
)
_PARTS = re.compile(
    rf"""
    # Quoted text and whole commands stay as they are.
    `[^`]*` | (?<!\w)'[^']*' | "[^"]*" | :\ vocaleval\ .* |
    (?<![\w/-])--(?P<flag>{"|".join((*OPTIONS, *SWITCHES, *MAPPINGS))})(?![\w-])
    (?:\ (?:
        (?P<key>\w+)=(?P<entry>\w+)
        | (?P<placeholder>[A-Z]{{3,}}(?:/\w+)?|\d+)
        | (?P<text>{"|".join(_WORDS)}|\w+(?::\w+)+)
    )(?![\w-]))?
    """,
    re.VERBOSE,
)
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
    name = (name.removesuffix("s") if name.endswith("_args") else name).replace("_", "-")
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


def for_reader(message: str) -> str:
    """Spell the options in a message as keywords, unless a command is running."""
    return message if _in_command or "--" not in message else _PARTS.sub(_as_keyword, message)


def _as_keyword(found: re.Match[str]) -> str:
    if (flag := found["flag"]) is None:
        return found[0]
    keyword = flag.removeprefix("no-").replace("-", "_")
    if found.string.endswith("Unknown ", 0, found.start()):
        return keyword
    if flag in SWITCHES:
        return f"{keyword}={not flag.startswith('no-')}{found[0].removeprefix(f'--{flag}')}"
    if flag in MAPPINGS:
        keyword += "s"
        if not found["key"] and re.match(r" \w+_\w", found.string[found.end() :]):
            return f"the {keyword} key"
    if found["key"]:
        entry = {"true": "True", "false": "False"}.get(found["entry"], found["entry"])
        return f'{keyword}={{"{found["key"]}": {entry}}}'
    if found["text"]:
        return f'{keyword}="{found["text"]}"'
    return f"{keyword}={found['placeholder'] or ''}"
