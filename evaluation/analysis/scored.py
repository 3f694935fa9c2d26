"""A run of one task with its scores, which is what every analysis starts from."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from vocaleval.evaluation.analysis.calibration import with_calibration
from vocaleval.evaluation.analysis.listeners import mean_listener
from vocaleval.evaluation.analysis.summary import summarise
from vocaleval.evaluation.core.scores import Predictions, Scores, Summary, signature_of
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.storage.record import RunRecord
from vocaleval.loaders.dataset import Dataset, Item


@dataclass(frozen=True, eq=False)
class ScoredRun:
    """One model's predictions on one task. The scores are computed once, on first use.

    Attributes:
        task: The task.
        dataset: All of the task's data, of which the predictions may cover a sample.
        predictions: The replies.
        record: How the replies were made. Another tool's file has none.
        folder: The task's folder, if the run is stored.
    """

    task: Task
    dataset: Dataset
    predictions: Predictions
    record: RunRecord | None = None
    folder: Path | None = None

    @cached_property
    def scores(self) -> Scores:
        """The metrics, and each item's score."""
        if self.predictions.listeners:
            return mean_listener(self.task, self.predictions)
        scores = self.task.scorer.score(self.predictions)
        return with_calibration(self.task.prompt.answers.choices, self.predictions, scores)

    @cached_property
    def summary(self) -> Summary:
        """The signed result."""
        prices = self.record.get("prices") if self.record else None
        return summarise(self.task, self.dataset, self.predictions, self.scores, prices)

    @property
    def signature(self) -> Signature:
        """Everything but the model that can change the scores."""
        return signature_of(self.summary)

    @property
    def label(self) -> str:
        """What messages call the run."""
        model = self.predictions.model or "an unnamed model"
        return str(self.folder or f"{model} on {self.task.folder_name}")

    def on_items(self, items: list[Item]) -> "ScoredRun":
        """Return the run as it is scored on other items, usually fewer."""
        if items == self.predictions.items:
            return self
        return replace(self, predictions=replace(self.predictions, items=items, asked=()))
