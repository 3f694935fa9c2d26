"""How an adapter is trained. The defaults are those of VocalGrad's authors.

This module imports nothing heavy, because a command's help is made from it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Self, TypedDict

from vocaleval.evaluation.core.declaration import Option
from vocaleval.evaluation.core.options import (
    BudgetOption,
    LocalModelOptions,
    Place,
    a_number,
    a_path,
)

_PANEL = "Training"
_positive = a_number(lambda number: number > 0, "a number above 0")
_share = a_number(lambda number: 0 <= number < 1, "a number from 0 to under 1")


def _whole(text: str, least: int = 1) -> Option:
    return Option(text, "N", _PANEL, least=least)


Scope = Annotated[
    str,
    Option(
        "Adapt every linear layer, the output head included, or the head alone.",
        panel=_PANEL,
        choices=("all", "head"),
    ),
]
Steps = Annotated[
    int | None,
    _whole("Optimiser steps. Default: one epoch, which for speech is the authors' 10,800 clips."),
]
#: The options of ``run`` that load a checkpoint.
LoadingOptions = TypedDict(  # type: ignore[misc]
    "LoadingOptions",
    {
        name: LocalModelOptions.__annotations__[name]
        for name in ("batch_size", "dtype", "device_map", "revision", "trust_remote_code")
    },
    total=False,
)


class TrainingOptions(BudgetOption, LoadingOptions, total=False):
    """What a command that trains takes, besides its scope and its steps."""

    learning_rate: Annotated[
        float | None, Option("It is constant. Default: 2e-4.", "RATE", _PANEL, check=_positive)
    ]
    clips_per_step: Annotated[
        int | None, _whole("The examples in a step, over all processes. Default: 16.")
    ]
    rank: Annotated[int | None, _whole("LoRA's rank. Default: 8.")]
    alpha: Annotated[int | None, _whole("LoRA's alpha. Default: 16.")]
    dropout: Annotated[
        float | None, Option("LoRA's dropout. Default: 0.05.", "SHARE", _PANEL, check=_share)
    ]
    seed: Annotated[
        int | None, _whole("Decides the first weights and the clips. Default: 1234.", least=0)
    ]
    max_seconds: Annotated[
        int | None, _whole("Crop longer speech at random to this, in training. Default: 8.")
    ]
    synthetic_voices: Annotated[
        int | None, _whole("Also train on so many voices that say syllables.", least=0)
    ]
    truncate: Annotated[
        bool,
        Option("Train on the start of clips that are longer than the model hears.", panel=_PANEL),
    ]
    metadata: Annotated[
        Place | None,
        Option("A table of each speech file's speaker. Default: its name.", "FILE", check=a_path),
    ]


@dataclass(frozen=True)
class Recipe:
    """Every setting that changes an adapter. ``TrainingOptions`` describes them."""

    scope: str = "all"
    steps: int | None = None
    learning_rate: float = 2e-4
    clips_per_step: int = 16
    rank: int = 8
    alpha: int = 16
    dropout: float = 0.05
    seed: int = 1234
    max_seconds: int = 8
    synthetic_voices: int = 0
    truncate: bool = False

    @classmethod
    def of(cls, scope: str, steps: int | None, options: Mapping[str, Any]) -> Self:
        """Take the settings among a command's options."""
        given = {f.name: options[f.name] for f in fields(cls) if options.get(f.name) is not None}
        return cls(scope, steps, **given)

    def steps_for(self, epoch: int) -> int:
        """Return the number of steps, given the number of examples in an epoch."""
        return self.steps or math.ceil(epoch / self.clips_per_step)
