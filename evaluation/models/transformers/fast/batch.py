"""Prompts of unequal length, side by side in one cache.

A row holds its shared prefix, a gap, the rest of its prompt, another gap, and then its reply.
The gaps are masked, and each token is given its own row's position, so they change nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from vocaleval.evaluation.models.transformers.fast.cache import BatchCache
from vocaleval.evaluation.models.transformers.inputs import to_device


@dataclass(frozen=True, eq=False)
class Prefix:
    """Tokens that the decoder has read already, as the stores of a cache with one row."""

    length: int
    stores: dict[int, Any]


@dataclass(frozen=True)
class Tile:
    """The most that one forward pass reads of the prompts: tokens in all, and in one row.

    A row is read in stretches so that attention skips most of what lies in a token's future.
    """

    tokens: int
    columns: int


class Batch:
    """Reads prompts, and then extends them a few tokens at a time.

    Attributes:
        last: The hidden state at the end of each prompt, which is all that the head needs.
        order: Which of the given prompts is in each row that is left.
    """

    def __init__(
        self, decoder: Any, prefixes: Sequence[Prefix], rests: Sequence[Any], tile: Tile
    ) -> None:
        """Read each row's embeddings, of shape (tokens, width), after its prefix."""
        self._decoder, self._device = decoder, rests[0].device
        self.order = sorted(range(len(rests)), key=lambda row: -len(rests[row]))
        prefixes, rests = [prefixes[at] for at in self.order], [rests[at] for at in self.order]
        start = max(prefix.length for prefix in prefixes)
        self._end = self._prompt_end = start + len(rests[0])
        self._cache = BatchCache(len(rests), self._end)
        for prefix in dict.fromkeys(prefixes):
            self._cache.fill([at for at, p in enumerate(prefixes) if p is prefix], prefix.stores)

        before = torch.tensor([prefix.length for prefix in prefixes])[:, None]
        after = torch.tensor([len(rest) for rest in rests])[:, None]
        columns = torch.arange(self._end)
        real = (columns < before) | ((columns >= start) & (columns < start + after))
        self._real = to_device(real, self._device)
        self._lengths = to_device(before + after, self._device)
        offsets = to_device(before, self._device)

        lasts: list[Any] = []
        while (first := len(lasts)) < len(rests):
            count = max(1, tile.tokens // min(len(rests[first]), tile.columns))
            rows = slice(first, min(first + count, len(rests)))
            lasts += self._read(rests[rows], rows, start, offsets[rows], tile.columns)
        self.last = torch.stack(lasts)

    def as_prefix(self) -> Prefix:
        """Return a batch of one row as the start of other prompts."""
        stores = {at: store[:, :, :, : self._end] for at, store in self._cache.stores.items()}
        return Prefix(self._end, stores)

    def extend(self, embeddings: Any) -> Any:
        """Add as many tokens to every row, and return their hidden states."""
        rows = slice(0, len(self.order))
        hidden = self._forward(
            embeddings, rows, self._end, self._lengths + (self._end - self._prompt_end)
        )
        self._end += embeddings.shape[1]
        return hidden

    def rewind(self) -> None:
        """Forget what was added to the prompts."""
        self._end = self._prompt_end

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
        self._real, self._lengths = self._real[kept], self._lengths[kept]

    def _read(
        self, rests: Sequence[Any], rows: slice, start: int, offsets: Any, stretch: int
    ) -> list[Any]:
        padded = torch.nn.utils.rnn.pad_sequence(list(rests), batch_first=True)
        lasts, done = [None] * len(rests), 0
        for part in padded.tensor_split(-(-padded.shape[1] // stretch), dim=1):
            count = sum(len(rest) > done for rest in rests)  # The longest come first.
            active = slice(rows.start, rows.start + count)
            hidden = self._forward(part[:count], active, start + done, offsets[:count] + done)
            for at, rest in enumerate(rests[:count]):
                if len(rest) <= done + part.shape[1]:
                    lasts[at] = hidden[at, len(rest) - done - 1].clone()
            done += part.shape[1]
        return lasts

    def _forward(self, embeddings: Any, rows: slice, column: int, positions: Any) -> Any:
        count = embeddings.shape[1]
        steps = torch.arange(count, device=self._device)
        end = column + count
        real = self._real[rows, :end]
        real = torch.nn.functional.pad(real, (0, end - real.shape[1]), value=True)
        past = torch.arange(end, device=self._device) <= column + steps[:, None]
        mask = embeddings.new_zeros(len(real), 1, count, end)
        mask.masked_fill_(~(real[:, None, None] & past), torch.finfo(mask.dtype).min)
        self._cache.rows, self._cache.column = rows, column
        return self._decoder(
            inputs_embeds=embeddings,
            attention_mask=mask,
            position_ids=positions + steps,
            cache=self._cache,
            use_cache=True,
        ).last_hidden_state
