"""From requests to a model's input tensors.

Each request is encoded alone, and the tensors are padded afterwards. Handing a processor a
whole batch is not the same: some families then give the shorter clips extra audio frames.
"""

import base64
import json
import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from vocaleval import _compat
from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.requests import Decoding, Request
from vocaleval.evaluation.models.transformers.families import Family
from vocaleval.evaluation.models.transformers.routes import serving_advice
from vocaleval.evaluation.models.transformers.window import Window
from vocaleval.loaders.audio import Clip
from vocaleval.metrics.reasoning import opening_marker

Inputs = dict[str, Any]
_Turns = Mapping[str, Sequence[str | Clip]]

_GAP_SECONDS = 1
_SPARE_HOPS = 8  # The frames that the convolutions look at past the end, and their windows.
_MIN_BATCHED_SECONDS = 1.0
_SHORT_SECONDS = 0.25  # Every family's encoder needs less than this.
# A marker whose closing form only adds a slash, as `<think>` and `[THINK]` do.
_OPEN_TAG = re.compile(r"([<\[◁])([\w:]+[>\]▷])(\s*)\Z")
PER_TOKEN = ("input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids")


class DroppedTextError(ValueError):
    """The chat template or the tokenizer leaves out some of a request's text."""


class Encoder:
    """Applies a processor's chat template, and knows how much audio gets through it."""

    def __init__(
        self, processor: Any, family: Family, template_args: Mapping[str, Any] | None = None
    ) -> None:
        self._template_args = dict(template_args or {})
        self._processor, self.family = processor, family
        self.extractor = _audio_extractor(processor)
        self.sample_rate = int(getattr(self.extractor, "sampling_rate", 16_000))
        self.limit_seconds = family.audio_limit.seconds(processor) if family.audio_limit else None
        self._window = Window(
            lambda clip: self.encode(Request(("?", clip), Decoding(1))),
            self.sample_rate,
            self.limit_seconds,
        )

    def encode(self, request: Request, *, unpadded: bool = False) -> Inputs:
        """Return the tensors for one request, with a batch dimension.

        With ``unpadded``, no features are extracted from padding that the encoder would ignore.
        Only the fast path can take those, unless the family drops padding anyway.

        Raises:
            DroppedTextError: Some of the request's text would not reach the model.
            ValueError: Its audio would not.
        """
        given = self._as_one_clip(request) if self.joins(request) else request.parts
        # No processor resamples an array.
        parts = [p if isinstance(p, str) else p.at_rate(self.sample_rate) for p in given]
        turns: _Turns = {"user": parts}
        if request.system is not None:
            turns = {"system": [request.system], **turns}
        with full_precision_features():
            if self.family.audio_as == "token":
                inputs = self._encode_strings(turns)
            else:
                inputs = self._encode_parts(turns, unpadded or self.family.drops_padding)

        token = _compat.audio_token_id(self._processor)
        if request.audio and token is not None and not (inputs["input_ids"] == token).any():
            raise ValueError("the prompt has no audio tokens")
        self._require_text(turns, inputs["input_ids"][0].tolist())
        return inputs

    def prompt(self, request: Request) -> str:
        """Return a request's prompt as text, with its special tokens."""
        tokens = self.encode(request)["input_ids"][0].tolist()
        return str(self._processor.tokenizer.decode(tokens, skip_special_tokens=False))

    def skip_reasoning(self, example: Request) -> bool:
        """If the chat template opens the reasoning, close it, so that an answer comes next.

        Returns:
            Whether the template opens the reasoning.
        """
        if not opening_marker(self.prompt(example)):
            return False
        template = self._processor.chat_template or self._processor.tokenizer.chat_template
        if "enable_thinking" in template:  # The form that the model was trained to answer after.
            self._template_args.setdefault("enable_thinking", False)
        if not (marker := opening_marker(prompt := self.prompt(example))):
            return True
        if not (tag := _OPEN_TAG.search(prompt)):
            raise InputError(
                f"The chat template opens the model's reasoning with {marker}, so an answer would "
                "be taken for the first words of that. Turn reasoning off with "
                f"{option('chat_template_args')}, or in the template."
            )
        bracket, name, space = tag.groups()
        closing = json.dumps(f"{space}{bracket}/{name}{space * 2}", ensure_ascii=False)
        # Jinja drops a template's last newline.
        self._template_args["chat_template"] = template.removesuffix("\n") + f"{{{{ {closing} }}}}"
        return True

    def least_padded_length(self, samples: int) -> int:
        """Return how far so many samples must be padded for their features to be the usual ones."""
        if not self.family.masks_padding:
            return samples
        hop = self.extractor.hop_length
        return int(min((math.ceil(samples / hop) + _SPARE_HOPS) * hop, self.extractor.n_samples))

    def joins(self, request: Request) -> bool:
        """Tell whether the request's clips have to be played as one."""
        return self.family.one_clip and len(request.audio) > 1

    def heard_seconds(self, request: Request) -> float:
        """Return how much of the request's audio reaches the model."""
        lengths = [clip.duration_seconds for clip in request.audio]
        if not self.joins(request):
            return sum(map(self._window.heard, lengths))
        starts = [sum(lengths[:at]) + at * _GAP_SECONDS for at in range(len(lengths))]
        end = self._window.heard(starts[-1] + lengths[-1] + _GAP_SECONDS)
        return sum(min(max(end - at, 0), n) for at, n in zip(starts, lengths, strict=True))

    def _encode_parts(self, turns: _Turns, unpadded: bool) -> Inputs:
        settings, length = dict(self._template_args), None
        lengths = [len(part.samples) for part in turns["user"] if isinstance(part, Clip)]
        if unpadded and lengths and self.family.masks_padding:
            length = self.least_padded_length(max(lengths))
        template = getattr(self._processor.tokenizer, "chat_template", None)
        if template and not self._processor.chat_template:  # Loading drops Phi-4's template.
            settings.setdefault("chat_template", template)
        messages = [
            {"role": role, "content": list(map(self._part, parts))} for role, parts in turns.items()
        ]
        return _compat.encode_chat(self._processor, messages, self.sample_rate, length, **settings)

    def _encode_strings(self, turns: _Turns) -> Inputs:
        processor = self._processor
        messages = [
            {
                "role": role,
                "content": "".join(
                    p if isinstance(p, str) else processor.audio_token for p in parts
                ),
            }
            for role, parts in turns.items()
        ]
        settings = {"chat_template": processor.chat_template, **self._template_args}
        text = processor.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False, **settings
        )
        clips = [part.samples for part in turns["user"] if isinstance(part, Clip)]
        return dict(processor(text=text, audio=clips or None, return_tensors="pt"))

    def _require_text(self, turns: _Turns, tokens: list[int]) -> None:
        """Check that the prompt has each turn's words in order, as the tokenizer spells them."""
        tokenizer = self._processor.tokenizer
        prompt = tokenizer.decode(tokens, skip_special_tokens=True)
        for parts in turns.values():
            position = 0
            for text in (part for part in parts if isinstance(part, str)):
                own = tokenizer.encode(text, add_special_tokens=False)
                for word in re.findall(r"\w+", tokenizer.decode(own, skip_special_tokens=True)):
                    if (position := prompt.find(word, position)) < 0:
                        shown = textwrap.shorten(text, 80, placeholder=" ...")
                        raise DroppedTextError(f"the prompt lacks {word!r} of {shown!r}")
                    position += len(word)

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
        if self.family.audio_as == "wav":
            return {"type": "audio", "base64": base64.b64encode(part.wav()).decode()}
        return {"type": "audio", "audio": part.samples}


def full_precision_features() -> Any:
    """Return a context in which the caller's autocast does not reach a feature extractor."""
    return torch.autocast("cpu", enabled=False)


@contextmanager
def short_clips_explained(request: Request) -> Iterator[None]:
    """Name the cause when a model fails on a very short clip, which each does in its own way."""
    seconds = min((clip.duration_seconds for clip in request.audio), default=math.inf)
    try:
        yield
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        if seconds >= _SHORT_SECONDS or isinstance(error, torch.OutOfMemoryError):
            raise
        raise InputError(
            f"The clip lasts {seconds * 1000:.3g} ms, which is too short for the model's encoder. "
            f"Leave it out, or score the other clips with {option('partial', True)}."
        ) from None


def require_audio_processor(processor: Any, name: str) -> None:
    """Refuse a processor that cannot take both audio and text."""
    if _audio_extractor(processor) is None or not hasattr(processor, "tokenizer"):
        raise InputError(
            f"{name} has no processor for audio and text (found {type(processor).__name__}), so "
            "it is text-only or incomplete. Use an audio language model, and its AutoProcessor. "
            f"{serving_advice()}"
        )


def _audio_extractor(processor: Any) -> Any:
    return getattr(processor, "feature_extractor", None) or getattr(
        processor, "audio_processor", None
    )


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
    and one of a single audio token takes another code path (Qwen2-Audio). No shortcut is checked
    on a request without audio.
    """
    return min((c.duration_seconds for c in request.audio), default=0) >= _MIN_BATCHED_SECONDS
