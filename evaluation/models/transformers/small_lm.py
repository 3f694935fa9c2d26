"""The small audio-LM: a real architecture, small enough for a laptop, and untrained.

It is Qwen2-Audio's class around whisper-tiny's encoder and SmolLM2-135M-Instruct. The projector
between them is random, so it exercises the whole path but cannot hear, and scores at chance.
"""

import logging
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from filelock import FileLock
from huggingface_hub import cached_assets_path

from vocaleval import _compat
from vocaleval._errors import RunError, describe

_log = logging.getLogger("vocaleval")

_ENCODER = "openai/whisper-tiny"
_DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def small_audio_lm() -> Path:
    """Return the folder of a small, untrained audio-LM, assembling it in the cache on first use.

    Examples:
        >>> (vocaleval.small_audio_lm() / "config.json").is_file()
        True
    """
    name = f"small-audio-lm{_compat.checkpoint_suffix()}"
    folder = cached_assets_path("vocaleval", "models", "v1") / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            _log.info("Assembling the small audio-LM from %s and %s", _ENCODER, _DECODER)
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            try:
                for part in _assemble():
                    part.save_pretrained(partial)
            except OSError as error:
                raise RunError(
                    f"Could not assemble the small audio-LM: {describe(error)} "
                    "Its first use needs a connection to the Hub and 1.1 GB of disk."
                ) from None
            partial.rename(folder)
    return folder


def _assemble() -> tuple[Any, Any]:
    float32 = _compat.dtype_argument(torch.float32)
    whisper = transformers.WhisperModel.from_pretrained(_ENCODER, **float32)
    decoder = transformers.AutoModelForCausalLM.from_pretrained(_DECODER, **float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(_DECODER)
    tokenizer.add_tokens(["<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>"], special_tokens=True)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(_ENCODER)
    processor = transformers.Qwen2AudioProcessor(extractor, tokenizer)

    sizes = ("num_mel_bins", "d_model", "encoder_layers", "encoder_attention_heads")
    audio = {name: getattr(whisper.config, name) for name in (*sizes, "encoder_ffn_dim")}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        decoder.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        config = transformers.Qwen2AudioConfig(
            audio_config=audio,
            text_config=decoder.config.to_dict(),
            audio_token_index=_compat.audio_token_id(processor),
        )
        model = transformers.Qwen2AudioForConditionalGeneration(config)
    own_encoder, own_decoder, head = _compat.qwen2_audio_parts(model)
    own_encoder.load_state_dict(whisper.encoder.state_dict())
    own_decoder.load_state_dict(decoder.model.state_dict())
    head.load_state_dict(decoder.lm_head.state_dict())
    model.generation_config = decoder.generation_config
    return model, processor
