"""Models, and the specs that name them. Back ends are imported only when chosen."""

import os
from dataclasses import dataclass, fields
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.models.base import Model


@dataclass(frozen=True)
class LoadOptions:
    """How to load a Transformers checkpoint."""

    dtype: str | None = None
    device_map: str | None = None
    revision: str | None = None
    trust_remote_code: bool = False


def resolve_model(
    model: Any, processor: Any, options: LoadOptions, batch_size: int | None
) -> Model:
    """Return the model that a spec, a callable or a loaded Transformers model stands for."""
    loaded = hasattr(model, "generate") and hasattr(model, "config")
    if loaded and processor is None:
        raise InputError("A loaded model needs its processor. Pass processor=... as well.")
    if processor is not None and not loaded:
        raise InputError("processor= goes with a loaded Transformers model. Leave it out.")

    if isinstance(model, str | os.PathLike):
        spec = os.fspath(model)
        if os.path.exists(spec) or ":" not in spec:
            from vocaleval.evaluation.models.transformers.adapter import TransformersModel
            from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint

            return TransformersModel(Checkpoint(spec, options), batch_size)

    for option in fields(options):
        if getattr(options, option.name):
            raise InputError(
                f"--{option.name.replace('_', '-')} applies only to a Transformers model that "
                "is named by its Hub id or folder. Leave it out."
            )
    if loaded:
        from vocaleval.evaluation.models.transformers.adapter import TransformersModel
        from vocaleval.evaluation.models.transformers.checkpoint import InMemory

        return TransformersModel(InMemory(model, processor), batch_size)
    return _without_weights(model)


def _without_weights(model: Any) -> Model:
    from vocaleval.evaluation.models.baselines import baseline
    from vocaleval.evaluation.models.function import FunctionModel, import_function

    if callable(model):
        return FunctionModel(model)
    kind, _, name = str(model).partition(":")
    if kind == "baseline":
        return baseline(name)
    if kind == "python":
        return FunctionModel(import_function(name), name=model)
    raise InputError(
        f"Unknown model {model!r:.80}. Give a Hub id, an existing folder, baseline:NAME or "
        "python:module:function."
    )
