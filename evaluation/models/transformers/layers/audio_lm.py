"""An audio language model's encoder, projector and decoder, read while it takes in a prompt."""

from dataclasses import replace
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
from vocaleval.evaluation.models.transformers.inputs import Encoder
from vocaleval.evaluation.models.transformers.layers import stacks
from vocaleval.evaluation.models.transformers.layers.stacks import States, Timeline
from vocaleval.loaders.audio import Clip


class AudioLMLayers:
    """Takes one clip at a time through the model's own ``generate``, so that no batch pads it.

    The projector's output is what the first decoder layer gets at the audio's positions. The
    answer position is the prompt's last, from which the reply's first token is predicted.
    """

    def __init__(
        self, model: Any, inputs: Encoder, generator: Generator, example: Request, precision: str
    ) -> None:
        self._inputs, self._generator, self.precision = inputs, generator, precision
        self._stacks = list(stacks.stacks_of(model))
        clips = [stacks.noise(stacks.SHORT_SECONDS, seed) for seed in (0, 1)]
        (ids, short), (_, other), (long_ids, long) = (
            self._forward(_with_clip(example, clip))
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
        one, another = (_tokens_of(states[self._decoder][0]) for states in (short, other))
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

    def read(self, request: Request, segments: int) -> Features:
        """Return each site's real frames, mean-pooled into so many segments and joined."""
        ids, states = self._forward(request)
        seconds, found = request.audio[0].duration_seconds, {}
        for layer, timeline in enumerate(self._frames):
            frames = timeline.real(stacks.frames_of(states[self._encoder][layer]), seconds)
            found[Site(ENCODER, layer)] = stacks.pooled(frames, segments)
        audio = self._tokens.real(self._audio_positions(ids), seconds).tolist()
        embeddings, *outputs = map(_tokens_of, states[self._decoder])
        found[Site(PROJECTOR)] = stacks.pooled(embeddings[audio], segments)
        for layer, output in enumerate(outputs, 1):
            found[Site(DECODER_AUDIO, layer)] = stacks.pooled(output[audio], segments)
            found[Site(DECODER_ANSWER, layer)] = stacks.pooled(output[-1:], 1)
        return found

    def _forward(self, request: Request) -> tuple[Any, States]:
        inputs = self._inputs.encode(request)
        with stacks.recording(self._stacks) as states:
            self._generator.logits([inputs], [0])
        return inputs["input_ids"][0], states

    def _audio_positions(self, ids: Any) -> Any:
        return torch.isin(ids, self._audio_tokens).nonzero()[:, 0]


def _with_clip(request: Request, clip: Clip) -> Request:
    return replace(request, parts=tuple(p if isinstance(p, str) else clip for p in request.parts))


def _tokens_of(calls: list[Any]) -> Any:
    """Return a decoder layer's states as (tokens, width). Of parallel streams, take the first."""
    (state,) = calls
    return state.reshape(-1, *state.shape[-2:])[0]
