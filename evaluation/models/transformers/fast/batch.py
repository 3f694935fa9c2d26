"""Prompts of unequal length, side by side in one cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from vocaleval.evaluation.models.transformers.devices import to_device
from vocaleval.evaluation.models.transformers.fast.attention import (
    PACKED,
    Packing,
    RowAttention,
    TokenSpan,
    attention_as,
)
from vocaleval.evaluation.models.transformers.fast.cache import BatchCache
from vocaleval.evaluation.models.transformers.state import forward_as


@dataclass(frozen=True, eq=False)
class Prefix:
    """Tokens that have been prefilled already, as the stores of a cache with one row."""

    length: int
    stores: dict[int, Any]


@dataclass(frozen=True)
class Decoder:
    """A language model without its head, and how to run it.

    Attributes:
        module: The model's own decoder.
        pass_tokens: The most tokens that one forward pass prefills.
        row_attention: Replaces PyTorch's attention in the prefill, if it is given.
    """

    module: Any
    pass_tokens: int
    row_attention: RowAttention | None = None

    def forward(self, embeddings: Any, spans: Sequence[TokenSpan], cache: BatchCache) -> Any:
        """Return the hidden states of packed tokens, of shape (tokens, width)."""
        packing = Packing(spans, cache, self.row_attention)
        with attention_as(PACKED, self.module.config):
            output = self.module(
                inputs_embeds=embeddings[None],
                position_ids=to_device(packing.positions[None], embeddings.device),
                use_cache=False,
                packing=packing,
            )
        return output.last_hidden_state[0]

    def prefill(
        self, embeddings: Any, spans: Sequence[TokenSpan], cache: BatchCache, ends: Any
    ) -> Any:
        """Return the hidden states of the tokens at ``ends``, and only cache the others.

        Nothing that is cached depends on the last layer's MLP, so the others skip it.
        """
        mlp = self.module.layers[-1].mlp
        whole = mlp.forward

        def at_ends(hidden: Any) -> Any:
            output, own = torch.zeros_like(hidden), to_device(ends, hidden.device)
            if len(own):
                output[:, own] = whole(hidden[:, own]).to(output.dtype)
            return output

        with forward_as(at_ends, mlp):
            hidden = self.forward(embeddings, spans, cache)
        return hidden[to_device(ends, hidden.device)]


class Batch:
    """Prefills prompts, and then extends them a few tokens at a time.

    Attributes:
        last: The hidden state at the end of each prompt, which is all that the head needs.
        order: Which of the given prompts is in each row that is left.
    """

    def __init__(
        self, decoder: Decoder, prefixes: Sequence[Prefix], embeddings: Any, lengths: Sequence[int]
    ) -> None:
        """Prefill each row after its prefix. ``embeddings`` holds the rows' tokens end to end."""
        self._decoder, self._added = decoder, 0
        self.order = list(range(len(lengths)))
        rows = [TokenSpan(row, prefixes[row].length, lengths[row]) for row in self.order]
        self._ends = [span.start + span.length for span in rows]
        self._cache = BatchCache(len(rows), max(self._ends))
        for prefix in dict.fromkeys(prefixes):
            self._cache.fill([at for at, p in enumerate(prefixes) if p is prefix], prefix.stores)

        lasts, done = [], 0
        for spans in _passes(rows, decoder.pass_tokens):
            ends = torch.tensor([span.length for span in spans]).cumsum(0)
            is_last = [span.start + span.length == self._ends[span.row] for span in spans]
            own = embeddings[done : done + int(ends[-1])]
            lasts.append(decoder.prefill(own, spans, self._cache, ends[is_last] - 1))
            done += len(own)
        self.last = torch.cat(lasts)

    def as_prefix(self) -> Prefix:
        """Return a batch of one row as the start of other prompts."""
        (end,) = self._ends
        return Prefix(end, {at: store[:, :, :, :end] for at, store in self._cache.stores.items()})

    def extend(self, embeddings: Any) -> Any:
        """Add embeddings of shape (rows, tokens, width), and return their hidden states."""
        count = embeddings.shape[1]
        spans = [TokenSpan(row, end + self._added, count) for row, end in enumerate(self._ends)]
        self._added += count
        hidden = self._decoder.forward(embeddings.flatten(0, 1), spans, self._cache)
        return hidden.unflatten(0, (-1, count))

    def rewind(self) -> None:
        """Forget what was added to the prompts."""
        self._added = 0

    def drop(self, finished: Sequence[int]) -> None:
        """Stop computing these rows. The last ones take their places, so little is copied."""
        left = len(self.order) - len(finished)
        targets = [row for row in finished if row < left]
        sources = [row for row in range(left, len(self.order)) if row not in finished]
        self._cache.move(sources, targets, left)
        kept = list(range(left))
        for source, target in zip(sources, targets, strict=True):
            kept[target] = source
        self.order = [self.order[row] for row in kept]
        self._ends = [self._ends[row] for row in kept]


def _passes(rows: Sequence[TokenSpan], most: int) -> Iterator[list[TokenSpan]]:
    """Cut rows into forward passes of ``most`` tokens. A row may go on in the next pass.

    Attention pads a pass's spans to the longest, so a pass ends early if that would double it.
    """
    spans: list[TokenSpan] = []
    tokens = longest = 0
    for row, start, length in rows:
        while length:
            taken = min(length, most - tokens)
            if not taken or (len(spans) + 1) * max(longest, taken) > 2 * most:
                yield spans
                spans, tokens, longest = [], 0, 0
                continue
            spans.append(TokenSpan(row, start, taken))
            tokens, longest = tokens + taken, max(longest, taken)
            start, length = start + taken, length - taken
    yield spans
