"""What our ``evaluate`` modules share: inputs are checked before Arrow can coerce them."""

import functools
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import datasets
import evaluate
import pandas as pd

from vocaleval._errors import InputError, RunError, unknown_name
from vocaleval.metrics import label_ids
from vocaleval.metrics.flat import flatten
from vocaleval.metrics.reasoning import separate_reasoning

_UNSET: Any = object()

# A prediction, its reference, and the position of each for errors.
_Row = tuple[Any, Any, str, str]


class ReplyMetric(evaluate.Metric, ABC):  # type: ignore[misc]
    """A metric over raw replies, in which ``None`` is a failed generation.

    ``evaluate`` appends to the docstrings of the three public methods, so each must have one.
    """

    _description: str
    _usage: str
    _citation: str
    #: The keywords that ``compute`` takes, with the values that each may have, or None for any.
    _options: Mapping[str, tuple[str, ...] | None] = {}
    #: For a metric that takes integer labels: the benchmark's spelling of a label's name.
    _label_of: Callable[[str, str], str] | None = None
    #: What that metric reads of a row as a reference, starting with the field that has its labels.
    _fields: tuple[str, ...] = ()
    #: How deep the lists of labels in one prediction, and in one reference, may go.
    _depths = (0, 0)

    def __init__(
        self, *args: Any, label_names: Any = None, flat: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._names, self._flat = label_ids.read_names(label_names), flat
        # Rows with integer labels wait here for compute's label_names, each in its own process.
        self._unnamed: list[_Row] = []
        # evaluate gives unrelated jobs one cache file, under a lock that other nodes may not see.
        self.keep_in_memory = self.num_process == 1
        if self.process_id:
            _let_combine_take_none()

    @abstractmethod
    def _reference(self, value: Any, where: str) -> Any:
        """Check one reference, and return what scoring needs of it, in JSON's types."""

    @abstractmethod
    def _score(self, replies: list[str | None], references: list[Any], **options: str) -> Any:
        """Score at least one reply."""

    def _info(self) -> Any:
        # Arrow would coerce a structured reference by its first row, so each is kept as JSON.
        text = datasets.Value("large_string")
        return evaluate.MetricInfo(
            description=self._description,
            citation=self._citation,
            inputs_description=self._usage,
            features=datasets.Features(predictions=text, references=text),
            license="MIT",
        )

    def _compute(
        self,
        predictions: list[str | None],
        references: list[str],
        strip_reasoning: bool = True,
        **options: str,
    ) -> Any:
        # Raising here would leave evaluate's cache locked, so compute() does it afterwards.
        try:
            if not references:
                raise InputError("There is nothing to score. Give predictions and references.")
            if strip_reasoning:
                predictions = [reply and separate_reasoning(reply).answer for reply in predictions]
            return self._score(predictions, list(map(json.loads, references)), **options)
        except (InputError, RunError, OSError, KeyboardInterrupt) as error:
            return error

    def add_batch(
        self,
        *,
        predictions: Any = None,
        references: Any = None,
        label_names: Any = None,
        **kwargs: Any,
    ) -> None:
        """Add replies and their references. A batch that is refused adds nothing."""
        self._add(self._batch(predictions, references), label_names, **kwargs)

    def add(
        self,
        *,
        prediction: Any = _UNSET,
        reference: Any = None,
        label_names: Any = None,
        **kwargs: Any,
    ) -> None:
        """Add one reply and its reference."""
        # evaluate.combine passes single values under the plural names.
        prediction = kwargs.pop("predictions", prediction)
        reference = kwargs.pop("references", reference)
        if prediction is _UNSET:
            raise InputError("add() needs prediction=..., which is None for a failed generation.")
        self._add([(prediction, reference, "prediction", "reference")], label_names, **kwargs)

    def compute(
        self,
        *,
        predictions: Any = None,
        references: Any = None,
        strip_reasoning: bool = True,
        label_names: Any = None,
        flat: bool | None = None,
        **kwargs: Any,
    ) -> Any:
        """Score everything added so far, together with the replies given here.

        Reasoning such as ``<think>...</think>`` is removed, unless ``strip_reasoning`` is off.
        ``label_names`` names integer labels: a list, a ``ClassLabel`` or an ``id2label`` dict.
        With ``flat``, the result is one level of finite numbers, for trackers.
        """
        for name, value in kwargs.items():
            if name not in self._options:
                raise InputError(f"This metric has no option {name!r}. Leave it out.")
            if (allowed := self._options[name]) and value not in allowed:
                raise unknown_name(name, value, allowed)
        given = predictions is not None or references is not None
        rows = self._unnamed + (self._batch(predictions, references) if given else [])
        names = label_ids.read_names(label_names) or self._names
        try:
            self._write(rows, names)  # A process with no rows must still join the others.
        except InputError as error:
            if not self._unnamed:
                raise
            raise InputError(
                f"{error} The {len(self)} rows added earlier are kept: call compute again, or "
                "load the metric again to drop them."
            ) from None
        self._unnamed = []
        result = super().compute(strip_reasoning=strip_reasoning, **kwargs)
        if isinstance(result, BaseException):
            raise result
        if result is not None and (self._flat if flat is None else flat):
            return flatten(result)
        return result

    def __len__(self) -> int:
        return int(super().__len__()) + len(self._unnamed)

    def _batch(self, predictions: Any, references: Any) -> list[_Row]:
        replies = _as_list(predictions, "predictions", self._depths[0])
        golds = _as_list(references, "references", self._depths[1])
        if len(replies) != len(golds):
            raise InputError(
                f"Got {len(replies)} predictions and {len(golds)} references. "
                "Give one prediction per reference, with None for a failed generation."
            )
        return [
            (reply, gold, f"predictions[{at}]", f"references[{at}]")
            for at, (reply, gold) in enumerate(zip(replies, golds, strict=True))
        ]

    def _add(self, rows: list[_Row], label_names: Any, **kwargs: Any) -> None:
        names = label_ids.read_names(label_names) or self._names
        ready, unnamed = [], []
        for reply, gold, reply_at, gold_at in rows:
            # Copies, since a loop may reuse its tensors, and a row may hold audio.
            reply, gold = _plain(reply), self._needed(gold)
            has_ids = self._reply_has_ids(reply, reply_at), self._gold_has_ids(gold, gold_at)
            if names or not any(has_ids):
                ready.append((reply, gold, reply_at, gold_at))
                continue
            # The half with no ids can be checked now.
            if not has_ids[0]:
                _reply(reply, reply_at)
            if not has_ids[1]:
                self._reference(gold, gold_at)
            unnamed.append((reply, gold, f"Earlier {reply_at}", f"Earlier {gold_at}"))
        self._write(ready, names, **kwargs)
        self._unnamed += unnamed

    def _write(self, rows: list[_Row], names: label_ids.LabelNames | None, **kwargs: Any) -> None:
        replies, golds = [], []
        for reply, gold, reply_at, gold_at in rows:
            reply, gold = _plain(reply), self._needed(gold)
            if self._label_of and self._reply_has_ids(reply, reply_at):
                said = label_ids.named(reply, reply_at, names, self._label_of)
                reply = ", ".join(said) if isinstance(said, list) else said
            if self._label_of and self._gold_has_ids(gold, gold_at):
                key = self._fields[0]
                labels = label_ids.named(field(gold, key, gold_at), gold_at, names, self._label_of)
                gold = gold | {key: labels} if isinstance(gold, dict) else labels
            replies.append(_reply(reply, reply_at))
            golds.append(json.dumps(self._reference(gold, gold_at)))
        super().add_batch(predictions=replies, references=golds, **kwargs)

    def _needed(self, reference: Any) -> Any:
        if self._fields and isinstance(reference, Mapping):
            return {key: _plain(reference[key]) for key in self._fields if key in reference}
        return reference if isinstance(reference, Mapping) else _plain(reference)

    def _reply_has_ids(self, reply: Any, where: str) -> bool:
        if not self._label_of or not label_ids.has_ids(reply, where):
            return False
        if isinstance(reply, list):
            return self._depths[0] > 0 and all(isinstance(entry, int) for entry in reply)
        return True

    def _gold_has_ids(self, gold: Any, where: str) -> bool:
        if not self._fields:
            return False
        labels = field(gold, self._fields[0], where)
        fits = self._depths[1] > 0 or not isinstance(labels, list)
        return label_ids.has_ids(labels, where) and fits


@functools.cache
def _let_combine_take_none() -> None:
    """Mend ``evaluate.combine``, which crashes on the None of every process but the first."""
    merge = evaluate.CombinedEvaluations._merge_results

    def merged(self: Any, results: list[Any]) -> Any:
        return merge(self, [result or {} for result in results])

    evaluate.CombinedEvaluations._merge_results = merged


def field(value: Any, name: str, where: str) -> Any:
    """Return a reference's field if it is a row, or else the reference itself, as plain lists."""
    if isinstance(value, Mapping):
        if name not in value:
            raise InputError(f"{where} has no {name!r}. Give a row of vocaleval.load_dataset.")
        value = value[name]
    return _plain(value)


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    return [_plain(entry) for entry in value] if isinstance(value, list | tuple) else value


def _as_list(values: Any, name: str, depth: int) -> list[Any]:
    dimensions = getattr(values, "ndim", 1)
    if (
        isinstance(values, str | bytes | Mapping | Set | pd.DataFrame)
        or not isinstance(values, Iterable)
        or dimensions == 0
    ):
        raise InputError(
            f"{name} must be a list with one entry per clip, not {type(values).__name__}. "
            "Wrap a single value in a list, and pass a table as a list of rows."
        )
    if dimensions > 1 + depth:
        raise InputError(
            f"{name} must be a list with one entry per clip, but has the shape "
            f"{tuple(getattr(values, 'shape', ()))}. Take argmax(-1) of logits or one-hot labels, "
            "and decode token ids to text."
        )
    if isinstance(values, pd.Series) and (
        isinstance(values.dtype, pd.StringDtype) or pd.api.types.is_integer_dtype(values)
    ):
        # A pandas column stores None as NaN or NA.
        return list(values.to_numpy(dtype=object, na_value=None))
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _reply(value: object, where: str) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise InputError(
            f"{where} is {value!r:.60}, of type {type(value).__name__}. "
            "Give the model's reply as a string, or None for a failed generation."
        )
    return value.encode("utf-8", "replace").decode()  # Arrow cannot hold half a surrogate pair.
