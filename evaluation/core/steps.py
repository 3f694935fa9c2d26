"""Where a model stands in its training: which training run, and at which step."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from vocaleval._errors import InputError
from vocaleval._util.files import read_json
from vocaleval.evaluation.core.hashing import digest

TRAINER_STATE = "trainer_state.json"  # The last file that the ``Trainer`` saves.
_NUMBERED = re.compile(r"(?:(?P<run>.*?)[-_.])??(checkpoint|ckpt|(global_)?step)[-_]?(?P<step>\d+)")


class Training(TypedDict):
    """A step of a training run. ``id`` tells apart the training runs that share a ``name``."""

    name: str
    id: str
    step: int


def training_at(home: Path, step: int, *attempt: int) -> Training:
    """Identify a training run by the folder that it saves in."""
    home = home.resolve()
    return {"name": home.name, "id": digest([str(home), *attempt])[:6], "step": step}


def training_of(folder: Path) -> Training | None:
    """Read a checkpoint's step from the ``Trainer``'s state, or else from the folder's name."""
    if not folder.is_dir():
        return None
    home, step = folder.resolve(), None
    if numbered := _NUMBERED.fullmatch(home.name):
        home, step = home.parent / (numbered["run"] or ""), int(numbered["step"])
    if (folder / TRAINER_STATE).is_file():
        with suppress(InputError):  # The model can be scored without it.
            step = read_json(folder / TRAINER_STATE).get("global_step", step)
    return training_at(home, step) if isinstance(step, int) else None


def is_being_saved(folder: Path) -> bool:
    """Tell whether a checkpoint lacks the file that the ``Trainer`` wrote last in the others."""
    if not folder.name.startswith("checkpoint-") or (folder / TRAINER_STATE).is_file():
        return False
    return any(folder.parent.glob(f"checkpoint-*/{TRAINER_STATE}"))
