"""Builders of the Qwen families."""

import transformers as tf

from .parts import TEXT, WHISPER_LIKE, byte_tokenizer, template, whisper_features

_OMNI_TOKENS = {
    "image_token": "<|IMAGE|>",
    "video_token": "<|VIDEO|>",
    "audio_token": "<|AUDIO|>",
    "audio_bos_token": "<|audio_bos|>",
    "audio_eos_token": "<|audio_eos|>",
    "vision_bos_token": "<|vision_bos|>",
    "vision_eos_token": "<|vision_eos|>",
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
    class WithoutVision(processor_class):
        def check_argument_for_proper_class(self, name, argument):
            return argument and super().check_argument_for_proper_class(name, argument)

    return WithoutVision(None, None, whisper_features(), tokenizer, template(_QWEN_AUDIO))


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


def qwen3_omni(folder):
    tokenizer = byte_tokenizer(_OMNI_TOKENS)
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
