"""Ranking three takes of one song: by comparing pairs, or by scoring each take alone.

Both tasks are scored by triplet, so every sample is made of whole triplets.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations
from operator import itemgetter
from statistics import fmean, multimode
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.analysis.diagnostics import CONSTANT_SHARE, MIN_ANSWERS
from vocaleval.evaluation.benchmarks.vocalcoach.common import (
    DECODING,
    CoachOptions,
    factory_of,
    prompt_of,
)
from vocaleval.evaluation.benchmarks.vocalcoach.files import Reader
from vocaleval.evaluation.benchmarks.vocalcoach.gold import GoldCheck
from vocaleval.evaluation.benchmarks.vocalcoach.issues import TOP3_AND_SCORE
from vocaleval.evaluation.benchmarks.vocalcoach.prompts import PromptFile
from vocaleval.evaluation.benchmarks.vocalcoach.structured import (
    Answered,
    Figures,
    StructuredScoring,
)
from vocaleval.evaluation.core.requests import Answers, Form, Question
from vocaleval.evaluation.core.sampling import Groups, Sampling
from vocaleval.evaluation.core.scores import ItemScore, Predictions, Scores, choice_score
from vocaleval.evaluation.core.task import Task
from vocaleval.loaders.dataset import Dataset, Item
from vocaleval.loaders.tables import Row
from vocaleval.loaders.vocalcoach.sets import Annotations
from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics, Floats
from vocaleval.metrics.vocalcoach import parsers, plain, ranking
from vocaleval.metrics.vocalcoach.predictions import read_score, read_winner

_SIDES = ("audio_a_id", "audio_b_id")
_PLACES = ("best", "middle", "worst")
_SCORE_COLUMNS = ("quality_score_0_5", "score", "quality_score")
_WINNERS = Answers(("A", "B"), ("A", "B"), continuations=('{"winner": "A"', '{"winner": "B"'))
_PAIR_FORM = Form.of(_WINNERS.choices, text="Which take is sung better?\n\nAudio A:")
_RATING_FORM = Form(
    {str(score): f'{{"{_SCORE_COLUMNS[0]}": {score}}}' for score in range(6)},
    scale=(0, 5),
    text="How good is this singing, from 0 (worst) to 5 (best)?",
)
_POSITION_GAP, _POSITION_ERRORS = 0.1, 2.58  # Large enough to matter, and significant at 1%.
_TIED_SHARE = 0.25


def _pairwise(settings: CoachOptions) -> Task:
    """Which of two takes is better? Each pair is asked once, in one order."""
    name = "vocalcoach-pairwise"
    scoring = _PairScoring(settings.protocol, settings.reordered)
    file = PromptFile("main/direct_pairwise.txt", settings.prompts)  # There is no simple one.
    ids = ("pair_id", "canonical_pair_id", "task_id", "id")
    prompt = prompt_of(partial(_pair_question, file, settings.reordered), file, _WINNERS)
    gold = GoldCheck(scoring.parse, _is_experts_winner)
    reader = _PairReader(settings.format, ("winner",), _read_winner, ids, gold=gold)
    return Task(
        name,
        replace(settings.dataset(name, Annotations.pairs), clips=2),
        replace(prompt, form=lambda _: _PAIR_FORM),
        scoring.scorer(chance=0.5, coverage=itemgetter("parsed_pair_rate")),
        scoring.formats(reader, "direct_pairwise"),
        DECODING,
        sampling=Sampling(groups=Groups("triplet", 3, _triplet_ids)),
        info=settings.info(name, "pairs"),
    )


def _score(settings: CoachOptions) -> Task:
    """Each take's quality score, from which the order follows. The authors call it a diagnostic."""
    name, scoring = "vocalcoach-score", _RatingScoring(settings.protocol)
    settings = replace(settings, reordered=False)  # A rating has no options to reorder.
    triplets = Groups("triplet", 3, _triplet_ids, _in_triplets)
    prompt = settings.prompt("main/top3_score.txt", "simple/score.txt", TOP3_AND_SCORE)
    gold = GoldCheck(scoring.parse)
    reader = _RatingReader(settings.format, _SCORE_COLUMNS, _read_score, gold=gold)
    return Task(
        name,
        settings.dataset(name, Annotations.ranked_recordings),
        replace(prompt, form=lambda _: _RATING_FORM),
        scoring.scorer(
            chance=0.5,
            coverage=lambda metrics: 1 - metrics["missing_score_rate"],
            covered="triplets in which all three ratings could be read",
            mistake="A rating is wrong if it puts two takes of a triplet level, or in another "
            "order than most experts do. Gold is the take's place in each triplet, by each expert.",
        ),
        scoring.formats(reader, "score"),
        DECODING,
        sampling=Sampling(groups=triplets),
        info=settings.info(name, "recordings"),
    )


pairwise, score = factory_of(_pairwise), factory_of(_score)


def _pair_question(file: PromptFile, reordered: bool, item: Item) -> Question:
    audio = item.audio[::-1] if reordered else item.audio
    text = f"{file.text}\n\nAudio A:"
    return Question(item.id, (text, *audio[:1], "Audio B:", *audio[1:]), _WINNERS)


def _triplets(item: Item) -> list[dict[str, Any]]:
    """Return a recording's triplets, or the one that a pair is from."""
    return list(item.columns.get("triplets", [item.columns]))


def _triplet_ids(item: Item) -> list[str]:
    return [triplet["triplet_id"] for triplet in _triplets(item)]


def _in_triplets(item: Item, ids: Collection[str]) -> Item:
    triplets = [triplet for triplet in _triplets(item) if triplet["triplet_id"] in ids]
    return replace(item, columns=item.columns | {"triplets": triplets})


def _orders(items: Sequence[Item]) -> dict[str, ranking.Orders]:
    return {t["triplet_id"]: t["reference_orders"] for item in items for t in _triplets(item)}


def _by_triplet(statistics: Floats, items: Sequence[Item]) -> ClusteredStatistics:
    """Every triplet is whole, so the statistics have a row for each, in the order of the items."""
    takes = [tuple(orders[0]) for orders in _orders(items).values()]
    return ClusteredStatistics(ranking.pair_ratios(statistics), takes, "recordings")


class _RankingScoring(StructuredScoring):
    def expert_agreement(self, items: Sequence[Item]) -> dict[str, Any]:
        agreement = ranking.expert_agreement(_orders(items).values())
        shown = {k: agreement.get(k.partition("_")[2], agreement.get(k)) for k in self.shown}
        return {k: v for k, v in shown.items() if v is not None} if agreement["triplet_n"] else {}


@dataclass(frozen=True)
class _PairScoring(_RankingScoring):
    reordered: bool

    shown = (
        *("direct_pairwise_accuracy", "direct_kendall_tau", "direct_exact_accuracy"),
        *("parsed_pair_rate", "cycle_or_tie_rate", "triplet_n"),
    )
    majority_reply = "A"
    parse = staticmethod(parsers.parse_winner)
    plain_reading = staticmethod(plain.plain_winner)

    def answers(self, predictions: Predictions) -> Answered:
        """Name each winner by the pair's own order, whichever order it was played in."""
        other = {"A": "B", "B": "A", None: None}
        return {
            name: other[side] if self._was_swapped(name, predictions) else side
            for name, side in super().answers(predictions).items()
        }

    def figures(self, items: Sequence[Item], answers: Answered) -> Figures:
        winners = [answers.get(item.id) for item in items]
        statistics = ranking.direct_statistics(winners, [item.columns for item in items])
        return ranking.direct_aggregate(statistics), _by_triplet(statistics, items)

    def item_score(self, item: Item, answer: Any) -> ItemScore:
        """Accept the take that most experts prefer, or either if they are evenly split."""
        first, second = (item.columns[side] for side in _SIDES)
        orders = item.columns["reference_orders"]
        votes = ["A" if order.index(first) < order.index(second) else "B" for order in orders]
        return choice_score(answer, *multimode(votes))

    def score(self, predictions: Predictions) -> Scores:
        """Also compare how often the model and the experts favour the take that came first."""
        scores = super().score(predictions)
        firsts = [
            (item, "B" if self._was_swapped(name, predictions) else "A")
            for name, item in scores.items.items()
            if item.prediction is not None
        ]
        if not firsts:
            return scores
        model = fmean(item.prediction == first for item, first in firsts)
        experts = fmean((first in item.accepted) / len(item.accepted) for item, first in firsts)
        findings = _position_bias(model, experts, len(firsts))
        return replace(scores, findings=findings, diagnostics={"first_position_share": model})

    def _was_swapped(self, name: str, predictions: Predictions) -> bool:
        return (name in predictions.swapped) != self.reordered


def _position_bias(model: float, experts: float, count: int) -> dict[str, str]:
    """Describe a preference for one position, given how often each side picks the first take."""
    least = max(_POSITION_GAP, _POSITION_ERRORS * 0.5 / math.sqrt(count))
    is_extreme = max(model, 1 - model) >= CONSTANT_SHARE and count >= MIN_ANSWERS
    # Leaning towards a half is what guessing does, and is no preference.
    leans = (model - experts) * (model - 0.5) > 0 and abs(model - experts) >= _POSITION_GAP
    if not (leans and (is_extreme or abs(model - 0.5) >= least)):
        return {}
    side = "first"
    if model < 0.5:
        side, model, experts = "second", 1 - model, 1 - experts
    text = (
        f"The model prefers the {side} position: it picks that take in {model:.0%} of pairs, and "
        f"the experts do in {experts:.0%}."
    )
    return {"position_bias": text}


class _RatingScoring(_RankingScoring):
    shown = (
        *("score_pairwise_accuracy", "score_kendall_tau", "score_exact_accuracy"),
        *("score_tie_rate", "missing_score_rate", "triplet_n"),
    )
    majority_reply = TOP3_AND_SCORE.guesses[0]
    plain_reading = staticmethod(plain.plain_score)

    def parse(self, reply: str | None) -> Any:
        return parsers.parse_score(reply, self.protocol)

    def figures(self, items: Sequence[Item], answers: Answered) -> Figures:
        ratings = {item.id: answers.get(item.id) for item in items}
        statistics = ranking.score_statistics(ratings, _orders(items))
        return ranking.score_aggregate(statistics), _by_triplet(statistics, items)

    def item_score(self, item: Item, answer: Any) -> ItemScore:
        """A rating is right or wrong only beside others. The label is each expert's placing."""
        label = "; ".join(
            f"{name}: {', '.join(_PLACES[order.index(item.id)] for order in orders)}"
            for name, orders in _orders([item]).items()
        )
        if answer is None:
            return ItemScore(None, label, False)
        return ItemScore(f"{answer:g}", label, None)

    def score(self, predictions: Predictions) -> Scores:
        """Also count the rows of recordings that are in no triplet, and report ties."""
        scores, findings = super().score(predictions), {}
        unused = len(predictions.rows.keys() - scores.items.keys())
        if (tied := scores.metrics["score_tie_rate"]) >= _TIED_SHARE:
            findings["tied_scores"] = (
                f"The model ties its scores in {tied:.0%} of triplets. A tied pair counts as wrong."
            )
        metrics = scores.metrics | {"unused_score_n": unused}
        faults = _misplaced(self.answers(predictions), _orders(predictions.items))
        items = {n: s._replace(faults=faults.get(n)) for n, s in scores.items.items()}
        return replace(scores, metrics=metrics, items=items, findings=findings)


def _misplaced(ratings: Answered, triplets: Mapping[str, ranking.Orders]) -> dict[str, list[str]]:
    """Describe, for both takes, each pair that is not rated in the order of most experts.

    A take is left out if none of its pairs has both ratings, since it is neither right nor wrong.
    """
    faults: dict[str, list[str]] = {}
    pairs = {
        (better, worse): None
        for orders in triplets.values()
        for better, worse in permutations(orders[0], 2)
        if fmean(order.index(better) < order.index(worse) for order in orders) > 0.5
    }
    for better, worse in pairs:
        high, low = ratings.get(better), ratings.get(worse)
        if high is None or low is None:
            continue
        of_better, of_worse = faults.setdefault(better, []), faults.setdefault(worse, [])
        if high <= low:
            of_better.append(f"Should be above {worse}, rated {low:g}.")
            of_worse.append(f"Should be below {better}, rated {high:g}.")
    return faults


class _PairReader(Reader):
    def _id(self, row: Row, known: Collection[str]) -> str:
        # A file may have its own task_id beside the pair's. The first one present decides.
        return super()._id(replace(row, values={"pair_id": row.text(*self.id_columns)}), known)

    def _with_own_rules(self, predictions: Predictions, rows: Mapping[str, Row]) -> Predictions:
        """A winner refers to the order in which its row says that the pair was presented."""
        swapped = set()
        for item in predictions.items:
            row, order = rows.get(item.id), [item.columns[side] for side in _SIDES]
            if row is None or not any(presented := [row.text(side) for side in _SIDES]):
                continue
            if presented == order[::-1]:
                swapped.add(item.id)
            elif presented != order:
                raise InputError(
                    f"{row.where}: {item.id!r} is the pair {order}, not {presented}. Give both "
                    "audio_a_id and audio_b_id, or neither."
                )
        return replace(predictions, swapped=swapped)


class _RatingReader(Reader):
    def _known_ids(self, dataset: Dataset) -> Collection[str]:
        """Accept any recording, since a file of Top-3 replies also holds their ratings."""
        return dict.fromkeys(dataset.inventory)


def _read_winner(row: Row) -> Any:
    return read_winner(row.values)


def _is_experts_winner(item: Item, row: Row, answer: Any) -> bool:
    first, second = (item.columns[side] for side in _SIDES)
    if row.text(_SIDES[0]) == second:
        first, second = second, first
    orders = item.columns.get("reference_orders", ())
    return any((order.index(first) < order.index(second)) == (answer == "A") for order in orders)


def _read_score(row: Row) -> Any:
    if row.is_json:
        return read_score(row.values)
    columns = row.values.keys() & _SCORE_COLUMNS
    return read_score(row.values | {c: row.text(c).replace(",", ".") for c in columns})
