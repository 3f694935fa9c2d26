"""Making the ``Trainer`` restore an audio model's weights from its own checkpoints.

Transformers 5 saves many audio models under their older key names. ``from_pretrained`` renames
them, but ``resume_from_checkpoint`` and ``load_best_model_at_end`` do not, and carry on without
those weights. The fix is made on loading, so existing checkpoints work and new ones keep their
format. It is made on the class, because a collator never sees its trainer, and it
leaves a model without audio to the library.
"""

import functools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from vocaleval._errors import InputError, describe
from vocaleval.evaluation.training.accumulation import count_tokens, weighted_by_tokens

_REMEDY = "Build the model as the run that saved the checkpoint did, or train from the start."


@functools.cache
def patch_trainer() -> None:
    """Wrap the methods by which a ``Trainer`` trains, scales its loss and loads weights, once."""
    base = transformers.Trainer
    train, resume, load_best = base.train, base._load_from_checkpoint, base._load_best_model
    compute_loss = weighted_by_tokens(base.compute_loss)

    @functools.wraps(train)
    def patched_train(self: Any, *arguments: Any, **keywords: Any) -> Any:
        count_tokens(self, compute_loss)
        with _fixed_statistics(self.model):
            return train(self, *arguments, **keywords)

    @functools.wraps(resume)
    def patched_resume(self: Any, resume_from_checkpoint: str, model: Any = None) -> None:
        with _restoring(self, self.model if model is None else model, resume_from_checkpoint):
            resume(self, resume_from_checkpoint, model)

    @functools.wraps(load_best)
    def patched_load_best(self: Any) -> None:
        with _restoring(self, self.model, self.state.best_model_checkpoint):
            load_best(self)

    base.train, base.compute_loss = patched_train, compute_loss
    base._load_from_checkpoint, base._load_best_model = patched_resume, patched_load_best


@contextmanager
def _fixed_statistics(model: Any) -> Iterator[None]:
    """Stop frozen batch norms from updating their running statistics, which no adapter saves."""
    is_adapted = hasattr(model, "peft_config") and "audio" in getattr(model, "input_modalities", ())
    norms = [
        module
        for module in (model.modules() if is_adapted else ())
        if getattr(module, "track_running_stats", False)
        and not any(parameter.requires_grad for parameter in module.parameters())
    ]
    for norm in norms:
        norm.track_running_stats = False
    try:
        yield
    finally:
        for norm in norms:
            norm.track_running_stats = True


@contextmanager
def _restoring(trainer: Any, model: Any, folder: str) -> Iterator[None]:
    """Let the trainer load a checkpoint, and step in only if its keys did not match."""
    # Transformers 4 has neither this attribute nor the fault.
    if "audio" not in getattr(model, "input_modalities", ()):
        yield
        return
    # The trainer tells nothing else which keys it missed. Only this instance is changed.
    reports: list[Any] = []
    trainer._issue_warnings_after_load = reports.append
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*missing adapter keys", UserWarning)
            yield
    except UserWarning as warning:
        raise InputError(
            f"Cannot restore the adapter from {folder}. {_REMEDY} {str(warning)[:300]}"
        ) from None
    finally:
        del trainer._issue_warnings_after_load
    for report in reports:
        if report.missing_keys and report.unexpected_keys:
            _load_renamed(model, folder, set(report.missing_keys))
        else:
            trainer._issue_warnings_after_load(report)


def _load_renamed(model: Any, folder: str, missed: set[str]) -> None:
    """Copy in what ``from_pretrained`` reads. The optimizer's parameters stay the same objects."""
    widest = functools.reduce(torch.promote_types, {p.dtype for p in model.parameters()})
    try:
        with torch.random.fork_rng([]):
            saved, info = type(model).from_pretrained(
                folder, dtype=widest, output_loading_info=True
            )
        weights = {k: v for k, v in saved.state_dict().items() if k not in info["missing_keys"]}
        model.load_state_dict(weights, strict=False)
    except Exception as error:
        raise InputError(
            f"Cannot restore the weights from {folder}: {describe(error)} {_REMEDY}"
        ) from error
    lost = [
        name
        for name, parameter in model.named_parameters()
        if parameter.requires_grad and name not in weights and name in missed
    ]
    if lost:
        raise InputError(
            f"{folder} has no weights for {len(lost)} of the parameters being trained, such as "
            f"{lost[0]}. {_REMEDY}"
        )
