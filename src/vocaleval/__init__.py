"""Does an audio language model hear the human voice?

The names in ``__all__`` are the public API. Everything in the subpackages is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import _vocaleval_hook
from vocaleval._errors import InputError, RunError

if TYPE_CHECKING:
    from vocaleval.dataset_scripts.training.stream import training_data
    from vocaleval.dataset_scripts.vocalgrad.attribute import Attribute
    from vocaleval.evaluation.api.listening import listen
    from vocaleval.evaluation.api.reports import leaderboard, report
    from vocaleval.evaluation.api.results import compare, load_results
    from vocaleval.evaluation.api.running import run
    from vocaleval.evaluation.api.scoring import score
    from vocaleval.evaluation.api.tasks import (
        choice_task,
        load_dataset,
        multilabel_task,
        rating_task,
    )
    from vocaleval.evaluation.core.requests import Reply, Request
    from vocaleval.evaluation.experiments.audit import audit
    from vocaleval.evaluation.experiments.finetune import finetune
    from vocaleval.evaluation.experiments.probe import probe
    from vocaleval.evaluation.experiments.robustness import robustness
    from vocaleval.evaluation.experiments.threshold import threshold
    from vocaleval.evaluation.experiments.transfer import transfer
    from vocaleval.evaluation.models.protocol import Model
    from vocaleval.evaluation.models.transformers.small_lm import small_audio_lm
    from vocaleval.evaluation.result import Result
    from vocaleval.evaluation.training.callback import EvaluationCallback
    from vocaleval.evaluation.training.collator import AnswerCollator
    from vocaleval.loaders.audio import read_audio
    from vocaleval.metrics.vocalcoach.consensus import segment_consensus

__version__ = "0.2.0"
__all__ = [
    "AnswerCollator",
    "Attribute",
    "EvaluationCallback",
    "InputError",
    "Model",
    "Reply",
    "Request",
    "Result",
    "RunError",
    "audit",
    "choice_task",
    "compare",
    "finetune",
    "leaderboard",
    "listen",
    "load_dataset",
    "load_results",
    "multilabel_task",
    "probe",
    "rating_task",
    "read_audio",
    "report",
    "robustness",
    "run",
    "score",
    "segment_consensus",
    "small_audio_lm",
    "threshold",
    "training_data",
    "transfer",
]

# Each name is imported on first use.
_MODULES = {
    "AnswerCollator": "vocaleval.evaluation.training.collator",
    "Attribute": "vocaleval.dataset_scripts.vocalgrad.attribute",
    "EvaluationCallback": "vocaleval.evaluation.training.callback",
    "Model": "vocaleval.evaluation.models.protocol",
    "Reply": "vocaleval.evaluation.core.requests",
    "Request": "vocaleval.evaluation.core.requests",
    "Result": "vocaleval.evaluation.result",
    "audit": "vocaleval.evaluation.experiments.audit",
    "choice_task": "vocaleval.evaluation.api.tasks",
    "multilabel_task": "vocaleval.evaluation.api.tasks",
    "rating_task": "vocaleval.evaluation.api.tasks",
    "compare": "vocaleval.evaluation.api.results",
    "finetune": "vocaleval.evaluation.experiments.finetune",
    "listen": "vocaleval.evaluation.api.listening",
    "load_dataset": "vocaleval.evaluation.api.tasks",
    "load_results": "vocaleval.evaluation.api.results",
    "run": "vocaleval.evaluation.api.running",
    "score": "vocaleval.evaluation.api.scoring",
    "leaderboard": "vocaleval.evaluation.api.reports",
    "probe": "vocaleval.evaluation.experiments.probe",
    "read_audio": "vocaleval.loaders.audio",
    "report": "vocaleval.evaluation.api.reports",
    "robustness": "vocaleval.evaluation.experiments.robustness",
    "segment_consensus": "vocaleval.metrics.vocalcoach.consensus",
    "small_audio_lm": "vocaleval.evaluation.models.transformers.small_lm",
    "threshold": "vocaleval.evaluation.experiments.threshold",
    "training_data": "vocaleval.dataset_scripts.training.stream",
    "transfer": "vocaleval.evaluation.experiments.transfer",
}

_vocaleval_hook.install()


if not TYPE_CHECKING:  # A type checker would take it to mean that every name exists.

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'vocaleval' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
