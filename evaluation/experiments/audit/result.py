"""What ``audit`` returns, and its table and plot."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from vocaleval.evaluation.core.display import (
    INTERVAL,
    Bars,
    Table,
    format_interval,
    format_metric,
    format_p,
)
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.report.command import experiment_command
from vocaleval.evaluation.report.value import Report, Topic, Verdict
from vocaleval.evaluation.result import ExperimentResult, keeping, kept_run
from vocaleval.evaluation.runs.load import find_runs
from vocaleval.metrics.measures import measure_of

if TYPE_CHECKING:
    from pandas import DataFrame

REAL, SILENCE, OTHER, ORDER = "real", "silence", "other_audio", "other_order"
CLIPS, TRANSCRIPT, NO_WORDS = "reversed_clips", "transcript", "no_words"
_TITLES = {
    REAL: "as it is",
    SILENCE: "silence",
    OTHER: "another item's audio",
    ORDER: "the other order",
    CLIPS: "the clips reversed",
    TRANSCRIPT: "the transcript alone",
    NO_WORDS: "the words removed",
}
_LOSS = "How much worse the score is than with the real audio. Below 0, it is better."
_MEANINGS = {
    _TITLES[REAL]: "The real audio and prompt.",
    _TITLES[SILENCE]: "Silence in place of each clip, so that only the prompt is left to go by.",
    _TITLES[OTHER]: "The right question with the wrong clip, scored by the original label.",
    _TITLES[ORDER]: "The same options, listed in reverse. That should change no answer.",
    _TITLES[CLIPS]: "An item's clips, played last to first.",
    _TITLES[TRANSCRIPT]: "What is said, as text, with no audio.",
    _TITLES[NO_WORDS]: "The audio muffled, so that pitch and rhythm remain and words do not.",
    "changed": "The share of answers that differ from those to the real audio.",
    "points lost": _LOSS,
    "worse by": _LOSS,
}


@dataclass(frozen=True, kw_only=True)
class Audit(ExperimentResult):
    """What ``audit`` found. ``audit.json`` holds the same fields.

    Attributes:
        task: The task's name.
        model: The model's name.
        signature: The signature of the run with the real audio.
        seed: The seed that paired each item with another's audio.
        metric: The metric that was tested.
        items: The number of items that were answered under every condition.
        cluster_unit: What its intervals and tests take as independent.
        uses_audio: True if the real audio significantly beats both silence and other audio.
        finding: ``uses_audio``, ``changes_nothing`` or ``changes_not_for_the_better``.
        verdict: The finding as a sentence.
        detectable_effect: About the gain that this sample would find four times in five.
        first_option_share: How often the first option is picked, over both orders.
        position: The effect of the order as a sentence, if the task has another order.
        clip_order: The effect of reversing the clips, if your own task has several in a row.
        conditions: Each condition's ``value`` and ``interval``, and each control's
            ``changed_answers``, ``loss`` and ``p_value``. A positive loss is a worse score,
            whatever the metric's direction. Reversed clips have neither of the last two.
        warnings: What a reader should know.
        asr: Where the transcripts came from, if there are any: a spec, or ``column:NAME``.
        transcripts: Each item's transcripts by its id, one for each clip.
        goes_by: ``voice``, ``words``, ``both``, ``neither`` or ``cannot_tell``. It needs
            transcripts, or a task's ``words_label``.
        tone_or_words: That finding in words, with its limits.
        following: The corrected p-value of each test behind it.
        kappa: Cohen's kappa between the answers to the audio and to the transcript alone. It is
            None if all of them are one answer.
        no_words_error_rate: The recogniser's mean word error rate once the words are removed.
        conflicts: The ``items`` whose words imply another label, and the share of their answers
            that follow the ``voice`` and the ``words``, each with its interval.
    """

    topic = Topic(
        "audit",
        "Listening audit",
        "does the model use the audio?",
        "The same questions are asked again, with the audio changed or taken away. A model that "
        "listens scores worse on silence, and on another item's audio.",
    )
    is_for_visitors = False

    task: str
    model: str | None
    signature: str
    seed: int
    metric: str
    items: int
    cluster_unit: str | None = None  # Format 1 lacks it.
    uses_audio: bool
    finding: str
    verdict: str
    detectable_effect: float
    first_option_share: float | None
    position: str | None
    clip_order: str | None = None
    conditions: dict[str, dict[str, Any]]
    warnings: list[str]
    asr: str | None = None
    transcripts: dict[str, list[str]] | None = None
    goes_by: str | None = None
    tone_or_words: str | None = None
    following: dict[str, float] | None = None
    kappa: float | None = None
    no_words_error_rate: float | None = None
    conflicts: dict[str, Any] | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a stored audit, which keeps its run with the real audio if that is still there."""
        real = path.with_name(REAL)
        runs = find_runs(real) if real.is_dir() else []
        return keeping(super().read(path), runs[0] if runs else None)

    def to_pandas(self) -> "DataFrame":
        """Return a row for each condition."""
        import pandas

        return pandas.DataFrame([{"condition": n, **c} for n, c in self.conditions.items()])

    def as_report(self) -> Report:
        """Lay out the score under each condition."""
        real = kept_run(self)
        noun = real.task.info.noun if real else "items"
        bars = [(_TITLES[name], c["value"], c["interval"]) for name, c in self.conditions.items()]
        return Report(
            f"{self.task}: {self.model}, on {self.items:,} {noun}",
            self.to_dict(),
            Signature.parse(self.signature),
            [self._table()],
            [Bars(f"{self.metric} under each condition", bars, metric=self.metric)],
            Verdict(" ".join(filter(None, (self.verdict, self.tone_or_words))), self.uses_audio),
            [*self._about_words(), *filter(None, (self.position, self.clip_order))],
            self.warnings,
            _MEANINGS,
            command=experiment_command("audit", kept_run(self), seed=self.seed, asr=self.asr),
        )

    def _about_words(self) -> Iterator[str]:
        if TRANSCRIPT in self.conditions:
            kappa = "undefined, as no answer differs" if self.kappa is None else f"{self.kappa:.2f}"
            yield (
                f"Agreement with the answers to the transcript alone: Cohen's κ is {kappa}. "
                "At 1 they are the same, and at 0 they agree only by chance."
            )
        if (rate := self.no_words_error_rate) is not None:
            yield f"With the words removed, {self.asr} has a word error rate of {rate:.0%}."
        if self.conflicts and self.conflicts["items"]:
            voice, words = (
                f"{share['value']:.1%} ({format_interval(share['interval'])})"
                for share in (self.conflicts["voice"], self.conflicts["words"])
            )
            yield (
                f"Conflicts: of {self.conflicts['items']:,} answers where the words imply another "
                f"label, {voice} follow the voice, and {words} the words."
            )
        elif self.conflicts:
            yield "Conflicts: in no item of this sample do the words imply another label."

    def _table(self) -> Table:
        rows, metric, measure = [], self.metric, measure_of(self.metric)
        for name, figures in self.conditions.items():
            row = [_TITLES[name], format_metric(metric, float(figures["value"]))]
            row.append(format_interval(figures["interval"], metric=metric))
            if name != REAL:
                row.append(f"{figures['changed_answers']:.1%}")
            if "loss" in figures:
                row += [measure.number(figures["loss"]), format_p(figures["p_value"])]
            rows.append(row)
        loss = "points lost" if measure.is_share else "worse by"
        return Table(["condition", metric, INTERVAL, "changed", loss, "p"], [rows])
