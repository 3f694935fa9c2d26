"""Applying a saved PEFT adapter whole, under whichever names its modules had in training."""

import importlib.util
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import transformers

from vocaleval import _compat
from vocaleval._errors import InputError, describe
from vocaleval._keywords import option

ADAPTER_CONFIG = "adapter_config.json"

_WEIGHT_FILES = ("adapter_model.safetensors", "adapter_model.bin")
_PEFT_PREFIX = "base_model.model."
# A full Omni model's parts that synthesise speech, which are never loaded.
_SPEECH_PARTS = tuple(f"{_PEFT_PREFIX}{part}." for part in ("talker", "token2wav", "code2wav"))
_MIXED_BY_THE_WRAPPER = ("XLORA", "POLY")
# From the start of a module's name today to its start in training. The first match applies.
_RENAMINGS: tuple[dict[str, str], ...] = (
    {},
    # Qwen2-Audio, Voxtral, Granite Speech and others, as older Transformers named them.
    {
        "model.language_model": "language_model.model",
        "lm_head": "language_model.lm_head",
        "model.": "",
    },
    # The Omni thinkers, likewise.
    {"model.language_model": "model", "model.": ""},
)


def require_peft(name: str) -> None:
    """Refuse an adapter if PEFT is not installed, or is too old."""
    if importlib.util.find_spec("peft") is None:
        raise InputError(f"{name} has a PEFT adapter. Run: pip install peft")
    _compat.require_recent_peft(name)


def apply_adapter(
    model: Any, name: str, location: str, revision: str | None, subfolder: str = ""
) -> Any:
    """Return the model with an adapter's layers in it.

    The adapter is not merged, which in half precision would round it away.

    Args:
        model: The base model.
        name: What messages call the adapter.
        location: Its folder or Hub id.
        revision: Its commit on the Hub.
        subfolder: Where its files lie in the folder or the repository.

    Raises:
        InputError: Some of its weights would be left out, or left as they were initialised.
    """
    require_peft(name)
    import peft

    remedy = f"Check that it was trained on a {type(model).__name__}, and saved whole."
    try:
        folder = _fetch(name, location, revision, subfolder)
        config = peft.PeftConfig.from_pretrained(folder)
        _require_self_contained(config)
        weights = _in_todays_names(model, config, peft.load_peft_weights(folder, "cpu"))
        config.inference_mode = True
        adapted = peft.PeftModel(model, config)
        report = peft.set_peft_model_state_dict(adapted, weights)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The adapter of {name} does not load on its base: {describe(error)[:400]} {remedy}"
        ) from None
    prefix = peft.mapping.PEFT_TYPE_TO_PREFIX_MAPPING[config.peft_type]
    faults = {
        "missing adapter keys": [k for k in report.missing_keys if prefix in k and "default" in k],
        "keys that match nothing in its base": report.unexpected_keys,
    }
    for fault, keys in faults.items():
        if keys:
            raise InputError(
                f"The adapter of {name} has {len(keys)} {fault}, such as {keys[0]}. {remedy}"
            )
    return adapted.eval().get_base_model()


def unwrapped(model: Any) -> Any:
    """Return the model inside PEFT's wrapper, which has the adapter's layers in it."""
    for config in getattr(model, "peft_config", {}).values():
        _require_self_contained(config)
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def _fetch(name: str, location: str, revision: str | None, subfolder: str) -> str:
    """Return a folder with the adapter's files. Offline, PEFT cannot find a cached subfolder."""
    fetch = partial(
        transformers.utils.cached_file, location, revision=revision, subfolder=subfolder
    )
    if not any(fetch(file, _raise_exceptions_for_missing_entries=False) for file in _WEIGHT_FILES):
        raise InputError(f"The adapter of {name} has no {_WEIGHT_FILES[0]}. Fetch all its files.")
    return str(Path(fetch(ADAPTER_CONFIG)).parent)


def _require_self_contained(config: Any) -> None:
    """Refuse an adapter whose layers do not work without PEFT's wrapper, which is never called."""
    if config.is_prompt_learning:
        kind = "learns a prompt"
    elif getattr(config, "alora_invocation_tokens", None):
        kind = "is activated by tokens (aLoRA)"
    elif config.peft_type in _MIXED_BY_THE_WRAPPER:
        kind = "mixes other adapters (X-LoRA or Poly)"
    else:
        return
    raise InputError(
        f"An adapter that {kind} is not supported. Use {option('model', 'python:module:function')}."
    )


def _in_todays_names(model: Any, config: Any, weights: dict[str, Any]) -> dict[str, Any]:
    """Rename an adapter's weights, and its configuration's targets in place."""
    # Transformers reads keys with or without PEFT's prefix.
    weights = {_PEFT_PREFIX + key.removeprefix(_PEFT_PREFIX): v for key, v in weights.items()}
    # An adapter may also target a bare parameter, such as a layer's fused experts.
    parts = (*model.named_modules(remove_duplicate=False), *model.named_parameters())
    modules = [name for name, _ in parts if name]
    layouts = [
        {outer + _renamed(name, renaming): name for name in modules}
        for outer in ("", "thinker.")
        for renaming in _RENAMINGS
    ]
    layout = max(layouts, key=lambda names: sum(_module_of(k, names).count(".") for k in weights))
    if layout is layouts[0]:
        return weights
    _retarget(config, layout)
    renamed = {}
    for key, tensor in weights.items():
        if not key.startswith(_SPEECH_PARTS):
            module = _module_of(key, layout)[:-1]
            new_key = key.replace(_PEFT_PREFIX + module, _PEFT_PREFIX + layout.get(module, ""))
            renamed[new_key] = tensor
    return renamed


def _renamed(name: str, renaming: Mapping[str, str]) -> str:
    start = next((start for start in renaming if name.startswith(start)), None)
    return name if start is None else renaming[start] + name.removeprefix(start)


def _module_of(key: str, modules: Mapping[str, str]) -> str:
    """Return the deepest of these modules that holds a key, with its final dot, or else ''."""
    name = key.removeprefix(_PEFT_PREFIX)
    while name and name not in modules:
        name = name.rpartition(".")[0]
    return f"{name}." if name else ""


def _retarget(config: Any, layout: Mapping[str, str]) -> None:
    """Match each pattern against the names in training, and list today's modules in its place."""
    from peft.tuners.tuners_utils import check_target_module_exists
    from peft.utils.other import get_pattern_key

    targets = {old: new for old, new in layout.items() if check_target_module_exists(config, old)}
    config.target_modules = set(targets.values())
    config.exclude_modules = config.layers_to_transform = config.layers_pattern = None
    if wanted := getattr(config, "target_parameters", None):
        parameters = _ending_in(wanted, layout)
        config.target_parameters = list(parameters.values())
        targets |= parameters
    for setting in ("rank_pattern", "alpha_pattern"):
        if patterns := getattr(config, setting, None):
            keys = {new: get_pattern_key(patterns, old) for old, new in targets.items()}
            found = {re.escape(new): patterns[k] for new, k in keys.items() if k in patterns}
            setattr(config, setting, found)
    if saved := getattr(config, "modules_to_save", None):
        config.modules_to_save = list(_ending_in(saved, layout).values())


def _ending_in(names: Iterable[str], layout: Mapping[str, str]) -> dict[str, str]:
    endings = tuple(f".{name}" for name in names)
    return {old: new for old, new in layout.items() if f".{old}".endswith(endings)}
