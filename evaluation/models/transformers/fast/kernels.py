"""Faster matrix products for float32 on a CPU, where a short measurement finds any.

PyTorch's default is tuned for some processors only. oneDNN, with weights packed ahead, is often
quicker. Its operators are private, so any failure of theirs just leaves the default in place.
"""

import functools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any

import psutil
import torch

# A reply's single row, a batch of replies, and a stretch of prompts.
_ROWS = (1, 8, 384)
_LEAST_GAIN = 1.1
_LEAST_WEIGHTS = 1 << 16  # Below this, the call costs more than the arithmetic.
_MEASURED_SIDE = 2048
_COLD_BYTES = 1 << 26  # More than a processor's cache, as a model's weights are.
_ROUNDS = 5


class Kernels:
    """Packed copies of a model's linear layers, which stand in only within ``applied``."""

    def __init__(self, model: Any) -> None:
        self._forwards: dict[Any, Callable[[Any], Any]] = {}
        layers = [layer for layer in model.modules() if _is_packable(layer)]
        size = sum(layer.weight.nbytes for layer in layers)
        if not layers or 2 * size > psutil.virtual_memory().available:
            return
        typical = sorted(layers, key=lambda layer: layer.weight.numel())[len(layers) * 3 // 4]
        outputs, inputs = (min(side, _MEASURED_SIDE) for side in typical.weight.shape)
        faster = _where_faster(outputs, inputs, torch.get_num_threads())
        if any(faster):
            self._forwards = {layer: _forward(layer, faster) for layer in layers}

    @property
    def name(self) -> str:
        """What ``run.json`` calls the choice."""
        return "onednn" if self._forwards else "default"

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Use them, and then leave the model as it was."""
        try:
            for layer, forward in self._forwards.items():
                vars(layer)["forward"] = forward
            yield
        finally:
            for layer in self._forwards:
                vars(layer).pop("forward", None)


def _is_packable(layer: Any) -> bool:
    return (
        type(layer) is torch.nn.Linear
        and "forward" not in vars(layer)  # Another library has wrapped it.
        and type(layer.weight) is torch.nn.Parameter
        and (layer.weight.device.type, layer.weight.dtype) == ("cpu", torch.float32)
        and layer.weight.numel() >= _LEAST_WEIGHTS
    )


def _forward(layer: Any, faster: tuple[bool, ...]) -> Callable[[Any], Any]:
    packed = _pack(layer.weight)

    def forward(x: Any) -> Any:
        rows = x.numel() // layer.in_features
        if faster[(rows > 1) + (rows > 32)] and x.dtype == torch.float32:
            return _multiply(x, packed, layer.bias)
        return torch.nn.functional.linear(x, layer.weight, layer.bias)

    return forward


def _pack(weight: Any) -> Any:
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach(), _ROWS[-1])


def _multiply(x: Any, packed: Any, bias: Any = None) -> Any:
    return torch.ops.mkldnn._linear_pointwise(x, packed, bias, "none", [], "")


@functools.cache
def _where_faster(outputs: int, inputs: int, threads: int) -> tuple[bool, ...]:
    """Tell for each of ``_ROWS`` whether oneDNN is right, and clearly faster."""
    random = torch.Generator().manual_seed(0)
    weight = torch.randn(outputs, inputs, generator=random)
    weights = [weight.clone() for _ in range(min(24, max(2, _COLD_BYTES // weight.nbytes)))]
    verdicts = []
    try:
        packed = [_pack(copy) for copy in weights]
        for rows in _ROWS:
            x, count = torch.randn(rows, inputs, generator=random), 2 if rows > 32 else None
            expected = torch.nn.functional.linear(x, weight)
            if not torch.allclose(_multiply(x, packed[0]), expected, atol=1e-3):
                return (False,) * len(_ROWS)
            rounds = [
                (
                    _seconds(torch.nn.functional.linear, x, weights[:count]),
                    _seconds(_multiply, x, packed[:count]),
                )
                for _ in range(_ROUNDS)
            ]
            verdicts.append(median(default / ours for default, ours in rounds) > _LEAST_GAIN)
    except (AttributeError, RuntimeError):
        return (False,) * len(_ROWS)
    return tuple(verdicts)


def _seconds(multiply: Callable[[Any, Any], Any], x: Any, weights: list[Any]) -> float:
    started = time.perf_counter()
    for weight in weights:
        multiply(x, weight)
    return time.perf_counter() - started
