"""Start-up checks against the faults that give a plausible score with no error.

A batch or the fast path is compared with ``generate`` on one clip at a time, over a few decode
steps. It passes if its logits shift negligibly, or by at most three times the model's own rounding
noise. A bug whose effect stays within that noise would pass, so the tests also compare in float32.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from vocaleval._errors import InputError, describe
from vocaleval._keywords import option
from vocaleval.evaluation.core.requests import Decoding, Request
from vocaleval.evaluation.models.transformers.generation import Generator
from vocaleval.evaluation.models.transformers.inputs import DroppedTextError, Encoder, is_batchable
from vocaleval.evaluation.models.transformers.rounding import logit_shifts, rounded_differently
from vocaleval.evaluation.models.transformers.routing import Routing
from vocaleval.loaders.audio import Clip

#: Takes requests and a reply's tokens, and gives the logits before each of those tokens.
Logits = Callable[[Sequence[Request], list[int]], Any]

_STEPS = 3  # The decode steps show faults in positions and in the cache.
# The run's own clips are cut to these unequal lengths, to be quick and to need padding.
_OWN_SECONDS = (1.1, 2.3)
_TEXT_LENGTH = 80  # A longer prompt would take time, and show no further fault.
_NEGLIGIBLE_SHIFT = 1e-3
_NOISE_MARGIN = 3.0  # A shortcut may move the logits this many times as far as rounding does.
_MAX_NOISE_TRIALS = 4
# How speech recognisers' templates word their own instruction, in English or Chinese.
_TRANSCRIBE = re.compile(r"\btranscri\w*|转写|转录", re.IGNORECASE)
_SPECIAL_TOKEN = re.compile(r"<[^<>\s]*>")


class StartupChecks:
    """Asks the run's own prompt about a few clips, and compares logits."""

    def __init__(self, model: Any, encoder: Encoder, plain: Generator, example: Request) -> None:
        self._model, self._encoder, self._plain, self._example = model, encoder, plain, example
        self._reply = plain.tokens_of("The answer is this")[:_STEPS]

    def plain_logits(self, requests: Sequence[Request], tokens: list[int]) -> Any:
        """Return the logits of ``generate``."""
        return self._plain.logits(list(map(self._encoder.encode, requests)), tokens)

    def require_whole_prompt(self, name: str) -> None:
        """Stop unless the processor puts all the text, and audio tokens, in the prompt."""
        request = _with_clips(self._example, lambda _: self._chirp(1.3, 220))
        try:
            self._encoder.encode(replace(request, system=None))
        except DroppedTextError as error:
            raise InputError(
                f"The question does not reach {name} whole: {error}. Its chat template drops or "
                "changes text, as a transcription model's does. Use a model that follows "
                "instructions, or give it a template that renders every text part as it is."
            ) from None
        except Exception as error:
            raise _unheard(name, describe(error)) from None
        if request.system is None:
            return
        try:
            self._encoder.encode(request)
        except Exception as error:
            raise InputError(
                f"This task's system prompt does not reach {name} whole: {describe(error)}. Give "
                "it a chat template that renders one, or place the text yourself with "
                f"{option('model', 'python:module:function')}."
            ) from None

    def require_question_asked(self, name: str) -> None:
        """Stop if the template asks for a transcript itself, and so makes the question a hint."""
        request, marker = Request(("Which?", self._chirp(1.0, 220)), Decoding(1)), "Listen."
        prompt = self._encoder.prompt(request)
        # A default system prompt may well list transcribing among the model's skills.
        with suppress(Exception):  # Not every template takes a system prompt.
            prompt = self._encoder.prompt(replace(request, system=marker)).rpartition(marker)[2]
        if found := _TRANSCRIBE.search(_SPECIAL_TOKEN.sub(" ", prompt)):
            raise InputError(
                f"The chat template of {name} gives its own instruction to transcribe "
                f"({found[0]!r}), so the question would only be a hint for that. Give it a "
                "template that asks the question alone, or score its transcripts with "
                f"{option('model', 'python:module:function')}."
            )

    def require_hearing(self, name: str, logits: Logits) -> None:
        """Stop unless changing any one clip of the prompt changes the logits."""
        request = self._probe(1.0, 220)
        before = logits([request], self._reply[:1])
        if before.isnan().any():
            raise InputError(
                f"{name} gives NaN logits. Try {option('dtype', 'bfloat16')} or float32."
            )
        places = [at for at, part in enumerate(request.parts) if isinstance(part, Clip)]
        for number, at in enumerate(places, 1):
            parts = (*request.parts[:at], self._chirp(1.0, 1700), *request.parts[at + 1 :])
            if torch.equal(before, logits([replace(request, parts=parts)], self._reply[:1])):
                which = f" as clip {number} of {len(places)}" if len(places) > 1 else ""
                raise _unheard(name, f"two different clips give the same logits{which}")

    def batching_fault(self) -> str | None:
        """Say how a batch of unequal clips differs from the same clips alone, if it does."""
        if self._encoder.family.hears_padding:
            return "its encoder hears the padding in a batch"
        return self._fault(self._unequal_probes(), self.plain_logits, "padding in a batch")

    def text_batching_fault(self) -> str | None:
        """Say how a batch of unequal texts differs from the same texts alone, if it does."""
        texts = ("Which?", "Which of these is it? " * 5)
        requests = [Request((text,), Decoding(1)) for text in texts]
        return self._fault(requests, self.plain_logits, "padding in a batch")

    def shortcut_fault(self, own: Iterable[Request], logits: Logits) -> str | None:
        """Say how the fast path differs from the plain one on the run's own clips, if it does."""
        usable = filter(is_batchable, own)
        requests = [
            _with_clips(_shortened(request), partial(Clip.between, start=0, end=seconds))
            for seconds, request in zip(_OWN_SECONDS, usable, strict=False)
        ]
        return self._fault(requests + self._unequal_probes(len(requests)), logits, "the fast path")

    def _fault(self, requests: Sequence[Request], logits: Logits, subject: str) -> str | None:
        """Compare with one clip at a time, allowing for the model's own rounding noise."""
        rows, routing = list(map(self._encoder.encode, requests)), Routing(self._model)

        def alone() -> Any:
            with routing.repeated():
                return torch.cat([self._plain.logits([row], self._reply) for row in rows])

        try:
            with routing.recorded():
                found = logits(requests, self._reply)
        except Exception as error:
            return f"{subject} fails ({describe(error)})"
        expected = alone()
        shifts = logit_shifts(expected, found)
        if not shifts.isfinite().all():
            return f"{subject} cannot be checked on logits that are not finite"
        if shifts.max() <= _NEGLIGIBLE_SHIFT:
            return None
        noise = torch.zeros_like(shifts)
        for trial in range(_MAX_NOISE_TRIALS):
            with rounded_differently(self._model, trial):
                measured = logit_shifts(expected, alone())
            # A step that has been quiet so far may have been lucky.
            noise = noise.maximum(measured.clamp(min=measured.median()))
            if (shifts <= _NOISE_MARGIN * noise).all():
                return None
        worst = (shifts / noise).argmax()
        return (
            f"{subject} moves its logits by {shifts[worst]:.1%}, and rounding only by "
            f"{noise[worst]:.1%}"
        )

    def _unequal_probes(self, skipped: int = 0) -> list[Request]:
        return [self._probe(*chirp) for chirp in ((1.3, 220), (3.1, 440))[skipped:]]

    def _probe(self, seconds: float, hertz: float) -> Request:
        return _with_clips(_shortened(self._example), lambda _: self._chirp(seconds, hertz))

    def _chirp(self, seconds: float, hertz: float) -> Clip:
        rate = self._encoder.sample_rate
        time = np.arange(round(seconds * rate)) / rate
        noise = np.random.default_rng(int(hertz)).normal(0, 0.01, len(time))
        return Clip((0.3 * np.sin(2 * np.pi * hertz * time**1.5) + noise).astype(np.float32), rate)


def _with_clips(request: Request, change: Callable[[Clip], Clip]) -> Request:
    parts = tuple(part if isinstance(part, str) else change(part) for part in request.parts)
    return replace(request, parts=parts)


def _shortened(request: Request) -> Request:
    def cut(text: str) -> str:
        return text[:_TEXT_LENGTH].rstrip() if len(text.strip()) > _TEXT_LENGTH else text

    parts = tuple(cut(part) if isinstance(part, str) else part for part in request.parts)
    return replace(request, parts=parts, system=request.system and cut(request.system))


def _unheard(name: str, cause: str) -> InputError:
    return InputError(
        f"Audio does not reach {name}: {cause}. Check that the processor's chat template renders "
        "audio parts."
    )
