"""The precision that a loaded model really computes in."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch

from vocaleval._errors import InputError
from vocaleval.evaluation.models.transformers.devices import input_device

# What bitsandbytes, FP8, compressed-tensors, GPTQ, AWQ and quanto store beside a weight.
_QUANTISATION_KEY = re.compile(
    r"\.(SCB|absmax|quant_map|quant_state|qweight|qzeros|g_idx|_?scales?|\w*scale_inv|\w*_scales"
    r"|(weight|input|output|activation)\w*_(scale\w*|zero_point|packed|format))(\.|$)"
)


def precision_of(model: Any, stored_as: str | None = None) -> str:
    """Describe a model's precision, such as ``bfloat16`` or ``bfloat16+float32``.

    Args:
        model: A loaded model. Its dtypes are listed by their share of the weights.
        stored_as: The quantisation method of its checkpoint, which loading may have undone.
    """
    counts: Counter[Any] = Counter()
    for parameter in model.parameters():
        if parameter.is_floating_point():
            counts[parameter.dtype] += parameter.numel()
    words = ["+".join(dtype_name(dtype) for dtype, _ in counts.most_common())]
    if method := quantisation_of(model.config):
        words.append(f"quantised with {method}")
    elif stored_as:
        words.append(f"dequantised from {stored_as}")
    if dtype := autocast_dtype(model):
        words.append(f"autocast to {dtype_name(dtype)}")
    return ", ".join(words)


def quantisation_of(config: Any) -> str | None:
    """Name a configuration's quantisation method, with its number of bits where it gives one."""
    parts = (config, getattr(config, "thinker_config", None), config.get_text_config())
    candidates = (getattr(part, "quantization_config", None) for part in parts)
    if not (found := next(filter(None, candidates), None)):
        return None
    settings = found if isinstance(found, dict) else found.to_dict()
    if settings.get("load_in_8bit"):
        return "bitsandbytes int8"
    if settings.get("load_in_4bit"):
        return f"bitsandbytes {settings.get('bnb_4bit_quant_type', 'fp4')}"
    method = settings.get("quant_method", "an unnamed method")
    method = getattr(method, "value", method)
    return f"{method} {settings['bits']}-bit" if settings.get("bits") else str(method)


def require_scales_used(unexpected_keys: Iterable[str], name: str) -> None:
    """Refuse a model whose quantised codes were loaded as if they were its weights."""
    if scales := sorted(filter(_QUANTISATION_KEY.search, unexpected_keys)):
        raise InputError(
            f"{name} has quantised weights, but loading ignored {len(scales)} of their scales, "
            f"such as {scales[0]}. Restore the quantization_config in its config.json, or use the "
            "unquantised checkpoint."
        )


def autocast_dtype(model: Any) -> Any:
    """Return the dtype that the caller's autocast gives this model's products, or None."""
    device = input_device(model).type
    is_on = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if is_on else None


def dtype_name(dtype: Any) -> str:
    """Return ``bfloat16`` for ``torch.bfloat16``."""
    return str(dtype).removeprefix("torch.")
