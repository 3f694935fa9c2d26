"""Applying a saved PEFT adapter whole, under whichever names its modules had in training."""

import copy
import importlib.util
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import transformers

from vocaleval import _compat
from vocaleval._errors import InputError, describe
from vocaleval._keywords import option
from vocaleval.evaluation.models.transformers.peft_vocabulary import resized_vocabulary

ADAPTER_CONFIG = "adapter_config.json"

_WEIGHT_FILES = ("adapter_model.safetensors", "adapter_model.bin")
_PEFT_PREFIX = "base_model.model."
_MIXED_BY_THE_WRAPPER = ("XLORA", "POLY")
# These starts move part of the base's weights into the adapter, by chance or by the training data.
_UNREPEATABLE = ("pissa_niter", "corda", "astra", "lora_ga")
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
    # An adapter of the inner model, which has no output layer.
    {"model.": ""},
)


def require_peft(name: str) -> None:
    """Refuse an adapter if PEFT is not installed, or is too old."""
    if importlib.util.find_spec("peft") is None:
        raise InputError(f"{name} has a PEFT adapter. Run: pip install peft")
    _compat.require_recent_peft(name)


class SavedAdapter:
    """An adapter's configuration and weights.

    Args:
        name: What messages call it.
        location: Its folder or Hub id.
        revision: Its commit on the Hub.
        subfolder: Where its files lie in the folder or the repository.
    """

    def __init__(self, name: str, location: str, revision: str | None, subfolder: str = "") -> None:
        require_peft(name)
        import peft

        self._name = name
        with self._explained("cannot be read", "Fetch or save it again."):
            folder = _fetch(name, location, revision, subfolder)
            self._config = peft.PeftConfig.from_pretrained(folder)
            stored = peft.load_peft_weights(folder, "cpu")
        # Transformers saves keys with or without PEFT's prefix.
        self.weights = {key.removeprefix(_PEFT_PREFIX): value for key, value in stored.items()}
        _require_self_contained(self._config)
        if (start := str(getattr(self._config, "init_lora_weights", ""))).startswith(_UNREPEATABLE):
            raise InputError(
                f"The adapter of {name} started with {start}, which changed its base's weights in "
                "a way that cannot be repeated. Save the merged model, or save the adapter with "
                "path_initial_model_for_weight_conversion."
            )

    @property
    def leaves_base_alone(self) -> bool:
        """True for plain LoRA. A start such as PiSSA or OLoRA rewrites the base's weights."""
        start = getattr(self._config, "init_lora_weights", None)
        return self._config.peft_type == "LORA" and start in (True, False, "gaussian")

    def apply(self, model: Any, tokens: int = 0, encoder_prefixes: Sequence[str] = ()) -> Any:
        """Put the adapter's layers in a model, and return PEFT's wrapper.

        The adapter is not merged, which in half precision would round it away.

        Args:
            model: The base model, or its encoder.
            tokens: The size of the adapter's own tokenizer, if that has added tokens.
            encoder_prefixes: If only an encoder is given, the prefixes that its keys may have.

        Raises:
            InputError: Some of its weights would be left out, or left as they were initialised.
        """
        import peft

        config = copy.deepcopy(self._config)
        config.inference_mode = True
        remedy = f"Check that it was trained on a {type(model).__name__}, and saved whole."
        with self._explained("does not load on its base", remedy):
            if not (weights := _in_todays_names(model, config, self.weights, encoder_prefixes)):
                raise InputError(
                    f"The adapter of {self._name} changes nothing in the {type(model).__name__} "
                    "that is used here. Give its base model instead."
                )
            # PEFT's wrapper trains in float32, and `add_adapter` in the model's own dtype.
            upcasts = any(tensor.dtype != model.dtype for tensor in weights.values())
            with resized_vocabulary(model, weights, tokens, self._name):
                adapted = peft.PeftModel(model, config, autocast_adapter_dtype=upcasts).eval()
                prefixed = {_PEFT_PREFIX + key: tensor for key, tensor in weights.items()}
                report = peft.set_peft_model_state_dict(adapted, prefixed)
        own = peft.mapping.PEFT_TYPE_TO_PREFIX_MAPPING[config.peft_type]
        faults = {
            "missing adapter keys": [k for k in report.missing_keys if own in k and "default" in k],
            "keys that match nothing in its base": report.unexpected_keys,
        }
        for fault, keys in faults.items():
            if keys:
                raise InputError(
                    f"The adapter of {self._name} has {len(keys)} {fault}, such as {keys[0]}. "
                    + remedy
                )
        return adapted

    @contextmanager
    def _explained(self, fault: str, remedy: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The adapter of {self._name} {fault}: {describe(error)[:400]} {remedy}"
            ) from None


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


def _in_todays_names(
    model: Any, config: Any, weights: dict[str, Any], encoder_prefixes: Sequence[str]
) -> dict[str, Any]:
    """Rename an adapter's weights, and its configuration's targets in place.

    The weights of parts that are never loaded are left out.
    """
    # An adapter may also target a bare parameter, such as a layer's fused experts.
    parts = (*model.named_modules(remove_duplicate=False), *model.named_parameters())
    modules = [name for name, _ in parts if name]
    layouts = [
        (outer, {outer + _renamed(name, renaming): name for name in modules})
        for outer in encoder_prefixes or ("", "thinker.")
        for renaming in _RENAMINGS
    ]
    outer, layout = max(
        layouts, key=lambda found: sum(len(_module_of(key, found[1])) for key in weights)
    )
    if not outer and layout is layouts[0][1]:
        return weights
    _retarget(config, layout)
    renamed = {}
    for key, tensor in weights.items():
        if key.startswith(outer):
            module = _module_of(key, layout)
            renamed[layout.get(module, "") + key.removeprefix(module)] = tensor
    return renamed


def _renamed(name: str, renaming: Mapping[str, str]) -> str:
    start = next((start for start in renaming if name.startswith(start)), None)
    return name if start is None else renaming[start] + name.removeprefix(start)


def _module_of(key: str, modules: Mapping[str, str]) -> str:
    """Return the deepest of these modules that holds a key, or else ''."""
    while key and key not in modules:
        key = key.rpartition(".")[0]
    return key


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
