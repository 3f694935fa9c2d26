"""One base model under several adapters in turn.

No adapter is ever taken off. Each gets a copy of the base's modules, which shares their weights.
"""

import copy
from collections.abc import Iterable
from typing import Any

import torch


class SharedBase:
    """A freshly loaded base model, which is itself never run or changed."""

    def __init__(self, model: Any) -> None:
        self._model, self._versions = model, _versions(model)

    @staticmethod
    def can_hold(model: Any) -> bool:
        """Tell whether a model has only plain weights, with no hook that moves them about."""
        is_hooked = any(hasattr(module, "_hf_hook") for module in model.modules())
        return not (is_hooked or getattr(model, "is_quantized", False)) and all(
            type(weight) is torch.nn.Parameter and not weight.is_inference()
            for weight in model.parameters()
        )

    @property
    def is_intact(self) -> bool:
        """False if something has written to a shared weight after all."""
        return _versions(self._model) == self._versions

    def copy_for(self, keys: Iterable[str]) -> Any:
        """Return a model that has its own copy of each weight that these keys may overwrite."""
        # Only a name's end is the same in every version of Transformers.
        written = {_ending(key.replace(".base_layer.", ".")) for key in keys}
        named = list(self._model.named_parameters(remove_duplicate=False))
        own = {id(weight) for name, weight in named if _ending(name) in written}
        shared = {
            id(weight): torch.nn.Parameter(weight.detach(), weight.requires_grad)
            for _, weight in named
            if id(weight) not in own
        }
        return copy.deepcopy(self._model, shared)


def _ending(name: str) -> tuple[str, ...]:
    return tuple(name.split(".")[-2:])


def _versions(model: Any) -> list[int]:
    """Return PyTorch's count of the writes to each weight."""
    return [weight._version for weight in model.parameters()]
