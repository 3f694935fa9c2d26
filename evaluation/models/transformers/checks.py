"""Start-up checks against the two faults that give a plausible score with no error."""

from dataclasses import replace

import numpy as np
import torch

from vocaleval._errors import InputError, describe
from vocaleval.evaluation.messages import Request
from vocaleval.evaluation.models.transformers.generation import Generator
from vocaleval.evaluation.models.transformers.inputs import Encoder, Inputs
from vocaleval.loaders.audio import Clip

# The most that batching may move a logit, as a share of the largest logit.
_TOLERANCE = {torch.float16: 1e-2, torch.bfloat16: 5e-2}
_FLOAT32_TOLERANCE = 1e-3
_STEPS = 2  # The second step shows faults in positions and in the cache.


class StartupChecks:
    """Asks the run's own prompt about a few synthetic clips, and compares logits."""

    def __init__(self, encoder: Encoder, generator: Generator, example: Request) -> None:
        self._encoder, self._generator, self._example = encoder, generator, example

    def require_hearing(self, name: str) -> None:
        """Stop unless two different clips of one length give different logits."""
        remedy = "Check that the processor's chat template renders audio parts."
        try:
            rows = [self._probe(1.3, hertz) for hertz in (220, 1700)]
        except Exception as error:
            raise InputError(f"Audio does not reach {name}: {describe(error)}. {remedy}") from None
        one, other = (self._generator.logits([row], 1) for row in rows)
        if one.isnan().any():
            raise InputError(f"{name} gives NaN logits. Try --dtype bfloat16 or float32.")
        if torch.equal(one, other):
            raise InputError(
                f"Audio does not reach {name}: two different clips give the same logits. {remedy}"
            )

    def batching_fault(self, dtype: object) -> str | None:
        """Say how a batch of unequal clips differs from the same clips alone, if it does."""
        rows = [self._probe(1.3, 220), self._probe(3.1, 440)]
        alone = torch.cat([self._generator.logits([row], _STEPS) for row in rows])
        try:
            together = self._generator.logits(rows, _STEPS)
        except Exception as error:
            return f"a batch fails ({describe(error)})"
        # After a near tie falls the other way, the next step rightly differs.
        comparable = torch.ones(alone.shape[:2], dtype=torch.bool)
        comparable[:, 1] = alone[:, 0].argmax(-1) == together[:, 0].argmax(-1)
        finite = alone.isfinite() & comparable[..., None]
        gap = float((alone - together)[finite].abs().max() / alone[finite].abs().max())
        if gap <= _TOLERANCE.get(dtype, _FLOAT32_TOLERANCE):
            return None
        return f"padding in a batch moves its logits by {gap:.1%}"

    def _probe(self, seconds: float, hertz: float) -> Inputs:
        rate = self._encoder.sample_rate
        time = np.arange(round(seconds * rate)) / rate
        noise = np.random.default_rng(int(hertz)).normal(0, 0.01, len(time))
        chirp = Clip((0.3 * np.sin(2 * np.pi * hertz * time**1.5) + noise).astype(np.float32), rate)
        parts = tuple(part if isinstance(part, str) else chirp for part in self._example.parts)
        return self._encoder.encode(replace(self._example, parts=parts))
