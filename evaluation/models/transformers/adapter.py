"""A Transformers audio language model, answering in batches."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vocaleval._errors import InputError, RunError, describe
from vocaleval.evaluation.messages import Reply, Request
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint, InMemory
from vocaleval.evaluation.models.transformers.checks import StartupChecks
from vocaleval.evaluation.models.transformers.families import family_of
from vocaleval.evaluation.models.transformers.generation import Generator
from vocaleval.evaluation.models.transformers.inputs import Encoder

_log = logging.getLogger("vocaleval")

# A clip shorter than an encoder's own chunk is padded differently in company (Qwen3-Omni), and
# one of a single audio token takes another code path (Qwen2-Audio). Such clips go alone.
_LEAST_BATCHED_SECONDS = 1.0


class TransformersModel(Model):
    """Serves every family through its processor's chat template and ``generate``."""

    def __init__(self, weights: Checkpoint | InMemory, batch_size: int | None) -> None:
        self.name = weights.name
        self._weights = weights
        self._asked_batch_size = batch_size

    def identity(self) -> dict[str, Any]:
        """Return the content of the weights, and their precision."""
        return self._weights.identity()

    def start(self, example: Request) -> dict[str, Any]:
        """Load the model, and check that it hears audio and that batching leaves it unchanged."""
        model, processor = self._weights.load()
        self._encoder = Encoder(processor, family_of(model.config))
        self._generator = Generator(model, processor.tokenizer)
        self.batch_size = self._asked_batch_size or (8 if model.device.type == "cpu" else 16)

        checks = StartupChecks(self._encoder, self._generator, example)
        try:
            checks.require_hearing(self.name)
            fault = checks.batching_fault(model.dtype) if self.batch_size > 1 else None
        except InputError:
            raise
        except Exception as error:
            raise RunError(
                f"{self.name} fails on a short test clip: {describe(error)}. Check that its "
                "`generate` works, or try another --dtype or --device-map."
            ) from None
        if fault:
            _log.warning("%s will answer one clip at a time, because %s.", self.name, fault)
            self.batch_size = 1
        return {
            "class": type(model).__name__,
            "device": str(model.device),
            "dtype": str(model.dtype).removeprefix("torch."),
            "sample_rate": self._encoder.sample_rate,
            "batching_fault": fault,
            "overridden_generation_config": self._generator.overridden_settings(),
        }

    def release(self) -> None:
        """Free the weights, unless they are the caller's."""
        vars(self).pop("_generator", None)
        self._weights.release()

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Generate for requests that share their decoding."""
        groups: dict[int, list[Request]] = {}
        for position, request in enumerate(requests):
            alone = any(clip.duration_seconds < _LEAST_BATCHED_SECONDS for clip in request.audio)
            groups.setdefault(position if alone else -1, []).append(request)
        replies: dict[Request, Reply] = {}
        for group in groups.values():
            replies.update(zip(group, self._answer_together(group), strict=True))
        return [replies[request] for request in requests]

    def _answer_together(self, requests: list[Request]) -> list[Reply]:
        encoder = self._encoder
        replies = self._generator.replies(list(map(encoder.encode, requests)), requests)
        return [
            replace(reply, heard_seconds=encoder.heard_seconds(r), joined=encoder.joins(r))
            for r, reply in zip(requests, replies, strict=True)
        ]
