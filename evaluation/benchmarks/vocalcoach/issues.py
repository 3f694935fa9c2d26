"""Naming a singer's issues: the three worst of a recording, or the one in a segment."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from operator import itemgetter
from typing import Any

from vocaleval.evaluation.benchmarks.vocalcoach.common import DECODING, CoachOptions, factory_of
from vocaleval.evaluation.benchmarks.vocalcoach.files import Reader
from vocaleval.evaluation.benchmarks.vocalcoach.gold import GoldCheck
from vocaleval.evaluation.benchmarks.vocalcoach.structured import (
    Answered,
    Figures,
    StructuredScoring,
)
from vocaleval.evaluation.core.display import Bars, Plot
from vocaleval.evaluation.core.requests import Answers, Form
from vocaleval.evaluation.core.sampling import Sampling
from vocaleval.evaluation.core.scores import ItemScore, Summary, choice_score
from vocaleval.evaluation.core.task import Scorer, Task
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.speakers import clusters_of
from vocaleval.loaders.tables import Row
from vocaleval.loaders.vocalcoach.cells import label_list
from vocaleval.loaders.vocalcoach.sets import Annotations
from vocaleval.metrics.vocalcoach import issues, parsers, plain
from vocaleval.metrics.vocalcoach.labels import LABELS
from vocaleval.metrics.vocalcoach.predictions import read_segment, read_top3

# The experts' commonest labels come first, which makes the first guess the majority answer.
_COMMONEST_FIRST = tuple(dict.fromkeys(("VOCALIZATION", "BREATH", "PITCH", *LABELS)))

#: Top-3 and the score share a request under the main protocol, so a guess answers both.
TOP3_AND_SCORE = Answers(
    guesses=tuple(
        json.dumps({"top3_issues": labels, "quality_score_0_5": score})
        for labels in permutations(_COMMONEST_FIRST, 3)
        for score in (3, 0, 1, 2, 4, 5)
    )
)
_SEGMENT_FORM = Form.of(LABELS, text="What is the main issue in this stretch of singing?")


def _top3(settings: CoachOptions) -> Task:
    """A recording's three worst issues, against each of its experts' lists."""
    name, scoring = "vocalcoach-top3", _Top3Scoring(settings.protocol)
    gold = GoldCheck(scoring.parse, _is_experts_list)
    return Task(
        name,
        settings.dataset(name, Annotations.top3),
        settings.prompt("main/top3_score.txt", "simple/top3.txt", TOP3_AND_SCORE),
        scoring.scorer(
            plots=_class_plots,
            coverage=itemgetter("valid_top3_rate"),
            mistake="Gold has each expert's list, and a reply is wrong unless it shares two issues "
            "with one of them.",
        ),
        scoring.formats(Reader(settings.format, ("top3_issues",), _read_top3, gold=gold), "top3"),
        DECODING,
        sampling=Sampling(stratify_by=("subset",)),
        info=settings.info(name, "recordings"),
    )


def _segment(settings: CoachOptions) -> Task:
    """The issue in a stretch of singing that experts agreed on."""
    name, scoring = "vocalcoach-segment", _SegmentScoring(settings.protocol)
    form = '{"category": "%s"' if settings.protocol == "main" else "%s"
    as_prompted = (form % label.replace("VOCALIZATION", "PHONATION") for label in LABELS)
    answers = Answers(LABELS, _COMMONEST_FIRST, continuations=tuple(as_prompted))
    prompt = settings.prompt("main/segment.txt", "simple/segment.txt", answers)
    columns = ("category", "segment_category")
    gold = GoldCheck(scoring.parse, _is_accepted_label)
    reader = Reader(settings.format, columns, _read_segment, ("sample_id", "id"), gold=gold)
    return Task(
        name,
        replace(settings.dataset(name, Annotations.segments), caveats=_cropped_segments),
        replace(prompt, form=lambda _: _SEGMENT_FORM),
        scoring.scorer(plots=_class_plots, coverage=itemgetter("valid_prediction_rate")),
        scoring.formats(reader, "segment"),
        DECODING,
        info=settings.info(name, "segments"),
    )


top3, segment = factory_of(_top3), factory_of(_segment)


class _Top3Scoring(StructuredScoring):
    shown = ("macro_f1", "f1_at_3", "top1", "ndcg_at_3", "parent_f1", "valid_top3_rate", "n")
    majority_reply = TOP3_AND_SCORE.guesses[0]
    parse = staticmethod(parsers.parse_top3)
    plain_reading = staticmethod(plain.plain_top3)

    def figures(self, items: Sequence[Item], answers: Answered) -> Figures:
        predicted = [answers.get(item.id, []) for item in items]
        statistics = issues.top3_statistics(predicted, [i.columns["references"] for i in items])
        ratios = issues.top3_ratios(statistics)
        return issues.top3_aggregate(statistics), clusters_of(items).statistics(ratios)

    def item_score(self, item: Item, answer: Any) -> ItemScore:
        """Count a list as correct if it shares two issues with some expert's. No metric does."""
        experts, named = item.columns["references"], answer or ()
        is_close = any(len(set(named).intersection(expert)) >= 2 for expert in experts)
        label = "; ".join(", ".join(expert) for expert in experts)
        topics = sorted({issue for expert in experts for issue in expert})
        return ItemScore(", ".join(named) or None, label, is_close, topics=topics)

    def expert_agreement(self, items: Sequence[Item]) -> dict[str, Any]:
        agreement = issues.top3_agreement([item.columns["references"] for item in items])
        return agreement if agreement["n"] else {}


class _SegmentScoring(StructuredScoring):
    shown = ("macro_f1", "match", "valid_prediction_rate", "n")
    majority_reply = _COMMONEST_FIRST[0]
    parse = staticmethod(parsers.parse_segment)
    plain_reading = staticmethod(plain.plain_segment)

    def figures(self, items: Sequence[Item], answers: Answered) -> Figures:
        predicted = [answers.get(item.id) for item in items]
        statistics = issues.segment_statistics(predicted, [i.columns["labels"] for i in items])
        ratios = issues.segment_ratios(statistics)
        return issues.segment_aggregate(statistics), clusters_of(items).statistics(ratios)

    def item_score(self, item: Item, answer: Any) -> ItemScore:
        return choice_score(answer, *item.columns["labels"])


def _read_top3(row: Row) -> Any:
    columns = row.values.keys() & {"top3_issues", "prediction"}
    return read_top3({column: label_list(row, column) for column in columns})


def _read_segment(row: Row) -> Any:
    return read_segment(row.values)


def _is_experts_list(item: Item, _: Row, answer: Any) -> bool:
    """Accept one expert's three issues in any order, or three that are pooled from several."""
    named = {label for expert in item.columns.get("references", ()) for label in expert}
    return len(answer) == 3 and named.issuperset(answer)


def _is_accepted_label(item: Item, _: Row, answer: Any) -> bool:
    return answer in item.columns.get("labels", ())


def _cropped_segments(items: Sequence[Item]) -> list[str]:
    cropped = sum(clip.span is not None for item in items for clip in item.audio)
    note = (
        f"{cropped} segments have no packaged clip, and were cropped from their recordings at "
        "the annotated times. Whether the authors' clips have any margin is unpublished."
    )
    return [note] if cropped else []


def _class_plots(_: Scorer, summary: Summary) -> list[Plot]:
    classes = summary.metrics.get("class_metrics")
    return (
        [Bars("F1 by class", [(c["category"], c["f1"], None) for c in classes])] if classes else []
    )
