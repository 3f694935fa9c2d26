"""The shortcuts put together: from prompts to tokens, logits or likelihoods."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from vocaleval.evaluation.messages import Reply, Request
from vocaleval.evaluation.models.transformers.fast.batch import Batch, Tile
from vocaleval.evaluation.models.transformers.fast.encoders import ENCODERS, Segment
from vocaleval.evaluation.models.transformers.fast.kernels import Kernels
from vocaleval.evaluation.models.transformers.fast.prefixes import Prefixes
from vocaleval.evaluation.models.transformers.fast.recordings import Recordings
from vocaleval.evaluation.models.transformers.generation import (
    Generator,
    Sampler,
    evaluating,
    memory_errors,
)
from vocaleval.evaluation.models.transformers.inputs import Inputs, to_device

# A CPU is quickest on what fits its cache, and a GPU on as much as it can get.
_CPU_TILE, _CPU_FRAMES = Tile(tokens=768, columns=192), 2048
_GPU_TILE, _GPU_FRAMES = Tile(tokens=8192, columns=2048), 48_000


@dataclass(frozen=True, eq=False)
class Prompt:
    """The tokens before the first audio token, the rest, and the audio that goes into those."""

    prefix: tuple[int, ...]
    rest: Any
    segments: list[Segment]

    def __len__(self) -> int:
        return len(self.prefix) + len(self.rest)


def obstacle(model: Any, plain: Generator) -> str | None:
    """Say why a model cannot take the fast path, if it cannot."""
    if model.config.model_type not in ENCODERS:
        return f"there is none for the {model.config.model_type!r} architecture"
    text = model.config.get_text_config()
    kinds = getattr(text, "layer_types", None) or ["full_attention"]
    has_window = getattr(text, "sliding_window", None) and not hasattr(text, "layer_types")
    if set(kinds) != {"full_attention"} or has_window:
        return "some of its layers do not attend to the whole prompt"
    if (getattr(text, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return "its positions are scaled by the longest prompt so far"
    if (attention := text._attn_implementation) not in ("sdpa", "eager"):
        return f"its attention is {attention}, not sdpa"
    if any(parameter.is_meta for parameter in model.parameters()):
        return "some of its weights are offloaded"
    if settings := plain.further_settings():
        return f"its generation_config sets {', '.join(settings)}"
    return None


class Engine:
    """Answers as ``Generator`` does, for a model that has no ``obstacle``.

    Attributes:
        seconds: The time spent so far in the ``encoder``, on the ``prompt`` and on the ``reply``.
    """

    def __init__(self, model: Any, plain: Generator) -> None:
        self._model, self._plain = model, plain
        self._encoder = ENCODERS[model.config.model_type]
        self._decoder, self._head = model.model.language_model, model.lm_head
        self._embedding = model.get_input_embeddings()
        self._device = self._embedding.weight.device
        on_cpu = self._device.type == "cpu"
        self._tile = _CPU_TILE if on_cpu else _GPU_TILE
        self._prefixes = Prefixes(self._decoder, self._embed, self._tile)
        self.recordings = Recordings(
            partial(self._encoder.encode, model), _CPU_FRAMES if on_cpu else _GPU_FRAMES
        )
        self.kernels = Kernels(model)
        self.seconds: Counter[str] = Counter()

    def prompt(self, row: Inputs) -> Prompt:
        """Split an encoded request. Any thread may call this."""
        (tokens,) = row["input_ids"]
        first = int((tokens == self._model.config.audio_token_id).nonzero()[0])
        return Prompt(tuple(tokens[:first].tolist()), tokens[first:], self._encoder.segments(row))

    def replies(self, prompts: Sequence[Prompt], requests: Sequence[Request]) -> list[Reply]:
        """Answer requests that share their decoding, and make any greedy retry on the way."""
        decoding = requests[0].decoding
        sampler = Sampler(requests) if decoding.temperature else None
        written: list[list[int]] = [[] for _ in prompts]
        retried: set[int] = set()

        def is_finished(at: int) -> bool:
            tokens, retry = written[at], None if sampler else requests[at].retry
            ended = tokens[-1] in self._plain.end_tokens
            if retry and at in retried:
                return ended or len(tokens) >= retry.max_new_tokens
            if not ended and len(tokens) < decoding.max_new_tokens:
                return False
            # A second greedy attempt would write the same tokens, and only then go further.
            if retry and retry.needed(self._plain.text(tokens)):
                retried.add(at)
                return ended
            return True

        with self._working():
            batch = self._read(prompts)
            with self._stage("reply"):
                hidden = batch.last
                while True:
                    logits = self._head(hidden).float()
                    chosen = sampler.draw(logits, batch.order) if sampler else logits.argmax(-1)
                    for at, token in zip(batch.order, chosen.tolist(), strict=True):
                        written[at].append(token)
                    finished = [row for row, at in enumerate(batch.order) if is_finished(at)]
                    if len(finished) == len(batch.order):
                        break
                    if finished:
                        batch.drop(finished)
                    latest = [written[at][-1:] for at in batch.order]
                    hidden = batch.extend(self._embed(latest))[:, 0]
        return [
            self._plain.reply(len(prompt), written[at], retried=at in retried)
            for at, prompt in enumerate(prompts)
        ]

    def logits(self, prompts: Sequence[Prompt], steps: int) -> Any:
        """Return the logits of the first greedy steps, of shape (rows, steps, vocabulary)."""
        with self._working():
            batch = self._read(prompts)
            found = [self._head(batch.last)]
            while len(found) < steps:
                latest = found[-1].argmax(-1, keepdim=True).tolist()
                found.append(self._head(batch.extend(self._embed(latest))[:, 0]))
            return _as_given(torch.stack(found, dim=1), batch)

    def likelihoods(self, prompts: Sequence[Prompt], answers: Sequence[list[int]]) -> Any:
        """Return each answer's log-likelihood after each prompt, which is read only once."""
        with self._working():
            batch = self._read(prompts)
            with self._stage("reply"):
                first = self._head(batch.last).float().log_softmax(-1)
                totals = []
                for tokens in answers:
                    total = first[:, tokens[0]]
                    if len(tokens) > 1:
                        hidden = batch.extend(self._embed([tokens[:-1]] * len(prompts)))
                        for at, token in enumerate(tokens[1:]):
                            scores = self._head(hidden[:, at]).float().log_softmax(-1)
                            total = total + scores[:, token]
                        batch.rewind()
                    totals.append(total)
                return _as_given(torch.stack(totals, dim=1), batch)

    def _read(self, prompts: Sequence[Prompt]) -> Batch:
        with self._stage("encoder"):
            heard = self.recordings.embeddings(s for prompt in prompts for s in prompt.segments)
        with self._stage("prompt"):
            rests = []
            for prompt in prompts:
                audio = torch.cat([to_device(heard[s.key], self._device) for s in prompt.segments])
                (places,) = (prompt.rest == self._model.config.audio_token_id).nonzero().T
                if len(places) != len(audio):
                    raise ValueError(f"{len(places)} audio tokens have {len(audio)} embeddings")
                rest = self._embed(prompt.rest)
                rest[to_device(places, self._device)] = audio.to(rest.dtype)
                rests.append(rest)
            prefixes = [self._prefixes.of(prompt.prefix) for prompt in prompts]
            return Batch(self._decoder, prefixes, rests, self._tile)

    def _embed(self, tokens: Any) -> Any:
        return self._embedding(to_device(torch.as_tensor(tokens), self._device))

    @contextmanager
    def _working(self) -> Iterator[None]:
        with memory_errors(), torch.no_grad(), evaluating(self._model), self.kernels.applied():
            yield

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        self.seconds[name] += time.perf_counter() - started  # type: ignore[assignment]


def _as_given(rows: Any, batch: Batch) -> Any:
    return rows.float().cpu()[torch.tensor(batch.order).argsort()]
