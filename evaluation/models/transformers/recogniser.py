"""A Transformers speech recogniser, such as Whisper or a CTC model. It ignores the prompt."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from vocaleval.evaluation.core.requests import Reply, Request
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.transformers import sizes
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint
from vocaleval.evaluation.models.transformers.devices import input_device
from vocaleval.evaluation.models.transformers.inputs import collate, full_precision_features
from vocaleval.evaluation.models.transformers.state import evaluating

_LEAST_SECONDS = 0.1  # A shorter clip is padded, since convolutions would fail on it.
_MOST_TOKENS = 448  # Whisper's limit, for a model that states none.


class Recogniser(Backend):
    """Transcribes clips of up to 30 s, greedily. Clips share a batch only where that is exact."""

    reads_text = False

    def __init__(self, weights: Checkpoint) -> None:
        self.name, self._weights = weights.name, weights

    def fingerprint(self) -> dict[str, Any]:
        """Return the content of the weights, and their precision."""
        return self._weights.fingerprint()

    def start(self, example: Request, own: Iterable[Request] = ()) -> dict[str, Any]:
        """Load the model."""
        model, _ = self._weights.load()
        self.batch_size = self.requested_batch_size or sizes.plain_batch(model)[0]
        return {
            "class": type(model).__name__,
            "device": str(input_device(model)),
            "precision": self._weights.precision(),
        }

    def release(self) -> None:
        """Free the weights."""
        self._weights.release()

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Transcribe together the clips whose features are of one length, as all Whisper's are."""
        model, processor = self._weights.load()
        rows = [_features(processor.feature_extractor, request) for request in requests]
        groups: dict[object, list[int]] = {}
        for at, row in enumerate(rows):
            shapes = tuple(value.shape for value in row.values())
            groups.setdefault(None if _masks_padding(model, row) else shapes, []).append(at)
        texts: dict[int, str] = {}
        for group in groups.values():
            with evaluating(model), torch.no_grad():
                tokens = _tokens(model, [rows[at] for at in group])
            # A CTC tokenizer needs its blanks, which are special tokens, to keep double letters.
            decoded = processor.tokenizer.batch_decode(
                tokens,
                skip_special_tokens=model.config.is_encoder_decoder,
                clean_up_tokenization_spaces=False,
            )
            texts.update(zip(group, decoded, strict=True))
        return [Reply(texts[at].strip()) for at in range(len(rows))]


def _features(extractor: Any, request: Request) -> dict[str, Any]:
    rate = int(extractor.sampling_rate)
    samples = request.audio[0].at_rate(rate).samples
    samples = np.pad(samples, (0, max(0, int(_LEAST_SECONDS * rate) - len(samples))))
    # Whisper's `generate` asks for a mask. A CTC model may have been trained without one.
    mask = {"return_attention_mask": True} if hasattr(extractor, "chunk_length") else {}
    with full_precision_features():
        return dict(extractor(samples, sampling_rate=rate, return_tensors="pt", **mask))


def _masks_padding(model: Any, row: dict[str, Any]) -> bool:
    """Group normalisation hears padding, mask or no mask, and so do a conformer's convolutions."""
    config = model.config
    is_masked = config.model_type in ("wav2vec2", "hubert", "wavlm") and "attention_mask" in row
    has_adapter = getattr(config, "add_adapter", False)
    return is_masked and config.feat_extract_norm == "layer" and not has_adapter


def _tokens(model: Any, rows: Sequence[dict[str, Any]]) -> list[list[int]]:
    inputs = {
        name: value.to(input_device(model), model.dtype if value.is_floating_point() else None)
        for name, value in collate(rows, 0, on_left=False).items()
    }
    if model.config.is_encoder_decoder:
        settings: dict[str, Any] = {"do_sample": False, "num_beams": 1}
        if getattr(model.generation_config, "is_multilingual", False):
            settings["task"] = "transcribe"  # In the language that is spoken, not into English.
        most = getattr(model.config, "max_target_positions", _MOST_TOKENS)
        return list(model.generate(**inputs, **settings, max_length=most).tolist())
    tokens = model(**inputs).logits.argmax(-1).tolist()
    if not _masks_padding(model, rows[0]):
        return list(tokens)
    frames = model._get_feat_extract_output_lengths(inputs["attention_mask"].sum(-1))
    return [own[:count] for own, count in zip(tokens, frames.tolist(), strict=True)]
