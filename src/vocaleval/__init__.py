"""Does an audio language model hear the human voice?

The names in ``__all__`` are the public API. Everything in the subpackages is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import _vocaleval_hook
from vocaleval._errors import InputError, RunError

if TYPE_CHECKING:
    from vocaleval.dataset_scripts.training.stream import training_data
    from vocaleval.evaluation.api import load_dataset, run, score
    from vocaleval.evaluation.models.transformers.small_lm import small_audio_lm
    from vocaleval.evaluation.training.callback import EvaluationCallback
    from vocaleval.evaluation.training.collator import AnswerCollator
    from vocaleval.loaders.audio import read_audio
    from vocaleval.metrics.vocalcoach.consensus import segment_consensus

__version__ = "0.1.0"
__all__ = [
    "AnswerCollator",
    "EvaluationCallback",
    "InputError",
    "RunError",
    "load_dataset",
    "read_audio",
    "run",
    "score",
    "segment_consensus",
    "small_audio_lm",
    "training_data",
]

_LAZY = {
    "AnswerCollator": "vocaleval.evaluation.training.collator",
    "EvaluationCallback": "vocaleval.evaluation.training.callback",
    "load_dataset": "vocaleval.evaluation.api",
    "read_audio": "vocaleval.loaders.audio",
    "run": "vocaleval.evaluation.api",
    "score": "vocaleval.evaluation.api",
    "segment_consensus": "vocaleval.metrics.vocalcoach.consensus",
    "small_audio_lm": "vocaleval.evaluation.models.transformers.small_lm",
    "training_data": "vocaleval.dataset_scripts.training.stream",
}

_vocaleval_hook.install()


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'vocaleval' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
