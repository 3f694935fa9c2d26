"""Builders of other makers' models that take images, audio and text."""

import torch
import transformers as tf

from .parts import (
    ENCODER,
    THINKS_BY_DEFAULT,
    WINDOW,
    byte_tokenizer,
    decoder,
    in_order,
    template,
    token_ids,
)
from .stand_ins import image_processor, video_processor

# Every token uses every expert, so that rounding cannot change the routing.
_EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 16}


def apertus1p5(folder):
    kinds = ("image", "audio", "boi", "eoi", "image_wrapper", "eol", "boa", "eoa")
    tokenizer = byte_tokenizer({f"{kind}_token": f"<|{kind}|>" for kind in kinds})
    # The embeddings run text, then image codes, then audio codes. The head has only the text.
    words, image_codes, audio_codes = len(tokenizer), 2, 64
    config = tf.Apertus1p5Config(
        text_config=decoder(
            tokenizer, vocab_size=words + image_codes + audio_codes, output_vocab_size=words
        ),
        vision_config={
            "codebook_size": image_codes,
            "embed_dim": 4,
            "latent_channels": 4,
            "base_channels": 32,
            "channel_multiplier": [1],
            "num_res_blocks": 1,
        },
        audio_config={
            "model_type": "wavtokenizer_encoder",
            "num_filters": 2,
            "num_lstm_layers": 1,
            "hidden_size": 8,
            "codebook_dim": 8,
            "codebook_size": audio_codes,
        },
        image_token_offset=words,
        audio_token_offset=words + image_codes,
        **token_ids(tokenizer, "image", "audio"),
    )
    model = tf.Apertus1p5ForConditionalGeneration(config)
    _fill_codebook(model.model.audio_tokenizer)
    features = tf.WavTokenizerFeatureExtractor(normalize_audio=True)
    return model, tf.Apertus1p5Processor(
        image_processor(), features, tokenizer, template("<|audio|>")
    )


@torch.no_grad()
def _fill_codebook(codec):
    """Use the frames of a rising tone as codes. With the initial zeros, all clips sound alike."""
    codebook = codec.quantizer.codebook.embed
    samples = len(codebook) * codec.hop_length
    phase = torch.logspace(-2, 0, samples).cumsum(0)
    loudness = torch.rand(len(codebook)).repeat_interleave(codec.hop_length)
    codebook.copy_(codec.encoder((loudness * phase.sin())[None, None])[0].T)


def dots3_note(folder):
    named = {
        "image_token": "<|imgpad|>",
        "video_token": "<|video_pad|>",
        "audio_token": "<|audio_comp_pad|>",
    }
    tokenizer = byte_tokenizer(named, "<|audio_comp_start|>", "<|audio_comp_end|>")
    attention = {
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "q_lora_rank": 16,
        "kv_lora_rank": 16,
        "head_dim": 16,
        "qk_nope_head_dim": 8,
        "qk_rope_head_dim": 8,
        "v_head_dim": 16,
    }
    config = tf.Dots3NoteConfig(
        text_config=decoder(
            tokenizer,
            layer_types=["indexed_attention", "sliding_attention"],
            sliding_window=WINDOW,
            index_head_dim=16,
            index_n_heads=2,
            n_routed_experts=2,
            shared_experts_intermediate_size=16,
            **_EXPERTS,
            **attention,
            **{f"swa_{name}": size for name, size in attention.items()},
        ),
        vision_config={
            **ENCODER,
            "mlp_layer_types": ["dense"],
            "adapter_in_dim": 16,
            "adapter_out_dim": 32,
        },
        audio_config={
            **ENCODER,
            "downsample_hidden_size": 8,
            "adapter_input_size": 16,
            "adapter_out_dim": 32,
        },
        **token_ids(tokenizer, "image", "video", "audio"),
    )
    chat = template("<|audio_comp_start|><|audio_comp_pad|><|audio_comp_end|>", THINKS_BY_DEFAULT)
    processor = tf.Dots3NoteProcessor(
        image_processor(), tokenizer, video_processor(), tf.Dots3NoteFeatureExtractor(), chat
    )
    return tf.Dots3NoteForConditionalGeneration(config), processor


def inkling(folder):
    named = {
        "image_token": "<|unused_200054|>",
        "audio_token": "<|unused_200053|>",
        "image_bos_token": "<|content_image|>",
        "audio_bos_token": "<|content_audio_input|>",
    }
    roles = [f"<|message_{role}|>" for role in ("system", "user", "model")]
    markers = ("<|content_text|>", "<|content_thinking|>", "<|audio_end|>", "<|end_message|>")
    end = "<|content_model_end_sampling|>"
    tokenizer = byte_tokenizer(named, *roles, *markers, end, eos_token=end)
    config = tf.InklingConfig(
        text_config=decoder(
            tokenizer,
            layer_types=["hybrid_sliding", "hybrid"],
            mlp_layer_types=["dense", "sparse"],
            sliding_window_size=WINDOW,
            head_dim=16,
            swa_num_attention_heads=2,
            swa_num_key_value_heads=1,
            swa_head_dim=16,
            d_rel=4,
            n_routed_experts=2,
            route_scale=1.0,
            logits_mup_width_multiplier=2.0,
            **_EXPERTS,
        ),
        audio_config={"mel_vocab_size": 16, "initializer_range": 0.2},
        vision_config={"patch_size": 2, "num_hidden_layers": 1},
        **token_ids(tokenizer, "image", "audio", "image_bos", "audio_bos"),
    )
    # As in the real template, reasoning_effort="none" turns reasoning off.
    effort = "{% if reasoning_effort != 'none' %}Think hard. {% endif %}"
    chat = effort + template("<|content_audio_input|><|unused_200053|><|audio_end|>")
    processor = tf.InklingProcessor(
        tf.InklingFeatureExtractor(), image_processor(), tokenizer, chat
    )
    return tf.InklingForConditionalGeneration(config), processor


def muse_spark(folder):
    named = {"image_token": "<|patch|>", "video_token": "<|video|>", "audio_token": "<|audio|>"}
    tokenizer = byte_tokenizer(named, "<|soft_audio_start|>", "<|soft_audio_end|>")
    config = tf.MuseSparkConfig(
        text_config=decoder(
            tokenizer,
            head_dim=16,
            sliding_window=WINDOW,
            num_local_experts=2,
            moe_hidden_size=16,
            qk_scale_factor=1.0,
            output_multiplier=0.8,
            **_EXPERTS,
        ),
        vision_config={**ENCODER, "patch_size": 2},
        audio_config={
            "hidden_sizes": [8] * 4,
            "depths": [1] * 4,
            "out_hidden_size": 32,
            "initializer_range": 0.2,
        },
        out_hidden_size=64,
        projector_hidden_size=16,
        **token_ids(tokenizer, "image", "video", "audio"),
    )
    processor = tf.MuseSparkProcessor(
        image_processor(),
        video_processor(),
        tokenizer,
        tf.MuseSparkFeatureExtractor(),
        template("<|audio|>"),
    )
    return tf.MuseSparkForConditionalGeneration(config), processor


def phi4_multimodal(folder):
    """Return the model without the adapter that the published one keeps in speech-lora/."""
    named = {"image_token": "<|image|>", "audio_token": "<|audio|>"}
    markers = ("<|system|>", "<|user|>", "<|assistant|>", "<|end|>")
    tokenizer = byte_tokenizer(named, *markers, eos_token="<|end|>")
    config = tf.Phi4MultimodalConfig(
        audio_config={
            "hidden_size": 16,
            "intermediate_size": 32,
            "num_blocks": 1,
            "num_attention_heads": 2,
            "ext_pw_out_channel": 16,
            "depthwise_separable_out_channel": 16,
            "nemo_conv_channels": 8,
            "initializer_range": 0.2,
            "audio_token_id": tokenizer.audio_token_id,
        },
        vision_config={
            **ENCODER,
            "image_size": 28,
            "crop_size": 28,
            "image_token_id": tokenizer.image_token_id,
        },
        **decoder(tokenizer),
    )
    chat = (
        "{% for m in messages %}<|{{ m['role'] }}|>"
        "{% if m['content'] is string %}{{ m['content'] }}"
        "{% else %}" + in_order("<|audio|>") + "{% endif %}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>{% endif %}"
    )
    features = tf.Phi4MultimodalFeatureExtractor()
    processor = tf.Phi4MultimodalProcessor(
        image_processor(), features, tokenizer, chat_template=chat
    )
    return tf.Phi4MultimodalForCausalLM(config), processor
