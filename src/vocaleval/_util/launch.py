"""What the launcher tells a process about itself."""

import os
import sys

from vocaleval._errors import InputError


def world_size() -> int:
    """Return how many processes were launched together."""
    return _number("WORLD_SIZE", 1)


def rank() -> int:
    """Return this process's number among them all."""
    return _number("RANK", 0) if world_size() > 1 else 0


def local_rank() -> int:
    """Return its number among those on its own machine."""
    return _number("LOCAL_RANK", 0)


def local_world_size() -> int:
    """Return how many of them share this machine. Unless the launcher says, that is all of them."""
    return _number("LOCAL_WORLD_SIZE", world_size())


def has_process_group() -> bool:
    """Tell whether the program coordinates its processes itself, as a training script does."""
    distributed = getattr(sys.modules.get("torch"), "distributed", None)
    return bool(distributed and distributed.is_available() and distributed.is_initialized())


def _number(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not text.isdecimal():
        raise InputError(f"The variable {name} is {text!r}. Unset it, or give a whole number.")
    return int(text)
