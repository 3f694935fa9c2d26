"""A bare speech encoder, such as Whisper's or wav2vec 2.0. It has layers, and gives no answers."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch

from vocaleval._errors import InputError
from vocaleval.evaluation.core.layers import ENCODER, Features, LayerReader, Site
from vocaleval.evaluation.core.requests import Reply, Request
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint
from vocaleval.evaluation.models.transformers.devices import input_device, on_device, onloaded
from vocaleval.evaluation.models.transformers.in_memory import InMemory
from vocaleval.evaluation.models.transformers.inputs import full_precision_features
from vocaleval.evaluation.models.transformers.layers import stacks
from vocaleval.evaluation.models.transformers.layers.stacks import States, Timeline
from vocaleval.evaluation.models.transformers.peft_loading import unwrapped
from vocaleval.evaluation.models.transformers.state import evaluating, memory_errors
from vocaleval.loaders.audio import Clip


class BareEncoder(Model):
    """The encoder of a speech model. Any decoder or head of the checkpoint is not used."""

    has_layers = True
    reads_text = False

    def __init__(self, weights: Checkpoint | InMemory) -> None:
        self.name, self._weights = weights.name, weights

    def fingerprint(self) -> dict[str, Any]:
        """Return the content of the weights, and their precision."""
        return self._weights.fingerprint()

    def layer_reader(self, example: Request) -> LayerReader:
        """Load the model and its feature extractor."""
        model, processor = self._weights.load()
        extractor = getattr(processor, "feature_extractor", processor)
        return _EncoderLayers(unwrapped(model), extractor, self._weights.precision())

    def release(self) -> None:
        """Free the weights, unless they are the caller's."""
        self._weights.release()

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Refuse, since an encoder can only be probed."""
        raise InputError(f"{self.name} is an encoder, and gives no answers.")


class _EncoderLayers:
    """The last layer is the encoder's output, and so comes after any final normalisation."""

    def __init__(self, model: Any, extractor: Any, precision: str) -> None:
        self.precision, self._extractor = precision, extractor
        whisper = next((m for m in model.modules() if type(m).__name__ == "WhisperEncoder"), None)
        self._window = None if whisper is None else float(extractor.chunk_length)
        if whisper is not None:
            self._model = whisper
        else:
            self._model = (
                model.get_encoder() if model.config.is_encoder_decoder else model.base_model
            )
        self._stacks = list(stacks.stacks_of(self._model))
        (short, _), (long, _) = (
            self._forward(stacks.noise(s)) for s in (stacks.SHORT_SECONDS, stacks.LONG_SECONDS)
        )
        if (stack := stacks.encoder_stack(short, long)) is None:
            raise ValueError("it has no list of layers that runs over frames of audio")
        self._stacks = [stack]
        for first, second in zip(short[stack], long[stack], strict=True):
            Timeline.of(len(stacks.frames_of(first)), len(stacks.frames_of(second)), None)

    def heard_seconds(self, request: Request) -> float:
        seconds = request.audio[0].duration_seconds
        return min(seconds, self._window or seconds)

    def read(self, request: Request, segments: int) -> Features:
        states, output = self._forward(request.audio[0])
        layers = [*map(stacks.frames_of, states[self._stacks[0]][:-1]), stacks.frames_of([output])]
        return {Site(ENCODER, at): stacks.pooled(f, segments) for at, f in enumerate(layers)}

    def _forward(self, clip: Clip) -> tuple[States, Any]:
        model, rate = self._model, int(self._extractor.sampling_rate)
        with full_precision_features():
            inputs = self._extractor(
                clip.at_rate(rate).samples, sampling_rate=rate, return_tensors="pt"
            )
        with ExitStack() as stack, memory_errors(), evaluating(model), torch.no_grad():
            stack.enter_context(onloaded(model))
            if self._window:
                stack.enter_context(self._without_padding(clip.duration_seconds))
            states = stack.enter_context(stacks.recording(self._stacks))
            output = model(**on_device(inputs, input_device(model), model.dtype))
        return states, output[0]

    def _without_padding(self, seconds: float) -> Any:
        """Give Whisper's layers the real frames alone, as an audio LM that masks padding does."""
        timeline = Timeline(self._model.config.max_source_positions / self._window)

        def cut(_: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
            return (timeline.real(arguments[0][0], seconds)[None], *arguments[1:])

        return self._model.layers[0].register_forward_pre_hook(cut)
