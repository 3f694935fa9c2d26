"""What a browser is sent for one trial, and the reply that its answer stands for.

A trial holds text and samples, and never an id, a file's name or a label.
"""

import base64
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from vocaleval.evaluation.core.requests import Form
from vocaleval.evaluation.inference.jobs import load_audio
from vocaleval.evaluation.listening.design import BEEP_COUNTS, LEVEL, Trial
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.loaders.audio import Clip
from vocaleval.loaders.dataset import Item

_RATE, _BEEP_HERTZ, _BEEP_SECONDS, _BEAT_SECONDS = 16_000, 880, 0.15, 0.45
_CATCH_PEAK, _LEVEL_PEAK = 0.1, 0.01
_COUNTS = Form.of(map(str, BEEP_COUNTS))
_SET_LEVEL = "Play this, and set your volume so that it is clear and comfortable."
_SOFT_BEEPS = "Now leave the volume as it is. How many soft beeps do you hear?"
_BEEPS = "This one checks your attention. How many beeps do you hear?"


@dataclass(frozen=True)
class Page:
    """A trial's text and clips, in order, and how it is answered."""

    parts: list[str | Clip]
    form: Form

    @property
    def seconds(self) -> float:
        """How long its clips take to play."""
        return sum(part.duration_seconds for part in self.parts if isinstance(part, Clip))

    def document(self) -> dict[str, Any]:
        """Return it for the browser. The audio is written afresh, so it has no tags."""
        return {
            "parts": [
                {"text": part}
                if isinstance(part, str)
                else {"audio": base64.b64encode(part.wav_16_bit()).decode()}
                for part in self.parts
            ],
            "options": list(self.form.options),
            "scale": self.form.scale,
            "several": self.form.takes_several,
        }

    def reply(self, answer: Any) -> str:
        """Turn the positions of the chosen options, or a number on the scale, into a reply.

        Raises:
            ValueError: The form does not allow this answer.
        """
        form, replies = self.form, list(self.form.options.values())
        if not replies and form.scale and type(answer) in (int, float):
            if form.scale[0] <= answer <= form.scale[1]:
                return f"{answer:g}"
        elif isinstance(answer, list) and all(type(at) is int for at in answer):
            chosen = [reply for at, reply in enumerate(replies) if at in answer]
            if len(chosen) == len(answer) and form.takes_several:
                return json.dumps(chosen, ensure_ascii=False)
            if len(chosen) == len(answer) == 1:
                return chosen[0]
        raise ValueError("That is not one of this trial's answers.")


def page_of(plan: Plan, trial: Trial, item: Item | None) -> Page:
    """Load a trial. An item is put as it is to a model, with the same samples."""
    if item is None:
        return Page([_BEEPS, _beeps(trial, _CATCH_PEAK)], _COUNTS)
    prompt = plan.task.prompt
    question = prompt.question(item)
    clips = load_audio(question.audio, plan.dataset.source).clips
    if trial.kind == LEVEL:
        sample = clips[-1].between(0, 10)
        return Page([_SET_LEVEL, sample, _SOFT_BEEPS, _beeps(trial, _LEVEL_PEAK)], _COUNTS)
    assert prompt.form
    form, parts = prompt.form(item), list(question.request(clips, plan.decoding).parts)
    return Page([form.text, *parts[1:]] if form.text else parts, form)


def _beeps(trial: Trial, peak: float) -> Clip:
    """Every count has the same length, so that only listening tells it."""
    times = np.arange(round(_RATE * _BEAT_SECONDS * (max(BEEP_COUNTS) + 0.5))) / _RATE
    beat, offset = np.divmod(times - _BEAT_SECONDS / 2, _BEAT_SECONDS)
    is_on = (beat >= 0) & (beat < trial.beeps) & (offset < _BEEP_SECONDS)
    envelope = is_on * np.sin(np.pi * offset / _BEEP_SECONDS) ** 2
    samples = peak * envelope * np.sin(2 * np.pi * _BEEP_HERTZ * times)
    return Clip(samples.astype(np.float32), _RATE)
