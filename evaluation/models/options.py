"""The options of ``run`` that belong to its model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields

from vocaleval._errors import InputError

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

    def allow(self, model: str, *names: str) -> None:
        """Refuse any other option that was given. One that changes no result passes."""
        allowed = ("batch_size", "fast_path", "judge", *names)
        for option in fields(self):
            if getattr(self, option.name) and option.name not in allowed:
                flag = option.name.replace("_", "-")
                flag = f"judge-{flag.removeprefix('base-')}" if self.judge else flag
                raise InputError(f"--{flag} does not apply to {model}. Leave it out.")
