"""VocalGrad: does an attribute of speech rise or fall?"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from vocaleval.evaluation.messages import Answers, Decoding, Question, Retry
from vocaleval.evaluation.tasks import published, vocalgrad_files
from vocaleval.evaluation.tasks.base import Scores, Submission, Task
from vocaleval.evaluation.tasks.layout import INTERVAL, ScoreTable, format_interval
from vocaleval.loaders import vocalgrad as loader
from vocaleval.loaders.release import Item, Release
from vocaleval.loaders.sources import Data
from vocaleval.loaders.tables import Row
from vocaleval.metrics import vocalgrad as metric
from vocaleval.metrics.uncertainty.sample import Sample, ratios

if TYPE_CHECKING:
    from vocaleval.evaluation.results import Result

_PARSERS = {"main": metric.MAIN, "synonyms": metric.SYNONYMS}


class VocalGrad(Task):
    """The main protocol: the prompt, then one clip, with no system prompt."""

    name = "vocalgrad"
    credit = loader.CREDIT
    official = loader.OFFICIAL
    shown = ("accuracy",)
    chance = 0.5
    has_categories = True
    accepts = ("answer", "interval")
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
        prompt = loader.prompt(item.columns["category"], reordered=self.reordered)
        return Question(item.id, (prompt, *item.audio), self.answers)

    def prompt_name(self) -> str:
        """It is published in full."""
        return "other" if self.reordered else "official"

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
        details: dict[str, Any] = {
            "category_mean_accuracy": fmean(
                s["accuracy"] for s in categories.values() or [overall]
            ),
            "exact_match_accuracy": fmean(
                not row.failed and (row.response or "").strip().lower() == label
                for row, label in zip(found, labels, strict=True)
            ),
        }
        correct = metric.correct(statistics)
        details |= _twins_both_right(items, correct.tolist())
        details["majority_baseline"] = {"accuracy": max(map(labels.count, {*labels})) / len(items)}
        speakers = [item.columns.get(self.cluster_by) for item in items]
        clusters = [(name or item.id,) for name, item in zip(speakers, items, strict=True)]
        sample = Sample(ratios(correct, 1), clusters, "speakers" if any(speakers) else "clips")
        answers = dict(zip((item.id for item in items), metric.answers(statistics), strict=True))
        return Scores(overall, breakdowns, details, samples={"accuracy": sample}, answers=answers)

    def export(self, submission: Submission) -> dict[str, list[dict[str, Any]]]:
        """Write the authors' raw outputs, a file to a category."""
        return vocalgrad_files.raw_outputs(submission)

    def table(self, result: "Result") -> ScoreTable:
        """Show each category beside chance and the human figure."""
        categories, human = result.breakdowns.get("by_category", {}), published.VOCALGRAD_HUMAN
        by_category = result.details.get("intervals_by_category", {})

        def line(name: str, scores: Mapping[str, Any], ends: Any, over: list[str]) -> list[str]:
            known = over and human.keys() >= set(over)
            return [
                name,
                f"{scores['n_rows']:,}",
                f"{scores['accuracy']:.1%}",
                *[format_interval(ends)] * bool(result.intervals),
                "50.0%",
                f"{fmean(human[category] for category in over):.1%}" if known else "-",
                f"{scores['n_unparsed'] / scores['n_rows']:.1%}",
            ]

        note = "Human: published by Ryu and Yanaka, on 50 official clips per category."
        if (both := result.details.get("twins_both_right")) is not None:
            note += f"\nUp/down twins both right: {both:.1%} of {result.details['n_twins']:,}."
        interval = [INTERVAL] * bool(result.intervals)
        return ScoreTable(
            ["category", "clips", "accuracy", *interval, "chance", "human", "unparsed"],
            [
                [line(name, s, by_category.get(name), [name]) for name, s in categories.items()],
                [line("all", result.metrics, result.intervals.get("accuracy"), [*categories])],
            ],
            note,
        )


def _twins_both_right(items: Sequence[Item], correct: Sequence[int]) -> dict[str, Any]:
    """Score the pairs of clips that differ only in direction. A constant answer gets none."""
    twins: dict[str, list[int]] = {}
    for item, is_right in zip(items, correct, strict=True):
        if item.id.endswith(("__up", "__down")):
            twins.setdefault(item.id.rpartition("__")[0], []).append(is_right)
    both = [all(pair) for pair in twins.values() if len(pair) == 2]
    return {"twins_both_right": fmean(both) if both else None, "n_twins": len(both)}
