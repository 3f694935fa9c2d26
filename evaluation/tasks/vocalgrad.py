"""VocalGrad: does an attribute of speech rise or fall?"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from vocaleval.evaluation.messages import Answers, Decoding, Question, Retry
from vocaleval.evaluation.tasks import vocalgrad_files
from vocaleval.evaluation.tasks.base import Scores, ScoreTable, Submission, Task
from vocaleval.loaders import vocalgrad as loader
from vocaleval.loaders.release import Item, Release
from vocaleval.loaders.sources import Data
from vocaleval.loaders.tables import Row
from vocaleval.metrics import vocalgrad as metric

# Percent correct, from the paper as a third party summarised it.
_HUMAN = {
    "volume": 100.0,
    "speaking_speed": 95.3,
    "voice_pitch": 84.7,
    "background_noise": 100.0,
    "audio_distortion": 86.0,
    "audio_roughness": 99.3,
    "voice_clarity": 90.7,
    "voice_vibration": 99.3,
    "echo": 94.7,
}
_PARSERS = {"main": metric.MAIN, "synonyms": metric.SYNONYMS}
_ONE_ANSWER_SHARE = 0.9


class VocalGrad(Task):
    """The main protocol: the prompt, then one clip, with no system prompt."""

    name = "vocalgrad"
    credit = loader.CREDIT
    data_version = str(loader.OFFICIAL.revision)[:7]
    shown = ("accuracy",)
    accepts = ("answer",)
    answers = Answers(metric.LABELS, metric.LABELS)
    balance_by = ("category", "label", "tier", "curve")
    cluster_by = "speaker_id"
    decoding = Decoding(max_new_tokens=128)
    decoding_name = "official"
    retry = Retry(needed=lambda reply: not metric.MAIN.directions(reply), max_new_tokens=256)
    parser_version = metric.PARSER_VERSION
    file_columns = vocalgrad_files.COLUMNS

    def open(self, data: Data) -> Release:
        """Read ``metadata.csv``."""
        return loader.open_release(data)

    def references(self, data: Data) -> Release:
        """Use the built-in ids and labels for the official release, so that no request is made."""
        pinned = (None, loader.OFFICIAL.location, str(loader.OFFICIAL))
        if data in pinned and not (data and Path(data).is_dir()):
            return loader.official_index()
        return self.open(data)

    def question(self, item: Item) -> Question:
        """Ask the official question."""
        prompt = loader.prompt(item.columns["category"])
        return Question(item.id, (prompt, *item.audio), self.answers)

    def prompt_name(self) -> str:
        """It is published in full."""
        return "official"

    def match(self, rows: Sequence[Row], release: Release, categories: Sequence[str]) -> Submission:
        """Read our rows, the authors' raw outputs or CSV."""
        return vocalgrad_files.match(rows, release, categories)

    def score(self, submission: Submission) -> Scores:
        """Count every item: one that failed, or has no row, is wrong."""
        items, parser = submission.items, submission.parser
        found = [submission.row(item) for item in items]
        labels = [item.columns["label"] for item in items]
        statistics = metric.item_statistics(
            [row.response for row in found], labels, [row.failed for row in found], _PARSERS[parser]
        )
        overall = metric.aggregate(statistics)
        breakdowns = metric.breakdowns(statistics, [item.columns for item in items])
        categories = breakdowns.get("by_category", {})
        details = {
            "category_mean_accuracy": fmean(
                s["accuracy"] for s in categories.values() or [overall]
            ),
            "exact_match_accuracy": fmean(
                not row.failed and (row.response or "").strip().lower() == label
                for row, label in zip(found, labels, strict=True)
            ),
        }
        return Scores(overall, breakdowns, details, _one_answer_warnings(overall, categories))

    def export(self, submission: Submission) -> dict[str, list[dict[str, Any]]]:
        """Write the authors' raw outputs, a file to a category."""
        return vocalgrad_files.raw_outputs(submission)

    def table(
        self, metrics: Mapping[str, Any], breakdowns: Mapping[str, Any], details: Mapping[str, Any]
    ) -> ScoreTable:
        """Show each category beside chance and the human figure."""

        def line(name: str, scores: Mapping[str, Any], human: float | None) -> list[str]:
            return [
                name,
                f"{scores['n_rows']:,}",
                f"{scores['accuracy']:.1%}",
                "50.0%",
                "-" if human is None else f"{human:.1f}%",
                f"{scores['n_unparsed'] / scores['n_rows']:.1%}",
            ]

        categories = breakdowns.get("by_category", {})
        known = categories and categories.keys() <= _HUMAN.keys()
        return ScoreTable(
            ["category", "clips", "accuracy", "chance", "human", "unparsed"],
            [
                [line(name, scores, _HUMAN.get(name)) for name, scores in categories.items()],
                [
                    line(
                        "all",
                        metrics,
                        fmean(map(_HUMAN.__getitem__, categories)) if known else None,
                    )
                ],
            ],
            "Human: published by Ryu and Yanaka, on 50 official clips per category.",
        )


def _one_answer_warnings(overall: dict[str, Any], categories: dict[str, Any]) -> list[str]:
    """Notice a model that hardly varies its answer, overall or within categories."""

    def favourite(scores: dict[str, Any], least: int) -> str | None:
        share = scores["increase_ratio_parsed"]
        # High accuracy means that the clips really were nearly all of one kind.
        if scores["n_parsed"] < least or scores["accuracy_parsed"] >= _ONE_ANSWER_SHARE:
            return None
        share, label = max((share, metric.INCREASE), (1 - share, metric.DECREASE))
        return f"'{label}' in {share:.0%}" if share >= _ONE_ANSWER_SHARE else None

    start, end = "The model nearly always gives one answer", "A constant answer scores at chance."
    if found := favourite(overall, least=8):
        return [f"{start}: {found} of its parsed replies. {end}"]
    stuck = [f"{name} ({found})" for name, s in categories.items() if (found := favourite(s, 16))]
    return [f"{start} for {', '.join(stuck)}. {end}"] if stuck else []
