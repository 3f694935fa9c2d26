"""Tiny models of the real classes, with random weights and byte-level vocabularies."""

import torch

from . import gemma, mistral, nvidia, qwen
from .parts import template
from .stand_ins import no_vision_libraries

__all__ = ["ALL", "FAMILIES", "build", "no_vision_libraries", "template"]

_BUILDERS = {
    "qwen2_audio": qwen.qwen2_audio,
    "qwen2_5_omni": qwen.qwen2_5_omni,
    "qwen3_omni": qwen.qwen3_omni,
    "audioflamingo3": nvidia.audioflamingo3,
    "voxtral": mistral.voxtral,
    "gemma3n": gemma.gemma3n,
}
ALL = tuple(_BUILDERS)
FAMILIES = ("qwen2_audio", "qwen2_5_omni", "qwen3_omni", "audioflamingo3", "voxtral", "gemma3n")


def build(family, folder, seed=0):
    """Return a model and its processor. Voxtral needs the folder for its vocabulary."""
    with torch.random.fork_rng(), no_vision_libraries():
        torch.manual_seed(seed)
        model, processor = _BUILDERS[family](folder)
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    return model.eval(), processor
