"""A Transformers audio language model, answering in batches."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from vocaleval import _compat
from vocaleval._errors import InputError, RunError, describe
from vocaleval._keywords import option
from vocaleval._util import launch
from vocaleval.evaluation.core.batching import RunningBatch
from vocaleval.evaluation.core.layers import LayerReader
from vocaleval.evaluation.core.requests import ChoiceDecoding, Reply, Request
from vocaleval.evaluation.models.base import BATCHING, FAST_PATH, Backend
from vocaleval.evaluation.models.transformers import arguments, sizes
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint
from vocaleval.evaluation.models.transformers.checks import StartupChecks
from vocaleval.evaluation.models.transformers.choices import chosen
from vocaleval.evaluation.models.transformers.devices import input_device
from vocaleval.evaluation.models.transformers.families import family_of
from vocaleval.evaluation.models.transformers.generation import Generator
from vocaleval.evaluation.models.transformers.in_memory import InMemory
from vocaleval.evaluation.models.transformers.inputs import (
    Encoder,
    Inputs,
    is_batchable,
    short_clips_explained,
)
from vocaleval.evaluation.models.transformers.layers.audio_lm import AudioLMLayers
from vocaleval.evaluation.models.transformers.peft_adapter import AdapterCheckpoint
from vocaleval.evaluation.models.transformers.precision import dtype_name
from vocaleval.loaders.audio import silent_second

# The fast path is imported on use, since an older Transformers lacks what it imports.
if TYPE_CHECKING:
    from vocaleval.evaluation.models.transformers.fast.engine import Engine
    from vocaleval.evaluation.models.transformers.fast.prompts import TokenizedPrompt
    from vocaleval.evaluation.models.transformers.fast.running import ContinuousBatch

_log = logging.getLogger("vocaleval")


class TransformersModel(Backend):
    """Serves every family through its chat template, and the fast path or else ``generate``."""

    scores_choices = True
    is_deterministic = True
    sees_chat_template = True
    has_layers = True

    def __init__(
        self,
        weights: Checkpoint | InMemory,
        chat_template_args: Mapping[str, Any] | None = None,
        generation_args: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = weights.name
        self._weights = weights
        self._engine: Engine | None = None
        self._checked: set[tuple[tuple[bool, ...], bool]] = set()
        self._template_args = chat_template_args or {}
        self._generation_args = arguments.checked_generation_args(generation_args or {})
        if generation_args:  # A penalty would count a batch's padding as part of the prompt.
            self.fallbacks.update(
                dict.fromkeys((FAST_PATH, BATCHING), "--generation-arg was given")
            )

    def fingerprint(self) -> dict[str, Any]:
        """Return the content of the weights, and their precision."""
        return self._weights.fingerprint()

    def caveats(self, example: Request) -> list[str]:
        """Refuse generation arguments that do not fit the decoding. There is nothing to add."""
        arguments.require_fitting_decoding(self._generation_args, example.decoding)
        return []

    def start(self, example: Request, own: Iterable[Request] = ()) -> dict[str, Any]:
        """Load the model. Check that it gets the whole prompt, and that each shortcut is right."""
        if not example.audio:  # The checks are about audio, which later requests may have.
            example = replace(example, parts=(*example.parts, silent_second()))
        model, processor = self._weights.load()
        self._doubt = self._weights.doubt() if isinstance(self._weights, InMemory) else None
        started = time.perf_counter()
        if not launch.rank():
            _log.info("Checking %s on a few short clips.", self.name)
        checks = self._set_up(model, processor, example)
        try:
            checks.require_whole_prompt(self.name)
            checks.require_question_asked(self.name)
            self._plain.read_template(self._encoder.encode(example))
            is_chosen = isinstance(example.decoding, ChoiceDecoding)
            self._skips_reasoning = is_chosen and self._encoder.skip_reasoning(example)
            self._choose_path(model, checks, example, own)
        except InputError:
            raise
        except Exception as error:
            raise RunError(
                f"{self.name} fails on a short test clip: {describe(error)}. Check that its "
                f"`generate` works, or try another {option('dtype')} or {option('device_map')}."
            ) from None

        self._generates = not isinstance(example.decoding, ChoiceDecoding)
        automatic = sizes.plain_batch(model)
        if self._engine:
            automatic = sizes.fast_batch(model, refilled=self._generates)
            self._engine.begin_task(sizes.recording_bytes() if self.audio_recurs else 0)
        asked = 1 if BATCHING in self.fallbacks else self.requested_batch_size
        self.batch_size, self.batch_tokens = (asked, None) if asked else automatic
        return {
            "class": type(model).__name__,
            "device": str(input_device(model)),
            "dtype": dtype_name(model.get_input_embeddings().weight.dtype),
            "precision": self._weights.precision(),
            "sample_rate": self._encoder.sample_rate,
            "fast_path": self._engine is not None,
            "fallback_reason": self.fallbacks.get(FAST_PATH),
            "kernels": self._engine.kernels.name if self._engine else "default",
            "check_seconds": round(time.perf_counter() - started, 3),
            "batch_tokens": self.batch_tokens,
            "batching_fault": self.fallbacks.get(BATCHING),
            "overridden_generation_config": self._plain.overridden_settings(),
        }

    def layer_reader(self, example: Request) -> LayerReader:
        """Load the model, check that it gets the whole prompt, and find its layers."""
        model, processor = self._weights.load()
        self._set_up(model, processor, example).require_whole_prompt(self.name)
        return AudioLMLayers(model, self._encoder, self._plain, example, self._weights.precision())

    def report(self) -> dict[str, Any]:
        """Say where the fast path's time went."""
        if not self._engine:
            return {}
        stages = {name: round(seconds, 3) for name, seconds in self._engine.seconds.items()}
        return {"stage_seconds": stages, "encodings_reused": self._engine.recordings.reused}

    def reuse(self, kept: dict[str, Any]) -> None:
        """Let an adapter share its base."""
        if isinstance(self._weights, AdapterCheckpoint):
            self._weights.kept = kept
        else:
            kept.clear()

    def release(self) -> None:
        """Free the weights, unless they are the caller's."""
        for holder in ("_plain", "_prompts"):
            vars(self).pop(holder, None)
        self._engine = None
        self._checked.clear()
        self._weights.release()

    def prepare(self, request: Request) -> "TokenizedPrompt | Inputs":
        """Extract the features and the tokens."""
        if self._engine and is_batchable(request):
            return self._prompts.of(request)
        return self._encoder.encode(request)

    def size(self, request: Request) -> int:
        """Count its prompt's tokens."""
        if not (prepared := request.prepared):
            return 0
        if isinstance(prepared, dict):
            return int(prepared["input_ids"].shape[1])
        return len(prepared)

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Answer requests that share their decoding."""
        groups: dict[object, list[Request]] = {}
        for position, request in enumerate(requests):
            scored = () if self._generates else request.answers.scored
            groups.setdefault(scored if is_batchable(request) else position, []).append(request)
        replies: dict[Request, Reply] = {}
        for group in groups.values():
            with short_clips_explained(group[0]):  # Such a clip is in a group of its own.
                replies.update(zip(group, self._answer_together(group), strict=True))
        return [replies[request] for request in requests]

    def running_batch(self) -> RunningBatch | None:
        """Return the fast path's batch, if replies are generated on it."""
        return self._continuous_batch() if self._engine and self._generates else None

    def _continuous_batch(self) -> "ContinuousBatch":
        from vocaleval.evaluation.models.transformers.fast.running import ContinuousBatch

        assert self._engine
        return ContinuousBatch(self._engine, self.batch_size, self.batch_tokens, self._completed)

    def _completed(self, request: Request, reply: Reply) -> Reply:
        heard, joined = self._encoder.heard_seconds(request), self._encoder.joins(request)
        return replace(reply, heard_seconds=heard, joined=joined, caveat=self._doubt)

    def _set_up(self, model: Any, processor: Any, example: Request) -> StartupChecks:
        arguments.require_used_by_template(self._template_args, processor, self.name)
        self._encoder = Encoder(processor, family_of(model.config), self._template_args)
        self._plain = Generator(model, processor.tokenizer, self._generation_args)
        return StartupChecks(model, self._encoder, self._plain, example)

    def _answer_together(self, requests: list[Request]) -> list[Reply]:
        rows: list[Any] = [request.prepared or self.prepare(request) for request in requests]
        engine = None if isinstance(rows[0], dict) else self._engine
        if isinstance(requests[0].decoding, ChoiceDecoding):
            replies = chosen(rows, requests[0].answers, self._plain, engine)
            if self._skips_reasoning:
                replies = [replace(reply, reasoning="") for reply in replies]
        elif engine:
            prepared = [replace(r, prepared=row) for r, row in zip(requests, rows, strict=True)]
            return self._continuous_batch().replies(prepared)
        else:
            replies = self._plain.replies(rows, requests)
        return list(map(self._completed, requests, replies))

    def _choose_path(
        self, model: Any, checks: StartupChecks, example: Request, own: Iterable[Request]
    ) -> None:
        """Run the checks that compute logits, once for each order of text and clips in a prompt."""
        layout = (example.system is None, *(isinstance(part, str) for part in example.parts))
        if FAST_PATH not in self.fallbacks:
            fault = self._fast_obstacle(model)
            if self._engine and not fault and (layout, True) not in self._checked:
                # These kernels have been compared with PyTorch's, which may be 20 times slower.
                with self._engine.kernels.layers_applied():
                    fault = checks.shortcut_fault(own, self._fast_logits)
            if fault:
                self.fallbacks[FAST_PATH] = fault
                _log.warning("%s takes the plain, slower path, because %s.", self.name, fault)
        if not (is_fast := FAST_PATH not in self.fallbacks):
            self._engine = None
        if (layout, is_fast) not in self._checked:
            checks.require_hearing(self.name, self._fast_logits if is_fast else checks.plain_logits)
            self._choose_batching(checks)
            self._checked.add((layout, is_fast))

    def _fast_obstacle(self, model: Any) -> str | None:
        """Set the fast path up, or say why not. An earlier task's engine keeps what it heard."""
        if reason := _compat.fast_path_obstacle():
            return reason
        from vocaleval.evaluation.models.transformers.fast.engine import Engine, obstacle
        from vocaleval.evaluation.models.transformers.fast.prompts import PromptBuilder

        if reason := obstacle(model, self._plain):
            return reason
        try:
            self._engine = self._engine or Engine(model, self._plain)
            self._prompts = PromptBuilder(model, self._encoder)
        except (AttributeError, RuntimeError) as error:
            return f"the fast path fails ({describe(error)})"
        return None

    def _choose_batching(self, checks: StartupChecks) -> None:
        if self._engine or self.requested_batch_size == 1 or BATCHING in self.fallbacks:
            return
        if fault := checks.batching_fault():
            self.fallbacks[BATCHING] = fault
            _log.warning("%s will answer one clip at a time, because %s.", self.name, fault)

    def _fast_logits(self, requests: Sequence[Request], tokens: list[int]) -> Any:
        prompts: list[Any] = list(map(self.prepare, requests))
        return self._engine and self._engine.logits(prompts, tokens)
