"""Builders of the Voxtral families."""

import base64
import json

import transformers as tf

from .parts import ENCODER, TEXT, whisper_features


def voxtral(folder):
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    control = [token["token_str"] for token in Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
    names = dict(enumerate(control)) | {24: "[AUDIO]", 25: "[BEGIN_AUDIO]", 34: "[TRANSCRIBE]"}
    tekken = {
        "config": {
            "pattern": r"\s+|\S+",
            "default_vocab_size": 296,
            "default_num_special_tokens": 40,
            "version": "v7",
        },
        "vocab": [
            {"rank": i, "token_bytes": base64.b64encode(bytes([i])).decode(), "token_str": None}
            for i in range(256)
        ],
        "special_tokens": [
            {"rank": i, "token_str": names.get(i, f"<SPECIAL_{i}>"), "is_control": True}
            for i in range(40)
        ],
        "audio": {
            "sampling_rate": 16000,
            "frame_rate": 12.5,
            "chunk_length_s": 30.0,
            "audio_encoding_config": {"num_mel_bins": 128, "hop_length": 160, "window_size": 400},
        },
    }
    path = folder / "tekken.json"
    path.write_text(json.dumps(tekken))
    config = tf.VoxtralConfig(
        audio_config=dict(ENCODER),
        text_config={"model_type": "llama", "vocab_size": 296, "head_dim": 16, **TEXT},
        audio_token_id=24,
        initializer_range=0.2,
    )
    processor = tf.VoxtralProcessor(whisper_features(), tf.MistralCommonBackend(path))
    return tf.VoxtralForConditionalGeneration(config), processor
