"""What our ``evaluate`` modules share: inputs are checked before Arrow can coerce them."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Set
from typing import Any

import evaluate
import pandas as pd

from vocaleval._errors import InputError

_UNSET: Any = object()


class ReplyMetric(evaluate.Metric, ABC):  # type: ignore[misc]
    """A metric over raw replies, in which ``None`` is a failed generation.

    ``evaluate`` appends to the docstrings of the three public methods, so each must have one.
    """

    @abstractmethod
    def _reference(self, value: object, where: str) -> dict[str, Any]:
        """Check one reference, and return it in the shape of the module's features."""

    def add_batch(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> None:
        """Add replies and their references. A batch that is refused adds nothing."""
        replies, golds = _as_list(predictions, "predictions"), _as_list(references, "references")
        if len(replies) != len(golds):
            raise InputError(
                f"Got {len(replies)} predictions and {len(golds)} references. "
                "Give one prediction per reference, with None for a failed generation."
            )
        super().add_batch(
            predictions=[_reply(r, f"predictions[{i}]") for i, r in enumerate(replies)],
            references=[self._reference(g, f"references[{i}]") for i, g in enumerate(golds)],
            **kwargs,
        )

    def add(self, *, prediction: Any = _UNSET, reference: Any = None, **kwargs: Any) -> None:
        """Add one reply and its reference."""
        # evaluate.combine passes single values under the plural names.
        prediction = kwargs.pop("predictions", prediction)
        reference = kwargs.pop("references", reference)
        if prediction is _UNSET:
            raise InputError("add() needs prediction=..., which is None for a failed generation.")
        super().add(
            prediction=_reply(prediction, "prediction"),
            reference=self._reference(reference, "reference"),
            **kwargs,
        )

    def compute(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> Any:
        """Score everything added so far, together with the replies given here."""
        if kwargs:
            raise InputError(f"Unknown arguments: {', '.join(kwargs)}. This metric has no options.")
        given = predictions is not None or references is not None
        if given or self.writer is None:  # A process with no rows must still join the others.
            self.add_batch(
                predictions=predictions if given else [], references=references if given else []
            )
        if self.num_process == 1 and len(self) == 0:
            raise InputError("There is nothing to score. Give predictions and references.")
        result = super().compute()
        # Every process but the first gets None, by evaluate's convention. Its own combine()
        # crashes on that, so that caller alone gets an empty result.
        caller = sys._getframe(1).f_locals.get("self")
        if result is None and isinstance(caller, evaluate.CombinedEvaluations):
            return {}
        return result


def _as_list(values: Any, name: str) -> list[Any]:
    if (
        isinstance(values, str | bytes | Mapping | Set)
        or not isinstance(values, Iterable)
        or getattr(values, "ndim", 1) != 1
    ):
        raise InputError(
            f"{name} must be a list with one entry per clip, not {type(values).__name__}. "
            "Wrap a single value in a list, and pass a table as a list of rows."
        )
    if isinstance(values, pd.Series) and isinstance(values.dtype, pd.StringDtype):
        # A pandas text column stores None as NaN.
        return list(values.to_numpy(dtype=object, na_value=None))
    return list(values)


def _reply(value: object, where: str) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise InputError(
            f"{where} is {value!r:.60}, of type {type(value).__name__}. "
            "Give the model's reply as a string, or None for a failed generation."
        )
    return value.encode("utf-8", "replace").decode()  # Arrow cannot hold half a surrogate pair.
