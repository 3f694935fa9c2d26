"""VocalCoachBench's open-ended coaching as an ``evaluate`` module."""

import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.metrics import evaluate_base, vocalcoach
from vocaleval.metrics.vocalcoach import claims, coaching, diversity, labels, stored


class VocalcoachClaims(evaluate_base.ReplyMetric):
    """A judge's verdicts on free-form feedback, against the experts' issues."""

    _description = "Does a model's feedback find what the experts found, and is its advice sound?"
    _usage = """
    Args:
        predictions: The model's raw replies, with None for a failed generation.
        references: For each recording, a list of the experts' issues as texts, or a row of
            vocaleval.load_dataset("vocalcoach-claims").
        judge: A model spec, or a function from a request to the judge's reply. It goes with
            judge_url, judge_max_tokens, judge_reasoning_effort, judge_concurrency, judge_prompts
            and mismatched.
        verdicts: A folder of stored verdicts. With a judge, new ones are added to it.
        protocol: "main", or "simple" for prose.
    Returns:
        The official scorer's keys, headed by dx_strict, dx_hit, rx_valid and e2e.
    """
    _citation = vocalcoach.CITATION
    _options = {  # noqa: RUF012
        "protocol": vocalcoach.PROTOCOLS,
        **dict.fromkeys(("judge", "judge_url", "judge_max_tokens", "judge_reasoning_effort")),
        **dict.fromkeys(("judge_concurrency", "judge_prompts", "mismatched", "verdicts")),
        "accept_changes": None,
    }

    def _reference(self, value: Any, where: str) -> Any:
        given = evaluate_base.field(value, "expert_claims", where)
        if not isinstance(given, list):
            raise InputError(f"{where} is not a list of the experts' issues. Give one, or a row.")
        experts = [_expert_claim(claim, f"g{n}", where) for n, claim in enumerate(given, 1)]
        if len({claim["id"] for claim in experts}) < len(experts):
            raise InputError(f"{where} has two issues with one id. Rename one.")
        row = value if isinstance(value, Mapping) else {}
        return [str(row.get("id") or ""), str(row.get("subset") or "unknown"), experts]

    def _score(self, replies: list[str | None], references: list[Any], **options: Any) -> Any:
        protocol = options.pop("protocol", "main")
        reviews = [
            claims.Review(
                name or str(at), subset, experts, reply, claims.claims_of(reply, protocol)
            )
            for at, (reply, (name, subset, experts)) in enumerate(
                zip(replies, references, strict=True)
            )
        ]
        if len({review.id for review in reviews}) < len(reviews):
            raise InputError("A recording is among the references twice. Give each once.")
        verdicts = options.pop("verdicts", None)
        if not isinstance(verdicts, str | os.PathLike | None):
            raise InputError("verdicts= is the path of a judged run, or of a folder for verdicts.")
        if all(value is None or value is False for value in options.values()):
            judged = _stored_reviews(reviews, verdicts)
        else:
            judged = _judge_step().judged_reviews(reviews, verdicts, **options)
        varied = diversity.diversity([review.said for review in judged])
        return coaching.scores(judged) | coaching.breakdowns(judged) | {"diversity": varied}


def _stored_reviews(reviews: list[claims.Review], verdicts: Any) -> list[claims.Review]:
    if verdicts is None:
        raise InputError("Give judge=, a spec or a function, or verdicts=, a judged run's folder.")
    folder = Path(verdicts).expanduser()
    if not (found := stored.latest_verdicts(reviews, folder)):
        raise InputError(f"{folder} has no verdicts on these replies and references. Add judge=.")
    return [found[0][review.id] for review in reviews]


def _judge_step() -> Any:
    # The judge asks a model, so it is a layer above the metrics, and is found by name.
    try:
        return importlib.import_module("vocaleval.evaluation.benchmarks.vocalcoach.judge.step")
    except ModuleNotFoundError as error:
        if not str(error.name).startswith("vocaleval"):
            raise
        raise InputError(
            "Asking a judge needs the vocaleval package. Install it, or give only verdicts=, "
            "the folder of a run that has been judged."
        ) from None


def _expert_claim(given: Any, name: str, where: str) -> claims.Claim:
    claim = {"text": given} if isinstance(given, str) else given
    if not isinstance(claim, dict) or not isinstance(claim.get("text"), str):
        raise InputError(f"{where} holds {given!r:.60}. Give an issue's text, or a dict with it.")
    tags = claim.get("category")
    tags = labels.normalise_list([tags] if isinstance(tags, str) else tags)
    return {"id": name, **claim} | {"id": str(claim.get("id") or name), "category": tags}
