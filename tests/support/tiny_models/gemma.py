"""Builders of the Gemma families."""

import transformers as tf

from .parts import TEXT, byte_tokenizer, template


def gemma3n(folder):
    # The vocabulary runs text, then vision, then audio.
    kinds = ("boi", "boa", "eoi", "image", "eoa", "audio")
    tokenizer = byte_tokenizer({f"{kind}_token": f"<{kind}>" for kind in kinds})
    ids = {f"{kind}_token_id": getattr(tokenizer, f"{kind}_token_id") for kind in kinds}
    config = tf.Gemma3nConfig(
        text_config={
            **TEXT,
            "vocab_size": len(tokenizer),
            "vocab_size_per_layer_input": ids["eoi_token_id"],
            "hidden_size_per_layer_input": 8,
            "head_dim": 16,
            "laurel_rank": 4,
            "num_kv_shared_layers": 0,
            "layer_types": ["sliding_attention", "full_attention"],
            "activation_sparsity_pattern": [0.0, 0.0],
        },
        vision_config={"hidden_size": 16, "vocab_size": 2, "vocab_offset": ids["eoi_token_id"]},
        audio_config={
            "hidden_size": 16,
            "vocab_size": 2,
            "vocab_offset": ids["eoa_token_id"],
            "conf_num_attention_heads": 2,
            "conf_num_hidden_layers": 1,
            "sscp_conv_channel_size": (4, 4),
        },
        initializer_range=0.2,
        **ids,
    )
    processor = tf.Gemma3nProcessor(
        tf.Gemma3nAudioFeatureExtractor(),
        tf.SiglipImageProcessorPil(),
        tokenizer,
        template("<audio>"),
    )
    return tf.Gemma3nForConditionalGeneration(config), processor
