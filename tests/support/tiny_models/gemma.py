"""Builders of the Gemma families."""

import torch
import transformers as tf

from .parts import TEXT, WINDOW, byte_tokenizer, decoder, template, token_ids
from .stand_ins import image_processor, video_processor

# Gemma 3n's vocabulary runs text, then vision, then audio.
_TOKENS = {
    "boi": "<start_of_image>",
    "boa": "<start_of_audio>",
    "eoi": "<end_of_image>",
    "image": "<image_soft_token>",
    "eoa": "<end_of_audio>",
    "audio": "<audio_soft_token>",
}
_GEMMA4_TOKENS = {
    "boi_token": "<|image>",
    "boa_token": "<|audio>",
    "eoi_token": "<image|>",
    "image_token": "<|image|>",
    "eoa_token": "<audio|>",
    "audio_token": "<|audio|>",
    "video_token": "<|video|>",
}


def gemma3n(folder):
    return _gemma3n(byte_tokenizer({f"{kind}_token": f"<{kind}>" for kind in _TOKENS}))


def gemma3n_with_real_tokens(folder):
    named = {f"{kind}_token": token for kind, token in _TOKENS.items()}
    markers = ("<bos>", "<start_of_turn>", "<end_of_turn>")
    return _gemma3n(byte_tokenizer(named, *markers, bos_token="<bos>", eos_token="<end_of_turn>"))


def _gemma3n(tokenizer):
    ids = token_ids(tokenizer, *_TOKENS)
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
        image_processor(),
        tokenizer,
        template(tokenizer.audio_token),
    )
    return tf.Gemma3nForConditionalGeneration(config), processor


def gemma4(folder):
    tokenizer = _gemma4_tokenizer()
    config = tf.Gemma4Config(
        audio_config={
            "hidden_size": 16,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "subsampling_conv_channels": [128, 4],  # The first must equal the number of mel bins.
            "output_proj_dims": 16,
            "initializer_range": 0.2,
        },
        **_gemma4_settings(
            tokenizer, vocab_size_per_layer_input=len(tokenizer), hidden_size_per_layer_input=8
        ),
    )
    processor = _gemma4_processor(tf.Gemma4Processor, tf.Gemma4AudioFeatureExtractor(), tokenizer)
    return _soften_attention(tf.Gemma4ForConditionalGeneration(config)), processor


def gemma4_unified(folder):
    tokenizer = _gemma4_tokenizer()
    config = tf.Gemma4UnifiedConfig(
        audio_config={"initializer_range": 0.2}, **_gemma4_settings(tokenizer)
    )
    features = tf.Gemma4UnifiedAudioFeatureExtractor()
    processor = _gemma4_processor(tf.Gemma4UnifiedProcessor, features, tokenizer)
    return _soften_attention(tf.Gemma4UnifiedForConditionalGeneration(config)), processor


def _gemma4_tokenizer():
    markers = ("<bos>", "<|turn>", "<turn|>", "<|think|>", "<|channel>", "<channel|>")
    return byte_tokenizer(_GEMMA4_TOKENS, *markers, bos_token="<bos>", eos_token="<turn|>")


def _gemma4_settings(tokenizer, **text):
    return {
        "text_config": decoder(
            tokenizer,
            head_dim=16,
            global_head_dim=16,
            layer_types=["sliding_attention", "full_attention"],
            sliding_window=WINDOW,
            tie_word_embeddings=False,
            **text,
        ),
        "eoa_token_index": tokenizer.eoa_token_id,
        "initializer_range": 0.2,
        "tie_word_embeddings": False,  # Tied, a random model mostly repeats its last token.
        **token_ids(tokenizer, "boi", "eoi", "image", "video", "boa", "audio"),
    }


def _gemma4_processor(processor_class, features, tokenizer):
    chat = template(tokenizer.audio_token)
    return processor_class(features, image_processor(), tokenizer, video_processor(), chat)


def _soften_attention(model):
    """Scale the queries, which Gemma 4 leaves to training. Sharp attention magnifies rounding."""
    for layer in model.get_decoder().layers:
        torch.nn.init.constant_(layer.self_attn.q_norm.weight, 0.25)
    return model
