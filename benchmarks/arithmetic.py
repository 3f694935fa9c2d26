"""How fast a device multiplies matrices, and how much multiplying a run cannot avoid."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from vocaleval.evaluation.models.transformers.fast import onednn
from vocaleval.evaluation.models.transformers.fast.prompts import Prompt

#: The families whose encoder ``needed_flops`` can count.
COUNTED = ("qwen2_audio", "audioflamingo3")

_CPU_SIDES, _GPU_SIDES = (1024, 2048), (8192,)
_SECONDS = 0.5


def matrix_rate(dtype: Any, device: Any) -> float:
    """Return the FLOP/s of the fastest kernel on large square matrices, sustained for 0.5 s."""
    rates = []
    for side in _CPU_SIDES if device.type == "cpu" else _GPU_SIDES:
        x, weight = torch.randn(2, side, side, device=device).to(dtype)
        products = [partial(torch.nn.functional.linear, x, weight)]
        if device.type == "cpu" and torch.backends.mkldnn.is_available():
            products.append(partial(onednn.linear, x, onednn.pack(weight)))
        rates += [2 * side**3 * _calls_per_second(product) for product in products]
    return max(rates)


def needed_flops(model: Any, prompt: Prompt, new_tokens: int) -> float:
    """Count the products for one clip: no padding, no shared prefix, and no masked attention.

    Normalisation, activations, softmax and feature extraction count as nothing.
    """
    tower, decoder = model.model.audio_tower, model.model.language_model
    total = 0.0
    for segment in prompt.segments:
        positions = (segment.length + 1) // 2
        total += 2 * segment.length * tower.conv1.weight.numel()
        total += 2 * positions * (tower.conv2.weight.numel() + _weights(tower.layers))
        total += 4 * positions**2 * _attention_width(tower.layers)
        total += 2 * (positions // 2) * _weights(model.model.multi_modal_projector)
    # The last new token is never fed back. Each other token attends to itself and all before it.
    contexts = range(len(prompt.prefix) + 1, len(prompt) + new_tokens)
    total += 2 * len(contexts) * _weights(decoder.layers)
    total += 4 * sum(contexts) * _attention_width(decoder.layers)
    return total + 2 * new_tokens * model.lm_head.weight.numel()


def _weights(module: Any) -> int:
    return sum(m.weight.numel() for m in module.modules() if isinstance(m, torch.nn.Linear))


def _attention_width(layers: Any) -> int:
    return sum(layer.self_attn.q_proj.out_features for layer in layers)


def _calls_per_second(product: Callable[[], Any]) -> float:
    product()[0, 0].item()  # Reading a value waits for a GPU.
    calls, started = 0, time.perf_counter()
    while (seconds := time.perf_counter() - started) < _SECONDS:
        product()[0, 0].item()
        calls += 1
    return calls / seconds
