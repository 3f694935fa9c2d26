"""Tiny models of the real classes, with random weights and byte-level vocabularies.

Voxtral Realtime and Kyutai Speech-to-Text have no builder: their processors take no prompt.
"""

from functools import partial

import torch

from support import shared

from . import gemma, granite, mistral, nvidia, omni_models, qwen, transcribers
from .parts import template
from .stand_ins import no_vision_libraries

__all__ = ["ALL", "FAMILIES", "WITH_REAL_TEMPLATE", "build", "no_vision_libraries", "template"]

_BUILDERS = {
    "qwen2_audio": qwen.qwen2_audio,
    "qwen2_5_omni": qwen.qwen2_5_omni,
    "qwen3_omni": qwen.qwen3_omni,
    "audioflamingo3": nvidia.audioflamingo3,
    "voxtral": mistral.voxtral,
    "gemma3n": gemma.gemma3n,
    "apertus1p5": omni_models.apertus1p5,
    "dots3_note": omni_models.dots3_note,
    "fun_asr_nano": transcribers.fun_asr_nano,
    "gemma4": gemma.gemma4,
    "gemma4_unified": gemma.gemma4_unified,
    "glmasr": transcribers.glmasr,
    "granite_speech": granite.granite_speech,
    "granite_speech_plus": granite.granite_speech_plus,
    "inkling_mm_model": omni_models.inkling,
    "moss_transcribe_diarize": transcribers.moss_transcribe_diarize,
    "muse_spark": omni_models.muse_spark,
    "musicflamingo": nvidia.musicflamingo,
    "nemo_speechlm": nvidia.nemo_speechlm,
    "nemotron_h_omni": nvidia.nemotron_h_omni,
    "omniasr": transcribers.omniasr,
    "phi4_multimodal": omni_models.phi4_multimodal,
    "qwen3_asr": qwen.qwen3_asr,
    "vibevoice_asr": transcribers.vibevoice_asr,
}
# The other builders' vocabularies suit the real template as they are.
_BUILDERS_WITH_REAL_TOKENS = _BUILDERS | {
    "qwen3_omni": partial(qwen.qwen3_omni, tokens=qwen.QWEN3_TOKENS),
    "gemma3n": gemma.gemma3n_with_real_tokens,
}
# Folders of ../shared/cases/checkpoints. None means that the processor class has the template.
_TEMPLATE_FOLDERS = {
    "qwen2_audio": None,
    "qwen2_5_omni": "qwen2_5_omni",
    "qwen3_omni": "qwen3_omni",
    "audioflamingo3": "audioflamingo3",
    "gemma3n": "gemma3n",
    "gemma4": "gemma4",
    "gemma4_unified": "gemma4",
    "glmasr": "glmasr",
    "granite_speech": "granite_speech",
    "inkling_mm_model": "inkling",
    "musicflamingo": "audioflamingo3",  # Its own differs only in the default system prompt.
    "qwen3_asr": "qwen3_asr",
    "vibevoice_asr": "vibevoice_asr",
}

ALL = tuple(_BUILDERS)
FAMILIES = ("qwen2_audio", "qwen2_5_omni", "qwen3_omni", "audioflamingo3", "voxtral", "gemma3n")
WITH_REAL_TEMPLATE = tuple(_TEMPLATE_FOLDERS)


def build(family, folder, seed=0, real_template=False):
    """Return a model and its processor. Voxtral needs the folder for its vocabulary.

    With ``real_template``, the processor has the makers' chat template. The test is skipped if
    that template belongs in ../shared and is absent.
    """
    builders = _BUILDERS_WITH_REAL_TOKENS if real_template else _BUILDERS
    with torch.random.fork_rng(), no_vision_libraries():
        torch.manual_seed(seed)
        model, processor = builders[family](folder)
    if real_template:
        processor.chat_template = _real_template(family, processor)
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    return model.eval(), processor


def _real_template(family, processor):
    if family not in WITH_REAL_TEMPLATE:
        raise ValueError(f"{family} has no real template. Use one of {WITH_REAL_TEMPLATE}.")
    folder = _TEMPLATE_FOLDERS[family]
    if folder is None:
        return processor.default_chat_template
    return shared(f"cases/checkpoints/{folder}/chat_template.jinja").read_text(encoding="utf-8")
