"""Making accumulated steps give the loss and the gradient of one equal batch.

The ``Trainer`` assumes that a ``forward`` with ``**kwargs`` divides its loss by the tokens of the
whole step. Several audio models return a plain mean, so four batches give four times too much.
Here every model is asked for its mean, which is then weighted by the batch's share of the tokens.
"""

import functools
from collections.abc import Callable
from typing import Any

from vocaleval.evaluation.models.transformers.families import FAMILIES


def weighted_by_tokens(compute_loss: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap ``Trainer.compute_loss``. The library still counts the tokens, over all processes."""

    @functools.wraps(compute_loss)
    def patched(trainer: Any, model: Any, *arguments: Any, **keywords: Any) -> Any:
        if _takes_models_loss(trainer):
            model = functools.partial(_forward, model)
        return compute_loss(trainer, model, *arguments, **keywords)

    return patched


def count_tokens(trainer: Any, compute_loss: Callable[..., Any]) -> None:
    """Have a trainer count a step's tokens even for a model that declines them, as Gemma does."""
    if _takes_models_loss(trainer) and type(trainer).compute_loss is compute_loss:
        trainer.model_accepts_loss_kwargs = True


def _takes_models_loss(trainer: Any) -> bool:
    """Tell whether it trains an audio LM on that model's own loss, with the usual scaling."""
    kind = getattr(getattr(trainer.model, "config", None), "model_type", None)
    is_usual = getattr(trainer, "loss_is_scaled_for_ga", None) is not False
    # DeepSpeed's sequence parallelism computes a loss of its own.
    is_split = getattr(getattr(trainer.accelerator, "parallelism_config", None), "sp_enabled", 0)
    has_own_loss = trainer.compute_loss_func or trainer.label_smoother or is_split
    return kind in FAMILIES and is_usual and not has_own_loss


def _forward(model: Any, /, num_items_in_batch: Any = None, **inputs: Any) -> Any:
    if num_items_in_batch is None:
        return model(**inputs)
    if not (tokens := inputs["labels"][..., 1:].ne(-100).sum()):  # There is no mean to weight.
        return model(**inputs, num_items_in_batch=num_items_in_batch)
    outputs = model(**inputs)
    is_named = isinstance(outputs, dict)
    loss = outputs["loss" if is_named else 0]
    # Under DataParallel there is a mean for each GPU.
    share = tokens / num_items_in_batch / loss.numel()
    loss = loss * share.to(loss.device)
    if not is_named:
        return (loss, *outputs[1:])
    outputs["loss"] = loss
    return outputs
