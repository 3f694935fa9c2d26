"""From requests to a model's input tensors.

Each request is encoded alone, and the tensors are padded afterwards. Handing a processor a
whole batch is not the same: some families then give the shorter clips extra audio frames.
"""

import base64
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from vocaleval.evaluation.messages import Decoding, Request
from vocaleval.evaluation.models.transformers.checkpoint import audio_extractor
from vocaleval.evaluation.models.transformers.families import Family
from vocaleval.evaluation.models.transformers.window import Window
from vocaleval.loaders.audio import Clip

Inputs = dict[str, Any]

_GAP_SECONDS = 1
_SPARE_HOPS = 8  # The frames that the convolutions look at past the end, and their windows.
_LEAST_BATCHED_SECONDS = 1.0
PER_TOKEN = ("input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids")


class Encoder:
    """Applies a processor's chat template, and knows how much audio gets through it."""

    def __init__(self, processor: Any, family: Family) -> None:
        self._processor = processor
        self._family = family
        self.sample_rate = int(getattr(audio_extractor(processor), "sampling_rate", 16_000))
        self._window = Window(
            lambda clip: self.encode(Request(("?", clip), Decoding(1))),
            self.sample_rate,
            family.window_seconds(processor) if family.window_seconds else None,
        )

    def encode(self, request: Request, *, unpadded: bool = False) -> Inputs:
        """Return the tensors for one request, with a batch dimension.

        With ``unpadded``, no features are extracted from padding that the encoder would ignore.
        Only the fast path can take those.
        """
        parts = self._as_one_clip(request) if self.joins(request) else request.parts
        messages = [{"role": "user", "content": [self._part(part) for part in parts]}]
        if request.system is not None:
            messages.insert(0, {"role": "system", "content": [self._part(request.system)]})
        inputs = dict(
            self._processor.apply_chat_template(
                [messages],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                **(self._least_padding(parts) if unpadded else {}),
            )
        )
        token = getattr(self._processor, "audio_token_id", None)
        if request.audio and token is not None and not (inputs["input_ids"] == token).any():
            raise ValueError(
                "the prompt has no audio tokens: the clip is too short, or the chat template "
                "drops the audio part"
            )
        return inputs

    def joins(self, request: Request) -> bool:
        """Tell whether the request's clips have to be played as one."""
        return self._family.one_clip and len(request.audio) > 1

    def heard_seconds(self, request: Request) -> float:
        """Return how much of the request's audio reaches the model."""
        lengths = [clip.duration_seconds for clip in request.audio]
        if not self.joins(request):
            return sum(map(self._window.heard, lengths))
        starts = [sum(lengths[:at]) + at * _GAP_SECONDS for at in range(len(lengths))]
        end = self._window.heard(starts[-1] + lengths[-1] + _GAP_SECONDS)
        return sum(min(max(end - at, 0), n) for at, n in zip(starts, lengths, strict=True))

    def _least_padding(self, parts: Sequence[str | Clip]) -> dict[str, Any]:
        if not self._family.masks_padding:
            return {}
        extractor = audio_extractor(self._processor)
        seconds = max(part.duration_seconds for part in parts if isinstance(part, Clip))
        hops = math.ceil(seconds * self.sample_rate / extractor.hop_length) + _SPARE_HOPS
        if (length := hops * extractor.hop_length) >= extractor.n_samples:
            return {}
        return {"processor_kwargs": {"audio_kwargs": {"max_length": length}}}

    def _as_one_clip(self, request: Request) -> list[str | Clip]:
        """Put each clip's times in its place, and the clips after the text, a second apart."""
        gap = np.zeros(_GAP_SECONDS * self.sample_rate, np.float32)
        text, pieces, start = "", [], 0.0
        for part in request.parts:
            if isinstance(part, str):
                text += part
                continue
            end = start + part.duration_seconds
            text += f" from {start:.1f} s to {end:.1f} s of the recording.\n"
            pieces += [part.at_rate(self.sample_rate).samples, gap]
            start = end + _GAP_SECONDS
        text += "One second of silence lies between them."
        return [text, Clip(np.concatenate(pieces[:-1]), self.sample_rate)]

    def _part(self, part: str | Clip) -> dict[str, Any]:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        clip = part.at_rate(self.sample_rate)  # No processor resamples an array.
        if self._family.wav_parts:
            return {"type": "audio", "base64": base64.b64encode(clip.wav()).decode()}
        return {"type": "audio", "audio": clip.samples}


def collate(rows: Sequence[Inputs], pad_token_id: int, *, on_left: bool = True) -> Inputs:
    """Join encoded requests. Audio features are padded at their end, and tokens as is asked."""
    if len(rows) == 1:
        return rows[0]
    batch = {}
    for key in rows[0]:
        tensors = [row[key] for row in rows]
        shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
        padded = []
        for tensor in tensors:
            gaps = [full - size for full, size in zip(shape, tensor.shape, strict=True)][:0:-1]
            sides = [(gap, 0) if on_left and key in PER_TOKEN else (0, gap) for gap in gaps]
            value = pad_token_id if key == "input_ids" else 0
            padded.append(torch.nn.functional.pad(tensor, sum(sides, ()), value=value))
        batch[key] = torch.cat(padded)
    return batch


def is_batchable(request: Request) -> bool:
    """Tell whether a request may share a batch, or take any shortcut.

    A clip shorter than an encoder's own chunk is padded differently in company (Qwen3-Omni),
    and one of a single audio token takes another code path (Qwen2-Audio).
    """
    return all(clip.duration_seconds >= _LEAST_BATCHED_SECONDS for clip in request.audio)


def to_device(tensor: Any, device: Any) -> Any:
    """Move a tensor. From pinned memory, a GPU takes it without stopping its work."""
    if device.type == "cuda" and tensor.device.type == "cpu":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
