"""An audio language model's encoder, projector and decoder, read while it takes in a prompt."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch

from vocaleval.evaluation.core.layers import (
    DECODER_ANSWER,
    DECODER_AUDIO,
    ENCODER,
    PROJECTOR,
    Features,
    Site,
)
from vocaleval.evaluation.core.requests import Request
from vocaleval.evaluation.models.transformers.generation import Generator
from vocaleval.evaluation.models.transformers.inputs import PER_TOKEN, Encoder, Inputs
from vocaleval.evaluation.models.transformers.layers import stacks
from vocaleval.evaluation.models.transformers.layers.reader import BatchedReader, with_clip
from vocaleval.evaluation.models.transformers.layers.stacks import States, Timeline


class AudioLMLayers(BatchedReader):
    """Takes clips through the model's own ``generate``. A batch pads their tokens, and no audio.

    The projector's output is what the first decoder layer gets at the audio's positions. The
    answer position is the prompt's last, from which the reply's first token is predicted.
    """

    def __init__(
        self, model: Any, inputs: Encoder, generator: Generator, example: Request, precision: str
    ) -> None:
        super().__init__(model, precision)
        self._inputs, self._generator = inputs, generator
        self._stacks = list(stacks.stacks_of(model))
        clips = [stacks.noise(stacks.SHORT_SECONDS, seed) for seed in (0, 1)]
        (ids, short), (_, other), (long_ids, long) = (
            self._traced(with_clip(example, clip))
            for clip in (*clips, stacks.noise(stacks.LONG_SECONDS))
        )

        def is_over_tokens(stack: Any) -> bool:
            return [s[stack][-1][0].shape[-2] for s in (short, long)] == [len(ids), len(long_ids)]

        self._decoder = stacks.largest(short, is_over_tokens)
        if self._decoder is None:
            raise ValueError("none of its lists of layers runs over the prompt's tokens")
        # Gemma 3n has further lists over the tokens, which are no encoder.
        frames = {s: layers for s, layers in short.items() if all(layers) and not is_over_tokens(s)}
        self._encoder = stacks.encoder_stack(frames, long)
        self._stacks = [stack for stack in (self._encoder, self._decoder) if stack is not None]

        # The tokens that stand for audio are those whose embeddings change with the audio.
        one, another = (_tokens_of(states[self._decoder][0], 1)[0] for states in (short, other))
        self._audio_tokens = ids[(one != another).any(dim=1).cpu()].unique()
        if not len(self._audio_tokens):
            raise ValueError("the audio does not reach its decoder's first layer")
        window = getattr(inputs.extractor, "chunk_length", None) or inputs.limit_seconds
        fewer, more = (len(self._audio_positions(tokens)) for tokens in (ids, long_ids))
        self._tokens = Timeline.of(fewer, more, window)
        self._frames = [
            Timeline.of(len(stacks.frames_of(first)), len(stacks.frames_of(second)), window)
            for first, second in zip(
                short.get(self._encoder, ()), long.get(self._encoder, ()), strict=True
            )
        ]

    def heard_seconds(self, request: Request) -> float:
        """Return how much of the request's audio reaches the model."""
        return self._inputs.heard_seconds(request)

    def prepare(self, request: Request) -> Inputs:
        """Extract the features and the tokens."""
        return self._inputs.encode(request)

    def size(self, request: Request) -> int:
        """Count its prompt's tokens."""
        return int(request.prepared["input_ids"].shape[1]) if request.prepared else 0

    def _kind(self, request: Request) -> Hashable:
        """Clips that fill a fixed window may differ in length. Others must have equal frames."""
        inputs = request.prepared
        shapes = tuple(getattr(v, "shape", None) for k, v in inputs.items() if k not in PER_TOKEN)
        if all(timeline.is_padded for timeline in self._frames):
            return shapes
        return shapes, request.audio[0].duration_seconds

    def _read_together(self, requests: Sequence[Request], segments: int) -> list[Features]:
        states, count = self._forward([request.prepared for request in requests]), len(requests)
        frames = [stacks.frames_by_clip(calls, count) for calls in states.get(self._encoder, ())]
        tokens = [_tokens_of(calls, count) for calls in states[self._decoder]]
        return [
            self._features(request, [f[row] for f in frames], [t[row] for t in tokens], segments)
            for row, request in enumerate(requests)
        ]

    def _features(
        self, request: Request, frames: list[Any], tokens: list[Any], segments: int
    ) -> Features:
        """Pool one clip's states at each layer of the encoder and of the decoder."""
        ids, seconds = request.prepared["input_ids"][0], request.audio[0].duration_seconds
        found = {
            Site(ENCODER, layer): stacks.pooled(timeline.real(own, seconds), segments)
            for layer, (timeline, own) in enumerate(zip(self._frames, frames, strict=True))
        }
        audio = self._tokens.real(self._audio_positions(ids), seconds).tolist()
        embeddings, *outputs = (states[-len(ids) :] for states in tokens)  # Padded on the left.
        found[Site(PROJECTOR)] = stacks.pooled(embeddings[audio], segments)
        for layer, output in enumerate(outputs, 1):
            found[Site(DECODER_AUDIO, layer)] = stacks.pooled(output[audio], segments)
            found[Site(DECODER_ANSWER, layer)] = stacks.pooled(output[-1:], 1)
        return found

    def _traced(self, request: Request) -> tuple[Any, States]:
        inputs = self.prepare(request)
        return inputs["input_ids"][0], self._forward([inputs])

    def _forward(self, rows: Sequence[Inputs]) -> States:
        with stacks.recording(self._stacks) as states:
            self._generator.logits(rows, [0])
        return states

    def _audio_positions(self, ids: Any) -> Any:
        return torch.isin(ids, self._audio_tokens).nonzero()[:, 0]


def _tokens_of(calls: list[Any], rows: int) -> Any:
    """Return a decoder layer's states as (rows, tokens, width). Of parallel streams, the first."""
    (state,) = calls
    return state.reshape(-1, rows, *state.shape[-2:])[0]
