"""What ``finetune`` returns, and its table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vocaleval.evaluation.core.display import (
    INTERVAL,
    Bars,
    Table,
    format_difference,
    format_interval,
    format_metric,
    format_p,
)
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.report.value import Mark, Report, Topic
from vocaleval.evaluation.result import ExperimentResult

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, kw_only=True)
class Finetuning(ExperimentResult):
    """What ``finetune`` found. ``finetune.json`` holds the same fields.

    Attributes:
        task: The task's name.
        model: The base model's name.
        adapter: The adapter's folder.
        signature: The signature of the adapter's test run.
        recipe: The settings that it was trained with.
        training_speakers: Whose speech it was trained on, if the clips were made from speech.
        metric: The metric that was tested.
        items: The number of test items.
        clusters: The number of independent groups that those fall into.
        cluster_unit: What the groups are, such as speakers.
        scores: For ``all`` and then for each ``category`` of several: the scores of the ``base``
            and the ``adapter``, the ``adapter_interval``, and their ``difference`` with its
            ``interval``, ``p_value`` and ``verdict`` under Holm's correction.
        marks: The accuracies that a report draws beside a probe's.
        warnings: What a reader should know.
    """

    topic = Topic(
        "finetune",
        "Fine-tuning",
        "can the model be taught?",
        "An adapter is a small set of weights (LoRA) that is trained on top of the base model. "
        "Both are then tested on the same clips, which training left out.",
    )
    format_version = 1
    is_for_visitors = False

    task: str
    model: str | None
    adapter: str | None
    signature: str
    recipe: dict[str, Any]
    training_speakers: list[str] | None
    metric: str
    items: int
    clusters: int
    cluster_unit: str | None
    scores: list[dict[str, Any]]
    marks: list[Mark]
    warnings: list[str]

    def to_pandas(self) -> "DataFrame":
        """Return ``scores``, with a row for each."""
        import pandas

        return pandas.DataFrame(self.scores)

    def as_report(self) -> Report:
        """Lay out the adapter against its base."""
        metric = self.metric
        rows = [
            [
                row["category"],
                format_metric(metric, row["base"]),
                format_metric(metric, row["adapter"]),
                format_interval(row["adapter_interval"], metric=metric),
                format_difference(metric, row["difference"]),
                format_difference(metric, *row["interval"] or ()),
                format_p(row["p_value"]),
                row["verdict"],
            ]
            for row in self.scores
        ]
        columns = [metric, "base", "adapter", INTERVAL, "difference", "interval", "p", "verdict"]
        note = (
            f"Paired over {self.clusters:,} {self.cluster_unit} that training left out. The "
            "differences' intervals and p-values are corrected together, by Holm's method."
        )
        bars = [
            (f"{row['category']}: {role}", row[role], row.get(f"{role}_interval"))
            for row in self.scores
            for role in ("base", "adapter")
        ]
        settings = ", ".join(f"{k.replace('_', ' ')} {v}" for k, v in self.recipe.items())
        return Report(
            f"{self.task}: {self.adapter} against {self.model}, on {self.items:,} items",
            self.to_dict(),
            Signature.parse(self.signature),
            [Table(columns, [rows], note)],
            [Bars(f"{metric} before and after", bars, metric=metric, tones=[0, 2] * len(rows))],
            notes=[f"Trained with {settings}."],
            warnings=self.warnings,
            marks=self.marks,
        )
