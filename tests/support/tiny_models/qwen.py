"""Builders of the Qwen families."""

import transformers as tf

from .parts import (
    TEXT,
    WHISPER_LIKE,
    by_role,
    byte_tokenizer,
    decoder,
    every_clip,
    template,
    token_ids,
    turns,
    whisper_features,
)
from .stand_ins import image_processor, video_processor

_OMNI_TOKENS = {
    "image_token": "<|IMAGE|>",
    "video_token": "<|VIDEO|>",
    "audio_token": "<|AUDIO|>",
    "audio_bos_token": "<|audio_bos|>",
    "audio_eos_token": "<|audio_eos|>",
    "vision_bos_token": "<|vision_bos|>",
    "vision_eos_token": "<|vision_eos|>",
}
QWEN3_TOKENS = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "audio_token": "<|audio_pad|>",
    "audio_bos_token": "<|audio_start|>",
    "audio_eos_token": "<|audio_end|>",
    "vision_bos_token": "<|vision_start|>",
    "vision_eos_token": "<|vision_end|>",
}
_QWEN_AUDIO = "<|audio_bos|><|AUDIO|><|audio_eos|>"


def qwen2_audio(folder):
    tokenizer = byte_tokenizer({k: v for k, v in _OMNI_TOKENS.items() if k.startswith("audio")})
    config = tf.Qwen2AudioConfig(
        audio_config=dict(WHISPER_LIKE),
        text_config={"model_type": "qwen2", "vocab_size": len(tokenizer), **TEXT},
        audio_token_index=tokenizer.audio_token_id,
    )
    processor = tf.Qwen2AudioProcessor(whisper_features(), tokenizer, template(_QWEN_AUDIO))
    return tf.Qwen2AudioForConditionalGeneration(config), processor


def _omni_processor(processor_class, tokenizer):
    return processor_class(
        image_processor(), video_processor(), whisper_features(), tokenizer, template(_QWEN_AUDIO)
    )


def _omni_settings(tokenizer):
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    return {
        "text_config": {"vocab_size": len(tokenizer), "rope_parameters": rope, **TEXT},
        "vision_config": {
            "depth": 1,
            "hidden_size": 16,
            "intermediate_size": 16,
            "num_heads": 2,
            "out_hidden_size": 32,
        },
        "audio_config": {"output_dim": 32, **WHISPER_LIKE},
        "audio_start_token_id": tokenizer.audio_bos_token_id,
        "vision_start_token_id": tokenizer.vision_bos_token_id,
        "initializer_range": 0.2,
    }


def qwen2_5_omni(folder):
    tokenizer = byte_tokenizer(_OMNI_TOKENS)
    config = tf.Qwen2_5OmniThinkerConfig(
        audio_token_index=tokenizer.audio_token_id,
        image_token_index=tokenizer.image_token_id,
        video_token_index=tokenizer.video_token_id,
        audio_end_token_id=tokenizer.audio_eos_token_id,
        **_omni_settings(tokenizer),
    )
    model = tf.Qwen2_5OmniThinkerForConditionalGeneration(config)
    return model, _omni_processor(tf.Qwen2_5OmniProcessor, tokenizer)


def qwen3_omni(folder, tokens=_OMNI_TOKENS):
    tokenizer = byte_tokenizer(tokens)
    settings = _omni_settings(tokenizer)
    settings["text_config"] |= {
        "num_experts": 2,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 16,
    }
    settings["vision_config"]["deepstack_visual_indexes"] = [0]
    settings["audio_config"]["downsample_hidden_size"] = 8
    config = tf.Qwen3OmniMoeThinkerConfig(
        audio_token_id=tokenizer.audio_token_id,
        image_token_id=tokenizer.image_token_id,
        video_token_id=tokenizer.video_token_id,
        **settings,
    )
    model = tf.Qwen3OmniMoeThinkerForConditionalGeneration(config)
    return model, _omni_processor(tf.Qwen3OmniMoeProcessor, tokenizer)


def qwen3_asr(folder):
    tokenizer = byte_tokenizer({k: v for k, v in QWEN3_TOKENS.items() if k.startswith("audio")})
    config = tf.Qwen3ASRConfig(
        audio_config={**WHISPER_LIKE, "output_dim": 32, "downsample_hidden_size": 8},
        text_config=decoder(tokenizer, model_type="qwen3", head_dim=16),
        initializer_range=0.2,
        **token_ids(tokenizer, "audio", "pad", "eos"),
    )
    # The real template drops the user's text too.
    chat = turns(by_role(every_clip("<|audio_start|><|audio_pad|><|audio_end|>")))
    processor = tf.Qwen3ASRProcessor(tf.Qwen3ASRFeatureExtractor(), tokenizer, chat)
    return tf.Qwen3ASRForConditionalGeneration(config), processor
