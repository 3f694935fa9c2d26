"""The sizes, vocabulary and chat template that the builders share."""

import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEXT = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "initializer_range": 0.2,
}
WHISPER_LIKE = {
    "d_model": 16,
    "encoder_layers": 1,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 32,
    "initializer_range": 0.2,
}
ENCODER = {
    "hidden_size": 16,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "initializer_range": 0.2,
}
WINDOW = 32  # Of sliding attention. Prompts are longer, so a shortcut that ignores it shows.

EVERY_TEXT = "{{ m['content'] | selectattr('text') | map(attribute='text') | join }}"
FIRST_TEXT = "{{ m['content'] | selectattr('text') | map(attribute='text') | first }}"
THINKS_BY_DEFAULT = "<think>{% if enable_thinking is false %}</think>{% endif %}"


def template(audio, reply=""):
    """Return a chat template that keeps every part in its place."""
    return turns(in_order(audio), reply)


def turns(content, reply=""):
    """Return a chat template, given what it writes for a message ``m`` and to start the reply."""
    return (
        "{% for m in messages %}<|im_start|>{{ m['role'] }}\n" + content + "<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n" + reply + "{% endif %}"
    )


def in_order(audio):
    return (
        "{% for c in m['content'] %}{% if c['type'] == 'audio' %}" + audio + "{% else %}"
        "{{ c['text'] }}{% endif %}{% endfor %}"
    )


def every_clip(audio):
    return "{% for c in m['content'] if c['type'] == 'audio' %}" + audio + "{% endfor %}"


def by_role(user, others=EVERY_TEXT):
    return "{% if m['role'] == 'user' %}" + user + "{% else %}" + others + "{% endif %}"


def byte_tokenizer(named, *unnamed, pad_token="<|pad|>", eos_token="<|im_end|>", **settings):
    """Return a tokenizer of bytes and special tokens. The ``named`` ones become attributes."""
    first, last = [pad_token, "<|im_start|>", "<|im_end|>"], [*unnamed, *named.values()]
    symbols = [*first, *sorted(pre_tokenizers.ByteLevel.alphabet()), *last]
    core = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(symbols)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens([*first, *last])
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token=pad_token,
        eos_token=eos_token,
        padding_side="right",
        model_input_names=["input_ids", "attention_mask"],
        extra_special_tokens=named,
        **settings,
    )


def decoder(tokenizer, **settings):
    """Return the configuration of a tiny decoder with the tokenizer's vocabulary."""
    ids = token_ids(tokenizer, "pad", "bos", "eos")
    return {**TEXT, "vocab_size": len(tokenizer), **ids, **settings}


def token_ids(tokenizer, *kinds):
    return {f"{kind}_token_id": getattr(tokenizer, f"{kind}_token_id") for kind in kinds}


def whisper_features(**settings):
    return tf.WhisperFeatureExtractor(feature_size=128, **settings)
