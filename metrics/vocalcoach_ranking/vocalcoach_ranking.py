"""VocalCoachBench's two ranking tasks as an ``evaluate`` module."""

from collections.abc import Mapping
from typing import Any

from vocaleval._errors import InputError, unknown_name
from vocaleval.metrics import evaluate_base, vocalcoach
from vocaleval.metrics.vocalcoach import parsers, ranking

_CONFIGS = ("default", "pairwise", "score")


class VocalcoachRanking(evaluate_base.ReplyMetric):
    """Agreement with experts on the order of three takes of one song."""

    _description = (
        "Does a model rank takes of one song as experts do? By default it compares pairs. In "
        "the config 'score' it rates each take, and the ratings give the order."
    )
    _usage = """
    Args:
        predictions: The model's raw replies, with None for a failed generation.
        references: The rows of vocaleval.load_dataset("vocalcoach-pairwise"), or of
            "vocalcoach-score" in the config 'score'. They must make up whole triplets.
        protocol: For compute() in the config 'score': "simple" also reads a bare number.
    Returns:
        The official scorer's keys, headed by direct_pairwise_accuracy or
        score_pairwise_accuracy.
    """
    _citation = vocalcoach.CITATION
    _options = {"protocol": vocalcoach.PROTOCOLS}  # noqa: RUF012

    def _info(self) -> Any:
        if self.config_name not in _CONFIGS:
            raise unknown_name("config", self.config_name, _CONFIGS)
        if self.config_name != "score":  # A rating is a number, and no label.
            self._label_of = _side
        return super()._info()

    def _reference(self, value: Any, where: str) -> Any:
        if not isinstance(value, Mapping):
            raise InputError(
                f"{where} is {value!r:.40}. Ranking is scored by triplet, so give the rows of "
                "vocaleval.load_dataset."
            )
        if self.config_name == "score":
            triplets = [_triplet(t, where) for t in evaluate_base.field(value, "triplets", where)]
            return {"id": str(evaluate_base.field(value, "audio_id", where)), "triplets": triplets}
        sides = {n: str(evaluate_base.field(value, n, where)) for n in ("audio_a_id", "audio_b_id")}
        pair = _triplet(value, where) | sides
        if len(set(sides.values()).intersection(pair["reference_orders"][0])) != 2:
            raise InputError(f"{where}: its sides must be two recordings of its reference_orders.")
        return {"id": repr((pair["triplet_id"], *sorted(sides.values()))), **pair}

    def _score(self, replies: list[str | None], references: list[Any], **options: str) -> Any:
        if len({row["id"] for row in references}) < len(references):
            raise InputError("A reference is given twice. Give each pair or recording once.")
        if self.config_name != "score":
            statistics = ranking.direct_statistics(
                list(map(parsers.parse_winner, replies)), references
            )
            _require_whole(len(statistics), len({row["triplet_id"] for row in references}))
            return ranking.direct_aggregate(statistics)
        scores = {
            row["id"]: parsers.parse_score(reply, **options)
            for row, reply in zip(references, replies, strict=True)
        }
        orders = {t["triplet_id"]: t["reference_orders"] for r in references for t in r["triplets"]}
        statistics = ranking.score_statistics(scores, orders)
        _require_whole(len(statistics), len(orders))
        return ranking.score_aggregate(statistics, sum(not row["triplets"] for row in references))


def _side(name: str, where: str) -> str:
    if (side := parsers.side(name)) is None:
        raise InputError(f"{where}: unknown side {name!r}. Use 'A' or 'B'.")
    return side


def _triplet(row: Any, where: str) -> dict[str, Any]:
    orders = ranking.gold_orders(evaluate_base.field(row, "reference_orders", where), where)
    name = str(evaluate_base.field(row, "triplet_id", where))
    return {"triplet_id": name, "reference_orders": orders}


def _require_whole(whole: int, named: int) -> None:
    if whole < named or not whole:
        raise InputError(
            f"Only {whole} of {named} triplets have all three of their rows. Give every row, "
            "with None for a failed generation; load_dataset(limit=...) takes whole triplets."
        )
