"""Builders of NVIDIA's families."""

import transformers as tf

from .parts import ENCODER, TEXT, byte_tokenizer, template, whisper_features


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
