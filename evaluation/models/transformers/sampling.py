"""Drawing tokens so that a reply depends on its request alone.

The library samples a whole batch from the global generator, which would make a reply depend on
its neighbours, and disturb the caller's random state. Here each request has its own generator.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from vocaleval._keywords import option
from vocaleval.evaluation.core.requests import Request
from vocaleval.evaluation.models.transformers.devices import to_device


class Sampler:
    """Samples for a batch of requests that share their decoding.

    It is Gumbel-max in two steps: first a block of the vocabulary, and then a token in that block.
    The logits stay on their device. The host makes only twice the square root of the
    vocabulary's size in random numbers a row, so a seed gives the same noise on every device.
    """

    def __init__(self, requests: Sequence[Request], top_k: int | None, min_p: float | None) -> None:
        self._decoding, self._top_k, self._min_p = requests[0].decoding, top_k, min_p
        self._generators = [np.random.default_rng(r.random_seed()) for r in requests]

    def draw(self, logits: Any, requests: Iterable[int]) -> Any:
        """Return a token for each row, given which request each row is for."""
        scaled = logits.float() / self._decoding.temperature
        if self._top_k:
            scaled = transformers.TopKLogitsWarper(self._top_k)(None, scaled)
        if self._decoding.top_p < 1:
            scaled = transformers.TopPLogitsWarper(self._decoding.top_p)(None, scaled)
        if self._min_p:
            scaled = transformers.MinPLogitsWarper(self._min_p)(None, scaled)
        return self._draw(scaled.softmax(dim=-1), requests)

    def _draw(self, probabilities: Any, requests: Iterable[int]) -> Any:
        rows, vocabulary = probabilities.shape
        side = math.isqrt(vocabulary - 1) + 1
        blocks = torch.nn.functional.pad(probabilities, (0, side * side - vocabulary))
        blocks = blocks.view(rows, side, side)
        # The largest probability / Exp(1) is the largest logit + Gumbel noise.
        noise = np.stack([self._generators[at].standard_exponential((2, side)) for at in requests])
        first, second = to_device(torch.from_numpy(noise).float(), blocks.device).unbind(1)
        block = (blocks.sum(-1) / first).argmax(-1)
        within = blocks[torch.arange(rows, device=blocks.device), block]
        return block * side + (within / second).argmax(-1)


def next_tokens(logits: Any, sampler: Sampler | None, requests: Iterable[int]) -> list[int]:
    """Choose a token for each row, greedily if there is no sampler.

    Raises:
        ValueError: A row's logits have overflowed, so that any token would be arbitrary.
    """
    chosen = sampler.draw(logits, requests) if sampler else logits.argmax(-1)
    tokens: list[int] = chosen.to(logits.device).where(logits.amax(-1).isfinite(), -1).tolist()
    if -1 in tokens:
        raise ValueError(f"the logits are not finite; try {option('dtype', 'bfloat16')} or float32")
    return tokens


def sampler_for(
    requests: Sequence[Request], top_k: int | None = None, min_p: float | None = None
) -> Sampler | None:
    """Return a sampler for these requests, or None if their decoding is greedy."""
    return Sampler(requests, top_k, min_p) if requests[0].decoding.temperature else None
