"""Every difference between the versions of Hugging Face's libraries that vocaleval supports.

No other module looks at a version. Importing this one imports none of those libraries.
``docs/install.md`` says what the differences mean for users.
"""

import functools
import importlib.metadata
import inspect
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from packaging.version import Version

from vocaleval._errors import InputError

#: The Transformers whose internals the fast path uses, and which has every model family.
CURRENT_TRANSFORMERS = "5.27"

# Families that Transformers 4 gained, by the first release that has them.
_FIRST_TRANSFORMERS = {
    "phi4_multimodal": "4.51",
    **dict.fromkeys(("granite_speech", "qwen2_5_omni", "qwen2_5_omni_thinker"), "4.52"),
    "gemma3n": "4.53",
    "voxtral": "4.54",
    **dict.fromkeys(("qwen3_omni_moe", "qwen3_omni_moe_thinker"), "4.57"),
}


@functools.cache
def _installed(package: str) -> str:
    return importlib.metadata.version(package)


def _has(package: str, version: str) -> bool:
    """Tell whether this version or a later one is installed. A pre-release of it counts."""
    return Version(_installed(package)).release >= Version(version).release


def _needs(package: str, version: str) -> str:
    return f"needs {package} {version} or later, and {_installed(package)} is installed"


def _too_old(subject: str, package: str, version: str) -> InputError:
    return InputError(
        f'{subject} {_needs(package, version)}. Run: pip install "{package}>={version}". To keep '
        "your version, load the model yourself and wrap it in a function."
    )


# huggingface_hub


def hub_bar_option(bar: type) -> dict[str, Any]:
    """Return the keyword that gives ``hf_hub_download`` a class of progress bar.

    An older client takes none, so its bars for single files are turned off for the process.
    """
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    if _has("huggingface_hub", "1.1"):
        return {"tqdm_class": bar}
    disable_progress_bars("huggingface_hub.http_get")
    disable_progress_bars("huggingface_hub.xet_get")
    return {}


# datasets


def shard_request(*arguments: Any, **keywords: Any) -> tuple[int, int]:
    """Read the arguments of ``shard_data_sources`` as the number of shards and one's index."""
    if _has("datasets", "3.1"):
        given = dict(zip(("num_shards", "index"), arguments, strict=False)) | keywords
        return given["num_shards"], given["index"]
    given = dict(zip(("worker_id", "num_workers"), arguments, strict=False)) | keywords
    return given["num_workers"], given["worker_id"]


# transformers and peft


def fast_path_obstacle() -> str | None:
    """Say why the fast path cannot even be imported, if it cannot."""
    if _has("transformers", CURRENT_TRANSFORMERS):
        return None
    return f"the fast path {_needs('transformers', CURRENT_TRANSFORMERS)}"


def checkpoint_suffix() -> str:
    """Return what keeps apart the checkpoints that several versions save into one cache."""
    if _has("transformers", CURRENT_TRANSFORMERS):
        return ""
    return "-transformers-" + _installed("transformers").replace(".", "-")


def dtype_argument(dtype: Any) -> dict[str, Any]:
    """Return the argument of ``from_pretrained`` that sets the precision."""
    return {"dtype" if _has("transformers", "4.56") else "torch_dtype": dtype}


def stored_dtype(config: Any) -> Any:
    """Return the precision that a configuration names, whichever version saved it, or None."""
    if _has("transformers", "4.56"):
        return config.dtype
    return config.torch_dtype or getattr(config, "dtype", None)


def config_settings(location: str, revision: str | None) -> dict[str, Any]:
    """Read a checkpoint's ``config.json``, without running any code of the checkpoint's own."""
    import transformers

    name = "PreTrainedConfig" if _has("transformers", "5") else "PretrainedConfig"
    return dict(getattr(transformers, name).get_config_dict(location, revision=revision)[0])


def require_readable_config(settings: Mapping[str, Any], name: str, *, is_listed: bool) -> None:
    """Refuse a checkpoint that the installed Transformers lacks the code for, or would misread.

    Args:
        settings: Its ``config.json``.
        name: What messages call it.
        is_listed: Its family is in our table, so the current Transformers has it.
    """
    from transformers.models.auto.configuration_auto import CONFIG_MAPPING

    kind = settings.get("model_type")
    if kind and kind not in CONFIG_MAPPING and not settings.get("auto_map"):
        saved_by = str(settings.get("transformers_version") or "0").partition(".dev")[0]
        needed = _FIRST_TRANSFORMERS.get(kind, CURRENT_TRANSFORMERS if is_listed else saved_by)
        if not _has("transformers", needed):
            raise _too_old(f"{name}, a {kind!r} model,", "transformers", needed)
    # Transformers 4 would ignore these, and silently compute positions with its default base.
    if not _has("transformers", "5") and _has_only_new_rope(settings):
        subject = f"{name} was saved with `rope_parameters`, so it"
        raise _too_old(subject, "transformers", "5")


def _has_only_new_rope(settings: Mapping[str, Any]) -> bool:
    if settings.get("rope_parameters") and "rope_theta" not in settings:
        return True
    return any(_has_only_new_rope(part) for part in settings.values() if isinstance(part, dict))


@contextmanager
def adapter_hidden(location: str) -> Iterator[dict[str, Any]]:
    """Yield the arguments with which weights load without the adapter that lies beside them.

    Older versions find the adapter in a folder regardless, so they get another ``location``, which
    has links to the other files.
    """
    if _has("transformers", CURRENT_TRANSFORMERS) or not Path(location).is_dir():
        yield {"adapter_kwargs": {"subfolder": "no-adapter"}}
        return
    with tempfile.TemporaryDirectory() as links:
        for file in Path(location).iterdir():
            if not file.name.startswith("adapter_"):
                Path(links, file.name).symlink_to(file.resolve())
        yield {"location": links}


def model_class(name: str, config: Any) -> Any:
    """Return a Transformers class, or the auto class that has this model in an older version."""
    import transformers

    if hasattr(transformers, name):
        return getattr(transformers, name)
    for task in ("Seq2SeqLM", "ImageTextToText"):
        auto_class = getattr(transformers, f"AutoModelFor{task}")
        if type(config) in auto_class._model_mapping:
            return auto_class
    return transformers.AutoModelForCausalLM


def qwen2_audio_parts(model: Any) -> tuple[Any, Any, Any]:
    """Return a Qwen2-Audio model's audio encoder, decoder and output layer."""
    if hasattr(model, "audio_tower") and hasattr(model.language_model, "lm_head"):
        return model.audio_tower, model.language_model.model, model.language_model.lm_head
    return model.model.audio_tower, model.model.language_model, model.lm_head


def checkpoint_activations(model: Any) -> None:
    """Recompute activations, in the way that gives gradients to adapters after frozen inputs."""
    enable = getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)
    enable({"use_reentrant": False})


def audio_token_id(processor: Any) -> int | None:
    """Return the token that stands for audio in a prompt, if the processor names one."""
    token = getattr(processor, "audio_token_id", None)
    if token is None and not _has("transformers", "5") and hasattr(processor, "audio_token"):
        return processor.tokenizer.convert_tokens_to_ids(processor.audio_token)  # type: ignore[no-any-return]
    return token


def encode_chat(
    processor: Any,
    messages: Sequence[Mapping[str, Any]],
    sample_rate: int,
    padded_length: int | None,
    **template_args: Any,
) -> dict[str, Any]:
    """Return the tensors of one conversation, ready for the model's reply.

    Args:
        processor: A model's processor.
        messages: Each has a list of parts as its content.
        sample_rate: The rate of the clips, which is the processor's.
        padded_length: How many samples it is enough to pad each clip to. Older versions pad
            to the model's whole window, which takes longer and gives the same logits.
        template_args: Variables of the chat template, or the ``chat_template`` itself.
    """
    parts = [part for message in messages for part in message["content"]]
    if _has("transformers", "5") or not (processor.chat_template or template_args):
        if padded_length and _has("transformers", CURRENT_TRANSFORMERS):
            template_args["processor_kwargs"] = {"audio_kwargs": {"max_length": padded_length}}
        options = {"tokenize": True, "return_dict": True, "return_tensors": "pt", **template_args}
        return dict(
            processor.apply_chat_template([messages], add_generation_prompt=True, **options)
        )

    # The processors of Transformers 4 drop a template's variables, and before 4.51 the audio too.
    tokenizer = processor.tokenizer
    template_args = {"chat_template": processor.chat_template, **template_args}
    text = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=False, **template_args
    )
    options = {"return_tensors": "pt"}
    if tokenizer.bos_token and text.startswith(tokenizer.bos_token):
        options["add_special_tokens"] = False
    if not (clips := [part["audio"] for part in parts if part["type"] == "audio"]):
        return dict(tokenizer([text], **options))
    keyword = "audio" if "audio" in inspect.signature(processor.__call__).parameters else "audios"
    return dict(processor(text=[text], sampling_rate=sample_rate, **{keyword: clips}, **options))


def has_standard_prefill(model: Any) -> bool:
    """Tell whether a model's ``generate`` is known to go on from the cache of its first pass."""
    import transformers

    if not _has("transformers", CURRENT_TRANSFORMERS):
        return False
    own, standard = type(model), transformers.GenerationMixin
    is_inherited = (own._sample, own._prefill) == (standard._sample, standard._prefill)
    return is_inherited and not model.generation_config.prefill_chunk_size


def require_recent_peft(name: str) -> None:
    """Refuse an adapter if PEFT is too old to report which of its weights were left out."""
    if not _has("peft", "0.15"):
        raise _too_old(f"The adapter of {name}", "peft", "0.15")
