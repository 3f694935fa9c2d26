"""What ``robustness`` returns, and its table and curves."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from vocaleval.evaluation.core.display import (
    Axis,
    Curves,
    Point,
    Series,
    Table,
    format_difference,
    format_metric,
    format_p,
)
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.report.command import experiment_command
from vocaleval.evaluation.report.value import Report, Topic, Twins, Verdict
from vocaleval.evaluation.result import ExperimentResult, keeping, kept_run
from vocaleval.evaluation.runs.load import find_runs
from vocaleval.metrics.measures import measure_of

if TYPE_CHECKING:
    from pandas import DataFrame

CLEAN, RUNS = "clean", "conditions"
_COLUMNS = ["condition", "score", "difference", "interval", "p_value", "unchanged", "verdict"]
# By the condition's name, with a place for its amount.
_EFFECTS = {
    "telephone": "A telephone line, which keeps 300 to 3,400 Hz.",
    "opus": "The Opus codec at {} kbps.",
    "mp3": "MP3 at {} kbps.",
    "noise": "White noise, at a signal-to-noise ratio (SNR) of {} dB. Lower is noisier.",
    "reverb": "A room whose echo lasts {} s.",
    "loss": "{}% of packets dropped, in bursts.",
    "gain": "The level changed by {} dB.",
    "lowpass": "Nothing above {} Hz.",
    "flat-loudness": "The loudness evened out.",
    "no-words": "Muffled, so that pitch and rhythm remain and words do not.",
    "silence": "No sound at all.",
}
_UNCHANGED = {"unchanged": "The share of answers that are the same as with clean audio."}


@dataclass(frozen=True, kw_only=True)
class Robustness(ExperimentResult):
    """What ``robustness`` found. ``robustness.json`` holds the same fields.

    Attributes:
        task: The task's name.
        model: The model's name.
        signature: The signature of the clean run.
        metric: The metric that was tested.
        items: The number of items that were answered under every condition.
        clusters: The number of independent groups that those fall into.
        cluster_unit: What the groups are, such as speakers.
        clean: The score with clean audio.
        margin: The loss that the data must rule out for the score to hold. It is 0, and nothing
            holds, if the clean score does not clearly beat guessing and a constant answer.
        finding: ``worse``, ``holds``, ``cannot_tell`` or ``no_score_to_lose``.
        verdict: The finding in words.
        conditions: For each ``condition``, its ``score``, the ``difference`` from the clean score
            with its ``interval`` and ``p_value`` under Holm's correction, the share of answers
            ``unchanged``, a ``verdict``, its last step's ``amount`` and ``unit``, and its run's
            ``signature``.
        example: The id of the item that a report plays.
        answers: The answer to that item under each condition.
        warnings: What a reader should know.
    """

    topic = Topic(
        "robustness",
        "Robustness",
        "does the score hold when the audio changes?",
        "The same clips are played clean, and then under each condition. A score holds only if the "
        "data rules out a loss that matters.",
    )
    format_version = 1
    is_for_visitors = False

    task: str
    model: str | None
    signature: str
    metric: str
    items: int
    clusters: int
    cluster_unit: str | None
    clean: float
    margin: float
    finding: str
    verdict: str
    conditions: list[dict[str, Any]]
    example: str
    answers: dict[str, str | None]
    warnings: list[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a stored result, which keeps its clean run if that is still there."""
        runs = find_runs(folder) if (folder := path.with_name(RUNS)).is_dir() else []
        clean = (run for run in runs if "condition" not in run.stored_record["task_options"])
        return keeping(super().read(path), next(clean, None))

    def to_pandas(self) -> "DataFrame":
        """Return a row for each condition. The score that they differ from is ``clean``."""
        import pandas

        return pandas.DataFrame(self.conditions, columns=_COLUMNS)

    def as_report(self) -> Report:
        """Lay out each condition against the clean score."""
        run, names = kept_run(self), [row["condition"] for row in self.conditions]
        noun = run.task.info.noun if run else "items"
        versions = [(None if name == CLEAN else name, a) for name, a in self.answers.items()]
        return Report(
            f"{self.task}: {self.model}, on {self.items:,} {noun}",
            self.to_dict(),
            Signature.parse(self.signature),
            [self._table()],
            list(self._curves()),
            Verdict(self.verdict, self.finding == "holds"),
            warnings=self.warnings,
            meanings=_UNCHANGED | {name: text for name in names if (text := _meaning(name))},
            command=experiment_command("robustness", run, condition=names),
            twins=Twins(run, self.example, versions) if run else None,
        )

    def _table(self) -> Table:
        metric, measure = self.metric, measure_of(self.metric)
        rows = [
            [
                row["condition"],
                format_metric(metric, float(row["score"])),
                format_difference(metric, row["difference"]),
                format_difference(metric, *row["interval"] or ()),
                format_p(row["p_value"]),
                f"{row['unchanged']:.1%}",
                row["verdict"],
            ]
            for row in self.conditions
        ]
        note = (
            f"Paired over {self.clusters:,} {self.cluster_unit}. The 95% intervals and the "
            "p-values are corrected together, by Holm's method."
        )
        return Table(
            ["condition", metric, "difference", "interval", "p", "unchanged", "verdict"],
            [[[CLEAN, format_metric(metric, float(self.clean))]], rows],
            f"A lower {metric} is better. {note}" if measure.lower_is_better else note,
        )

    def _curves(self) -> Iterator[Curves]:
        """Join the conditions that differ only in the amount of their last step."""
        measure = measure_of(self.metric)
        found: dict[tuple[str, str], list[Point]] = {}
        for row in self.conditions:
            if row["amount"] is not None:
                ends = [self.clean + end for end in row["interval"] or ()]
                ends = [min(max(end, measure.low), measure.high) for end in ends]
                key = row["condition"].rpartition(":")[0], row["unit"]
                found.setdefault(key, []).append(Point(row["amount"], row["score"], ends))
        for (name, unit), points in found.items():
            if len(points) > 1:
                points.sort(key=lambda point: point.x)
                low, high = points[0].x, points[-1].x
                ticks, room = [(point.x, f"{point.x:g}") for point in points], (high - low) / 20
                yield Curves(
                    name,
                    Axis(unit, low - room, high + room, ticks),
                    [Series(name, points)],
                    [(CLEAN, self.clean)],
                    "Any band is the interval of the difference, drawn from the clean score.",
                    metric=self.metric,
                )


def _meaning(condition: str) -> str:
    steps = (step.partition(":") for step in condition.split("+"))
    return " ".join(_EFFECTS[name].format(amount) for name, _, amount in steps if name in _EFFECTS)
