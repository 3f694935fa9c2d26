"""Replaying the authors' jobs and outcomes files, which hold the official judge's verdicts."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.benchmarks.vocalcoach.judge import protocol
from vocaleval.evaluation.benchmarks.vocalcoach.reviews import (
    PHASES,
    claims_in_jobs,
    jobs_by_recording,
)
from vocaleval.evaluation.core.scores import Judgement
from vocaleval.loaders.tables import Row, read_table, rows_by_id
from vocaleval.loaders.vocalcoach.cells import is_true
from vocaleval.metrics.vocalcoach.claims import Claim, Claims, Review, read_claims
from vocaleval.metrics.vocalcoach.labels import normalise_list
from vocaleval.metrics.vocalcoach.verdicts import review_faults

_PAIR = "Give the jobs and outcomes of one run of the authors' judge."


def replay(reviews: Sequence[Review], jobs_path: Path, outcomes_path: Path) -> Judgement:
    """Take each recording's verdicts from its two outcomes, having checked what they are about."""
    rows = read_table(jobs_path, [["id"], ["sample_id"], ["phase"], ["gt"], ["pred"]])
    jobs = jobs_by_recording(rows)
    outcomes = rows_by_id(read_table(outcomes_path, [["id"], ["valid"]]), lambda r: r.needed("id"))
    for review in reviews:
        if review.id not in jobs:
            raise InputError(f"{jobs_path} has no jobs for {review.id!r}. Check {option('data')}.")
    used = [jobs[review.id][phase] for review in reviews for phase in PHASES]
    names = [job.needed("id") for job in used]
    valid = {name for name, row in outcomes.items() if is_true(row.values.get("valid"))}
    if open_ := [name for name in names if name not in valid]:
        raise InputError(
            f"There is no score: {outcomes_path} has no valid outcome for {len(open_)} jobs, such "
            f"as {', '.join(open_[:5])}. Finish them with the authors' judge."
        )

    signed = [
        outcomes[n].text("job_sha256") == authors_hash(j.values)
        for n, j in zip(names, used, strict=True)
    ]
    requests = {name: _requests(outcomes[name]) for name in names}
    for name, job, is_signed in zip(names, used, signed, strict=True):
        sent = (request.get("messages") for request in requests[name])
        if (any(signed) and not is_signed) or any(m != job.values.get("messages") for m in sent):
            raise InputError(f"{outcomes[name].where}: it answers another job {name!r}. {_PAIR}")

    judged = {review.id: _judged(review, jobs[review.id], outcomes) for review in reviews}
    models = sorted({str(r["model"]) for sent in requests.values() for r in sent if "model" in r})
    is_official = all(
        protocol.has_official_messages(job, _experts_in(jobs[review.id]["diagnosis"]))
        for review in reviews
        for job in jobs[review.id].values()
    )
    deviations = protocol.outcome_deviations([(job, outcomes[job.needed("id")]) for job in used])
    if not all(signed):
        deviations.append(
            "The replayed outcomes do not carry their jobs' hashes, so the authors' scorer would "
            "refuse them."
        )
    about = {
        "id": authors_hash([outcomes[name].values.get("judgments") for name in names])[:12],
        "name": ", ".join(models) or "an unnamed judge",
        "messages": "official" if is_official else "other",
        "deviations": deviations,
    }
    return Judgement(judged, about)


def authors_hash(value: Any) -> str:
    """Hash a JSON value as the authors do for ``job_sha256``."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()


def _judged(review: Review, jobs: dict[str, Row], outcomes: dict[str, Row]) -> Review:
    job, claims = jobs["diagnosis"], read_claims(claims_in_jobs(jobs))
    if review.claims is not None and _said(claims) != _said(review.claims):
        raise InputError(f"{job.where}: these are not the claims of the reply to {review.id!r}.")
    # The authors' older jobs number the experts' claims in their own way, so the texts decide.
    experts = [c | {"category": normalise_list(c.get("category"))} for c in _experts_in(job)]
    if _texts(experts) != _texts(review.expert_claims):
        raise InputError(
            f"{job.where}: gt is not the data's expert claims. Check {option('data')}."
        )
    diagnosis, correction = (outcomes[jobs[phase].needed("id")] for phase in PHASES)
    judged = replace(
        review,
        expert_claims=experts,
        claims=review.claims or claims,
        diagnosis=diagnosis.values.get("judgments"),
        correction=correction.values.get("judgments"),
    )
    if faults := review_faults(judged):
        raise InputError(
            f"{diagnosis.where} or {correction.place}: the verdict on {review.id!r} is invalid "
            f"({', '.join(faults)}). {_PAIR}"
        )
    return judged


def _experts_in(job: Row) -> list[Claim]:
    given = job.values.get("gt")
    listed = given if isinstance(given, list) else ()
    return [c for c in listed if isinstance(c, dict) and isinstance(c.get("id"), str)]


def _said(claims: Claims) -> list[tuple[Any, ...]]:
    every = (*claims.diagnoses, *claims.prescriptions)
    return [(claim["id"], claim["text"], claim.get("target_diagnosis_id")) for claim in every]


def _texts(claims: Sequence[Claim]) -> Counter[str]:
    return Counter(str(claim.get("text")).strip() for claim in claims)


def _requests(outcome: Row) -> list[dict[str, Any]]:
    attempts = outcome.values.get("attempts")
    listed = attempts if isinstance(attempts, list) else ()
    requests = (attempt.get("request") for attempt in listed if isinstance(attempt, dict))
    return [request for request in requests if isinstance(request, dict)]
