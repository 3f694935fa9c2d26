"""Tiny models of the real classes, with random weights and byte-level vocabularies."""

import base64
import json
from contextlib import contextmanager
from unittest import mock

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

FAMILIES = ("qwen2_audio", "qwen2_5_omni", "qwen3_omni", "audioflamingo3", "voxtral", "gemma3n")

_TEXT = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "initializer_range": 0.2,
}
_WHISPER_LIKE = {
    "d_model": 16,
    "encoder_layers": 1,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 32,
    "initializer_range": 0.2,
}
_ENCODER = {
    "hidden_size": 16,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "initializer_range": 0.2,
}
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


def build(family, folder, seed=0):
    """Return a model and its processor. Voxtral needs the folder for its vocabulary."""
    with torch.random.fork_rng(), no_vision_libraries():
        torch.manual_seed(seed)
        model, processor = globals()[f"_{family}"](folder)
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    return model.eval(), processor


@contextmanager
def no_vision_libraries():
    """Stand in for Gemma 3n's vision tower, which needs timm and which audio never uses."""
    original = tf.AutoModel.from_config

    def from_config(config, **kwargs):
        is_vision = config.model_type == "gemma3n_vision"
        return torch.nn.Identity() if is_vision else original(config, **kwargs)

    with mock.patch.object(tf.AutoModel, "from_config", from_config):
        yield


def template(audio):
    return (
        "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{% for c in m['content'] %}"
        "{% if c['type'] == 'audio' %}" + audio + "{% else %}{{ c['text'] }}{% endif %}"
        "{% endfor %}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


def _tokenizer(named):
    symbols = [
        "<|pad|>",
        "<|im_start|>",
        "<|im_end|>",
        *sorted(pre_tokenizers.ByteLevel.alphabet()),
    ]
    core = Tokenizer(models.BPE({s: i for i, s in enumerate([*symbols, *named.values()])}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens([*symbols[:3], *named.values()])
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<|pad|>",
        eos_token="<|im_end|>",
        padding_side="right",
        model_input_names=["input_ids", "attention_mask"],
        extra_special_tokens=named,
    )


def _whisper_features(**settings):
    return tf.WhisperFeatureExtractor(feature_size=128, **settings)


def _qwen2_audio(folder):
    tokenizer = _tokenizer({k: v for k, v in _OMNI_TOKENS.items() if k.startswith("audio")})
    config = tf.Qwen2AudioConfig(
        audio_config=dict(_WHISPER_LIKE),
        text_config={"model_type": "qwen2", "vocab_size": len(tokenizer), **_TEXT},
        audio_token_index=tokenizer.audio_token_id,
    )
    processor = tf.Qwen2AudioProcessor(_whisper_features(), tokenizer, template(_QWEN_AUDIO))
    return tf.Qwen2AudioForConditionalGeneration(config), processor


def _omni_processor(processor_class, tokenizer):
    class WithoutVision(processor_class):
        def check_argument_for_proper_class(self, name, argument):
            return argument and super().check_argument_for_proper_class(name, argument)

    return WithoutVision(None, None, _whisper_features(), tokenizer, template(_QWEN_AUDIO))


def _omni_settings(tokenizer):
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    return {
        "text_config": {"vocab_size": len(tokenizer), "rope_parameters": rope, **_TEXT},
        "vision_config": {
            "depth": 1,
            "hidden_size": 16,
            "intermediate_size": 16,
            "num_heads": 2,
            "out_hidden_size": 32,
        },
        "audio_config": {"output_dim": 32, **_WHISPER_LIKE},
        "audio_start_token_id": tokenizer.audio_bos_token_id,
        "vision_start_token_id": tokenizer.vision_bos_token_id,
        "initializer_range": 0.2,
    }


def _qwen2_5_omni(folder):
    tokenizer = _tokenizer(_OMNI_TOKENS)
    config = tf.Qwen2_5OmniThinkerConfig(
        audio_token_index=tokenizer.audio_token_id,
        image_token_index=tokenizer.image_token_id,
        video_token_index=tokenizer.video_token_id,
        audio_end_token_id=tokenizer.audio_eos_token_id,
        **_omni_settings(tokenizer),
    )
    model = tf.Qwen2_5OmniThinkerForConditionalGeneration(config)
    return model, _omni_processor(tf.Qwen2_5OmniProcessor, tokenizer)


def _qwen3_omni(folder):
    tokenizer = _tokenizer(_OMNI_TOKENS)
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


def _audioflamingo3(folder):
    tokenizer = _tokenizer({"audio_token": "<sound>"})
    config = tf.AudioFlamingo3Config(
        audio_config=dict(_ENCODER),
        text_config={"model_type": "qwen2", "vocab_size": len(tokenizer), **_TEXT},
        audio_token_id=tokenizer.audio_token_id,
        initializer_range=0.2,
    )
    processor = tf.AudioFlamingo3Processor(_whisper_features(), tokenizer, template("<sound>"))
    return tf.AudioFlamingo3ForConditionalGeneration(config), processor


def _voxtral(folder):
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
        audio_config=dict(_ENCODER),
        text_config={"model_type": "llama", "vocab_size": 296, "head_dim": 16, **_TEXT},
        audio_token_id=24,
        initializer_range=0.2,
    )
    processor = tf.VoxtralProcessor(_whisper_features(), tf.MistralCommonBackend(path))
    return tf.VoxtralForConditionalGeneration(config), processor


def _gemma3n(folder):
    # The vocabulary runs text, then vision, then audio.
    kinds = ("boi", "boa", "eoi", "image", "eoa", "audio")
    tokenizer = _tokenizer({f"{kind}_token": f"<{kind}>" for kind in kinds})
    ids = {f"{kind}_token_id": getattr(tokenizer, f"{kind}_token_id") for kind in kinds}
    config = tf.Gemma3nConfig(
        text_config={
            **_TEXT,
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
