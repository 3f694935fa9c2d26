"""Start-up checks against the faults that give a plausible score with no error."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from vocaleval._errors import InputError, describe
from vocaleval.evaluation.messages import Request
from vocaleval.evaluation.models.transformers.generation import Generator
from vocaleval.evaluation.models.transformers.inputs import Encoder, is_batchable
from vocaleval.loaders.audio import Clip

#: Takes requests and a number of greedy steps.
Logits = Callable[[Sequence[Request], int], Any]

# The most that batching or a shortcut may move a logit, as a share of the largest logit.
_TOLERANCE = {torch.float16: 1e-2, torch.bfloat16: 5e-2}
_FLOAT32_TOLERANCE = 1e-3
_STEPS = 2  # The second step shows faults in positions and in the cache.
# The run's own clips are cut to these unequal lengths, to be quick and to need padding.
_OWN_SECONDS = (1.1, 2.3)


class StartupChecks:
    """Asks the run's own prompt about a few clips, and compares logits."""

    def __init__(self, encoder: Encoder, plain: Generator, example: Request, dtype: object) -> None:
        self._encoder, self._plain, self._example = encoder, plain, example
        self._tolerance = _TOLERANCE.get(dtype, _FLOAT32_TOLERANCE)

    def plain_logits(self, requests: Sequence[Request], steps: int) -> Any:
        """Return the logits of ``generate``."""
        return self._plain.logits(list(map(self._encoder.encode, requests)), steps)

    def require_audio_tokens(self, name: str) -> None:
        """Stop unless the processor puts a clip in the prompt."""
        try:
            self._encoder.encode(self._probe(1.3, 220))
        except Exception as error:
            raise _unheard(name, describe(error)) from None

    def require_hearing(self, name: str, logits: Logits) -> None:
        """Stop unless two different clips of one length give different logits."""
        one, other = (logits([self._probe(1.0, hertz)], 1) for hertz in (220, 1700))
        if one.isnan().any():
            raise InputError(f"{name} gives NaN logits. Try --dtype bfloat16 or float32.")
        if torch.equal(one, other):
            raise _unheard(name, "two different clips give the same logits")

    def batching_fault(self) -> str | None:
        """Say how a batch of unequal clips differs from the same clips alone, if it does."""
        return self._fault(self._unequal_probes(), self.plain_logits, "padding in a batch")

    def shortcut_fault(self, own: Iterable[Request], logits: Logits) -> str | None:
        """Say how the fast path differs from the plain one on the run's own clips, if it does."""
        usable = filter(is_batchable, own)
        requests = [
            _with_clips(request, partial(Clip.between, start=0, end=seconds))
            for seconds, request in zip(_OWN_SECONDS, usable, strict=False)
        ]
        return self._fault(requests + self._unequal_probes(len(requests)), logits, "the fast path")

    def _fault(self, requests: Sequence[Request], logits: Logits, subject: str) -> str | None:
        alone = torch.cat([self.plain_logits([request], _STEPS) for request in requests])
        try:
            together = logits(requests, _STEPS)
        except Exception as error:
            return f"{subject} fails ({describe(error)})"
        # After a near tie falls the other way, the next step rightly differs. So it does after
        # an end token, which the plain path is not allowed to choose here.
        first = alone[:, 0].argmax(-1)
        comparable = torch.ones(alone.shape[:2], dtype=torch.bool)
        comparable[:, 1] = first == together[:, 0].argmax(-1)
        comparable[:, 1] &= ~torch.isin(first, torch.tensor(self._plain.end_tokens))
        finite = alone.isfinite() & comparable[..., None]
        if not finite.any():
            return f"{subject} cannot be checked on logits that are not finite"
        gap = float((alone - together)[finite].abs().max() / alone[finite].abs().max())
        return None if gap <= self._tolerance else f"{subject} moves its logits by {gap:.1%}"

    def _unequal_probes(self, skipped: int = 0) -> list[Request]:
        return [self._probe(*chirp) for chirp in ((1.3, 220), (3.1, 440))[skipped:]]

    def _probe(self, seconds: float, hertz: float) -> Request:
        rate = self._encoder.sample_rate
        time = np.arange(round(seconds * rate)) / rate
        noise = np.random.default_rng(int(hertz)).normal(0, 0.01, len(time))
        chirp = Clip((0.3 * np.sin(2 * np.pi * hertz * time**1.5) + noise).astype(np.float32), rate)
        return _with_clips(self._example, lambda _: chirp)


def _with_clips(request: Request, change: Callable[[Clip], Clip]) -> Request:
    parts = tuple(part if isinstance(part, str) else change(part) for part in request.parts)
    return replace(request, parts=parts)


def _unheard(name: str, cause: str) -> InputError:
    return InputError(
        f"Audio does not reach {name}: {cause}. Check that the processor's chat template renders "
        "audio parts."
    )
