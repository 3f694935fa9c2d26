"""Builders of NVIDIA's families."""

import transformers as tf

from .parts import (
    ENCODER,
    EVERY_TEXT,
    TEXT,
    THINKS_BY_DEFAULT,
    byte_tokenizer,
    decoder,
    every_clip,
    template,
    token_ids,
    turns,
    whisper_features,
)
from .stand_ins import image_processor, video_processor


def audioflamingo3(folder):
    tokenizer = byte_tokenizer({"audio_token": "<sound>"})
    config = tf.AudioFlamingo3Config(
        audio_config=dict(ENCODER),
        text_config={"model_type": "qwen2", "vocab_size": len(tokenizer), **TEXT},
        audio_token_id=tokenizer.audio_token_id,
        initializer_range=0.2,
    )
    processor = tf.AudioFlamingo3Processor(whisper_features(), tokenizer, template("<sound>"))
    return tf.AudioFlamingo3ForConditionalGeneration(config), processor


def musicflamingo(folder):
    tokenizer = byte_tokenizer(
        {
            "audio_token": "<sound>",
            "audio_bos_token": "<|sound_bos|>",
            "audio_eos_token": "<|sound_eos|>",
        }
    )
    config = tf.MusicFlamingoConfig(
        audio_config={"model_type": "audioflamingo3_encoder", **ENCODER},
        text_config=decoder(tokenizer, model_type="qwen2"),
        initializer_range=0.2,
        **token_ids(tokenizer, "audio", "audio_bos", "audio_eos"),
    )
    chat = turns(every_clip("<sound>") + EVERY_TEXT)
    processor = tf.MusicFlamingoProcessor(whisper_features(), tokenizer, chat)
    return tf.MusicFlamingoForConditionalGeneration(config), processor


def nemotron_h_omni(folder):
    named = {"audio_token": "<so_embedding>", "image_token": "<image>", "video_token": "<video>"}
    tokenizer = byte_tokenizer(named, "<so_start>", "<so_end>")
    config = tf.NemotronH_Omni_Reasoning_V3_Config(
        text_config=_nemotron_h(tokenizer),
        audio_config={
            **ENCODER,
            "model_type": "parakeet_encoder",
            "subsampling_conv_channels": 8,
            "projection_hidden_size": 32,
            "projection_bias": False,
        },
        vision_config={
            "model_type": "radio",
            "hidden_size": 16,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "patch_size": 4,
            "image_size": 8,
            "max_img_size": 8,
            "video_temporal_patch_size": 2,
        },
        vision_hidden_size=16,
        projector_hidden_size=16,
        initializer_range=0.2,
        **token_ids(tokenizer, "audio", "image", "video"),
    )
    processor = tf.NemotronH_Omni_Reasoning_V3Processor(
        image_processor(),
        video_processor(),
        tokenizer,
        tf.ParakeetFeatureExtractor(),
        template("<so_embedding>", THINKS_BY_DEFAULT),
    )
    return tf.NemotronH_Omni_Reasoning_V3(config), processor


def nemo_speechlm(folder):
    tokenizer = byte_tokenizer({"audio_token": "<|audio|>"})
    config = tf.Nemotron3_5TranscribeConfig(
        text_config=_nemotron_h(tokenizer),
        audio_config={
            "asr_config": dict(ENCODER),
            # Random speaker probabilities lie near the usual 0.5, where rounding would decide.
            "speaker_activity_threshold": 1.0,
            "diarization_config": {
                "model_type": "nemotron3_diarization",
                "audio_config": dict(ENCODER),
                "head_config": {"hidden_size": 8, "audio_hidden_size": 16},
            },
        },
        word_timestamp_config={**ENCODER, "vocab_size": 4, "blank_token_id": 3},
        audio_token_id=tokenizer.audio_token_id,
        initializer_range=0.2,
    )
    processor = tf.Nemotron3_5TranscribeProcessor(
        tf.NemotronAsrStreamingFeatureExtractor(feature_size=128),
        tokenizer,
        byte_tokenizer({}),  # For word timestamps.
        template("<|audio|>", THINKS_BY_DEFAULT),
    )
    return tf.Nemotron3_5TranscribeForConditionalGeneration(config), processor


def _nemotron_h(tokenizer):
    return decoder(
        tokenizer,
        model_type="nemotron_h",
        num_hidden_layers=3,
        layers_block_type=["linear_attention", "full_attention", "mlp"],
        head_dim=16,
        mamba_num_heads=2,
        mamba_head_dim=16,
        ssm_state_size=4,
        n_groups=1,
        chunk_size=16,
    )
