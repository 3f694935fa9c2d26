"""From requests to a model's input tensors.

Each request is encoded alone, and the tensors are padded afterwards. Handing a processor a
whole batch is not the same: some families then give the shorter clips extra audio frames.
"""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import soundfile
import torch

from vocaleval.evaluation.messages import Decoding, Request
from vocaleval.evaluation.models.transformers.checkpoint import audio_extractor
from vocaleval.evaluation.models.transformers.families import Family
from vocaleval.loaders.audio import Clip

Inputs = dict[str, Any]

_PER_TOKEN = ("input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids")


class Encoder:
    """Applies a processor's chat template, and knows how much audio gets through it."""

    def __init__(self, processor: Any, family: Family) -> None:
        self._processor = processor
        self._family = family
        self.sample_rate = int(getattr(audio_extractor(processor), "sampling_rate", 16_000))
        self._window = family.window_seconds(processor) if family.window_seconds else None
        self._known_whole = 0.0

    def encode(self, request: Request) -> Inputs:
        """Return the tensors for one request, with a batch dimension."""
        messages = [{"role": "user", "content": [self._part(part) for part in request.parts]}]
        if request.system is not None:
            messages.insert(0, {"role": "system", "content": [self._part(request.system)]})
        inputs = dict(
            self._processor.apply_chat_template(
                [messages],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
            )
        )
        token = getattr(self._processor, "audio_token_id", None)
        if request.audio and token is not None and not (inputs["input_ids"] == token).any():
            raise ValueError(
                "the prompt has no audio tokens: the clip is too short, or the chat template "
                "drops the audio part"
            )
        return inputs

    def heard_seconds(self, request: Request) -> float | None:
        """Return how much of the audio reaches the model, or None if all of it does."""
        lengths = [clip.duration_seconds for clip in request.audio]
        window = self._window_for(max(lengths, default=0.0))
        if all(length <= window for length in lengths):
            return None
        return sum(min(length, window) for length in lengths)

    def _part(self, part: str | Clip) -> dict[str, Any]:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        samples = part.at_rate(self.sample_rate).samples  # No processor resamples an array.
        if not self._family.wav_parts:
            return {"type": "audio", "audio": samples}
        wav = io.BytesIO()
        soundfile.write(wav, samples, self.sample_rate, format="WAV", subtype="FLOAT")
        return {"type": "audio", "base64": base64.b64encode(wav.getvalue()).decode()}

    def _window_for(self, seconds: float) -> float:
        """For an unlisted family, find where a change to the audio stops changing the inputs."""
        if self._window is None and seconds > self._known_whole:
            length = math.ceil(seconds * 10) + 10  # In tenths of a second, and a little to spare.
            heard, unheard = 0, length
            while unheard - heard > 1:
                middle = length - 1 if heard == 0 and unheard == length else (heard + unheard) // 2
                if self._hears(middle, length):
                    heard = middle
                else:
                    unheard = middle
            if unheard == length:
                self._known_whole = length / 10
            else:
                self._window = unheard / 10
        return math.inf if self._window is None else self._window

    def _hears(self, start: int, length: int) -> bool:
        tenth = self.sample_rate // 10
        noise = np.random.default_rng(0).normal(0, 0.1, length * tenth).astype(np.float32)
        muted = np.where(np.arange(len(noise)) < start * tenth, noise, 0)
        one, other = (
            self.encode(Request(("?", Clip(samples, self.sample_rate)), Decoding(1)))
            for samples in (noise, muted)
        )
        return any(torch.is_tensor(v) and not torch.equal(v, other[k]) for k, v in one.items())


def collate(rows: Sequence[Inputs], pad_token_id: int) -> Inputs:
    """Join encoded requests: tokens are padded on the left, and audio features at their end."""
    if len(rows) == 1:
        return rows[0]
    batch = {}
    for key in rows[0]:
        tensors = [row[key] for row in rows]
        shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
        padded = []
        for tensor in tensors:
            gaps = [full - size for full, size in zip(shape, tensor.shape, strict=True)][:0:-1]
            sides = [(gap, 0) if key in _PER_TOKEN else (0, gap) for gap in gaps]
            value = pad_token_id if key == "input_ids" else 0
            padded.append(torch.nn.functional.pad(tensor, sum(sides, ()), value=value))
        batch[key] = torch.cat(padded)
    return batch
