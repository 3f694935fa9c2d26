"""The judge's labels, and the official reasons for rejecting one of its replies."""

from collections.abc import Sequence
from typing import Any

from vocaleval.metrics.vocalcoach.claims import Claim, Judgments, Review

HITS = ("STRICT_HIT", "COARSE_HIT")
DIAGNOSIS_LABELS = (*HITS, "MISS", "CONTRADICT")
UNSAFE = "VOCALLY_INAPPROPRIATE"
CORRECTION_LABELS = ("VALID", "WEAK", "INVALID", UNSAFE)


def diagnosis_faults(
    document: object, experts: Sequence[Claim], diagnoses: Sequence[Claim]
) -> list[str]:
    """Say what is wrong with a verdict on diagnoses. A valid one has no faults."""
    faults, judgments = _common_faults(document, "gt_id", experts, DIAGNOSIS_LABELS)
    known = [claim["id"] for claim in diagnoses]
    for judgment in judgments:
        matched = judgment.get("matched_model_claim_ids")
        if not isinstance(matched, list) or any(name not in known for name in matched):
            faults.add("invalid_matched_ids")
        elif judgment.get("label") in HITS and not matched:
            faults.add("hit_without_match")
    return sorted(faults)


def correction_faults(document: object, prescriptions: Sequence[Claim]) -> list[str]:
    """Say what is wrong with a verdict on corrections."""
    return sorted(_common_faults(document, "prescription_id", prescriptions, CORRECTION_LABELS)[0])


def review_faults(review: Review) -> list[str]:
    """Say what is wrong with a recording's two verdicts, when they come from a file."""
    claims, experts = review.said, review.expert_claims
    faults = diagnosis_faults({"judgments": review.diagnosis}, experts, claims.diagnoses)
    return faults + correction_faults({"judgments": review.correction}, claims.prescriptions)


def all_missed(experts: Sequence[Claim]) -> Judgments:
    """Return the verdict on feedback that has no diagnosis, for which no judge is asked."""
    return [{"gt_id": c["id"], "label": "MISS", "matched_model_claim_ids": []} for c in experts]


def _common_faults(
    document: object, key: str, claims: Sequence[Claim], labels: Sequence[str]
) -> tuple[set[str], Judgments]:
    judgments: Any = document.get("judgments") if isinstance(document, dict) else None
    if not isinstance(judgments, list):
        return {"not_judgment_object"}, []
    if not all(isinstance(judgment, dict) for judgment in judgments):
        return {"non_object_judgment"}, []
    ids = [judgment.get(key) for judgment in judgments]
    if not all(isinstance(name, str) for name in ids):
        return {"non_string_id"}, []
    checks = {
        "duplicate_ids": len(set(ids)) < len(ids),
        "missing_or_extra_ids": set(ids) != {claim["id"] for claim in claims},
        "invalid_label": any(judgment.get("label") not in labels for judgment in judgments),
    }
    return {name for name, failed in checks.items() if failed}, judgments
