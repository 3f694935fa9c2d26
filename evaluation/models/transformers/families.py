"""How model families differ, as data. A family that is not listed gets the defaults."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Family:
    """What the adapter must know about one ``model_type``.

    Attributes:
        model_class: The Transformers class that loads it.
        window_seconds: Given the processor, how much of a clip it passes on. If this is None,
            the adapter finds out by trying.
        wav_parts: The chat template takes audio as an encoded WAV file, not as an array.
        one_clip: A prompt may hold only one clip.
        masks_padding: Its processor pads audio to a fixed length, which its encoder ignores.
        packages: What else it needs, even for audio alone.
    """

    model_class: str = "AutoModelForMultimodalLM"
    window_seconds: Callable[[Any], float] | None = None
    wav_parts: bool = False
    one_clip: bool = False
    masks_padding: bool = False
    packages: tuple[str, ...] = ()


def _one_chunk(processor: Any) -> float:
    return float(processor.feature_extractor.chunk_length)


def _whole_chunks(processor: Any) -> float:
    return float(processor.max_audio_len // _one_chunk(processor) * _one_chunk(processor))


# The thinker alone writes the text. The full Omni classes also synthesise speech, and give
# their token budget another name.
_QWEN2_5_OMNI = Family(
    "Qwen2_5OmniThinkerForConditionalGeneration",
    _one_chunk,
    masks_padding=True,
    packages=("pillow", "torchvision"),
)
_QWEN3_OMNI = Family(
    "Qwen3OmniMoeThinkerForConditionalGeneration",
    lambda _: math.inf,
    packages=("pillow", "torchvision"),
)
_FLAMINGO = Family("AutoModelForSeq2SeqLM", _whole_chunks, one_clip=True, masks_padding=True)

FAMILIES = {
    "qwen2_audio": Family(window_seconds=_one_chunk, masks_padding=True),
    "qwen2_5_omni": _QWEN2_5_OMNI,
    "qwen2_5_omni_thinker": _QWEN2_5_OMNI,
    "qwen3_omni_moe": _QWEN3_OMNI,
    "qwen3_omni_moe_thinker": _QWEN3_OMNI,
    "audioflamingo3": _FLAMINGO,
    "musicflamingo": _FLAMINGO,
    "voxtral": Family(
        window_seconds=lambda _: math.inf, wav_parts=True, packages=("mistral-common[audio]",)
    ),
    "gemma3n": Family(window_seconds=lambda _: 30.0, packages=("pillow", "timm", "torchvision")),
    "granite_speech": Family(packages=("torchaudio", "peft")),
}


def family_of(config: Any) -> Family:
    """Return the family of a model's configuration."""
    return FAMILIES.get(config.model_type, Family())


def family_of_processor(processor: Any) -> Family:
    """Return the family of a processor, whose module is named after its ``model_type``."""
    names = (kind.__module__.rpartition(".processing_")[2] for kind in type(processor).__mro__)
    return next((FAMILIES[name] for name in names if name in FAMILIES), Family())
