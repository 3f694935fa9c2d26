"""Builders of the Granite Speech families, without the published checkpoints' LoRA adapter."""

import transformers as tf

from .parts import ENCODER, byte_tokenizer, decoder, turns
from .stand_ins import without_torchaudio

_CONFORMER = {"num_layers": 2, "hidden_dim": 16, "num_heads": 2, "output_dim": 8}
# Like the real template, this raises a TypeError unless a message's content is a string.
_STRINGS_ONLY = turns("{{ m['content'] + '' }}")


def granite_speech(folder):
    processor = _processor()
    config = tf.GraniteSpeechConfig(
        encoder_config=dict(_CONFORMER), **_settings(processor.tokenizer, encoder_width=16)
    )
    return tf.GraniteSpeechForConditionalGeneration(config), processor


def granite_speech_plus(folder):
    processor = _processor()
    config = tf.GraniteSpeechPlusConfig(
        encoder_config={**_CONFORMER, "cat_hidden_layers": [1]},
        **_settings(processor.tokenizer, encoder_width=32),
    )
    return tf.GraniteSpeechPlusForConditionalGeneration(config), processor


def _processor():
    markers = ("<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>")
    tokenizer = byte_tokenizer({"audio_token": "<|audio|>"}, *markers, eos_token="<|end_of_text|>")
    features = without_torchaudio("GraniteSpeechFeatureExtractor")()
    return tf.GraniteSpeechProcessor(features, tokenizer, chat_template=_STRINGS_ONLY)


def _settings(tokenizer, encoder_width):
    return {
        # The published decoders scale their embeddings and logits, which a shortcut must do too.
        "text_config": decoder(
            tokenizer,
            model_type="granite",
            attention_multiplier=0.25,
            embedding_multiplier=2.0,
            logits_scaling=2.0,
        ),
        "projector_config": {
            **ENCODER,
            "model_type": "blip_2_qformer",
            "encoder_hidden_size": encoder_width,
        },
        "audio_token_index": tokenizer.audio_token_id,
        "has_lora_adapter": False,
        "initializer_range": 0.2,
        "tie_word_embeddings": False,
    }
