"""The options of ``run`` that belong to its model."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from vocaleval._errors import InputError, whole_number
from vocaleval.loaders import launch

LabelMap = Mapping[str, str | None] | str | os.PathLike[str] | None


@dataclass(frozen=True)
class ModelOptions:
    """Each kind of model takes some of these, and refuses the rest rather than ignore them.

    ``judge`` says that the model will be given text alone.
    """

    batch_size: int | None = None
    dtype: str | None = None
    device_map: str | None = None
    revision: str | None = None
    trust_remote_code: bool = False
    label_map: LabelMap = None
    base_url: str | None = None
    concurrency: int | None = None
    audio_part: str | None = None
    stream: bool = False
    reasoning_effort: str | None = None
    judge: bool = False
    fast_path: bool = True

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "ModelOptions":
        """Pick them out of a function's arguments, and check them."""
        given = {f.name: arguments[f.name] for f in fields(cls) if f.name != "judge"}
        given |= {name: whole_number(name, given[name]) for name in ("batch_size", "concurrency")}
        if given["dtype"] is not None:
            given["dtype"] = str(given["dtype"]).removeprefix("torch.")
        return cls(**given)

    def recorded(self) -> dict[str, Any]:
        """Return those that it takes to ask the model again. An address's query may hold a key."""
        names = ("dtype", "trust_remote_code", "base_url", "audio_part", "reasoning_effort")
        given = {name: value for name in (*names, "stream") if (value := getattr(self, name))}
        if self.base_url:
            given["base_url"] = re.split("[?#]", self.base_url)[0]
        if isinstance(self.label_map, str | os.PathLike):
            given["label_map"] = os.fspath(self.label_map)
        return given

    def require_own_devices(self) -> None:
        """Refuse a device map under which the ranks of one machine would take the same GPUs."""
        own_devices = (f"cuda:{launch.local_rank()}", f"xpu:{launch.local_rank()}", "cuda", "xpu")
        if self.device_map in (None, "cpu", *own_devices) or launch.local_world_size() == 1:
            return
        raise InputError(
            f"With --device-map {self.device_map}, the {launch.local_world_size()} processes on "
            "this machine would all take the same devices. Leave it out to give each its own GPU. "
            "To spread one model over several GPUs, start one process per machine. If each process "
            "sees only its own GPUs, set LOCAL_WORLD_SIZE=1."
        )

    def allow(self, model: str, *names: str) -> None:
        """Refuse any other option that was given. One that changes no result passes."""
        allowed = ("batch_size", "fast_path", "judge", *names)
        for option in fields(self):
            if getattr(self, option.name) and option.name not in allowed:
                flag = option.name.replace("_", "-")
                flag = f"judge-{flag.removeprefix('base-')}" if self.judge else flag
                raise InputError(f"--{flag} does not apply to {model}. Leave it out.")
