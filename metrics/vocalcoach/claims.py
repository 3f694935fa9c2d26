"""Reading the claims in a model's coaching feedback, as the official evaluator does."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

from vocaleval.metrics.json_replies import json_object, unfenced
from vocaleval.metrics.limits import within_limits

Claim = dict[str, Any]
Judgments = list[dict[str, Any]]

#: How many diagnoses, and how many corrections, count for one recording.
SLOTS = 5


@dataclass(frozen=True)
class Claims:
    """A reply's claims, each with ``id``, ``category`` and ``text``.

    Attributes:
        diagnoses: What is wrong.
        prescriptions: What to do about it. Each also has ``target_diagnosis_id``, or None there.
        strengths: What is good. They are never scored.
        parsed: The reply held a JSON object that was not empty.
        stray_targets: The ``target_diagnosis_id`` that a model gave a diagnosis, by its id. It
            means nothing, but the authors' messages show it to the judge.
    """

    diagnoses: list[Claim] = field(default_factory=list)
    prescriptions: list[Claim] = field(default_factory=list)
    strengths: list[Claim] = field(default_factory=list)
    parsed: bool = False
    stray_targets: dict[str, str] = field(default_factory=dict, compare=False)

    def target_of(self, prescription: Claim) -> Claim | None:
        """Return the diagnosis that a prescription is meant to mend."""
        target = prescription["target_diagnosis_id"]
        return next((claim for claim in self.diagnoses if claim["id"] == target), None)

    def document(self) -> dict[str, list[Claim]]:
        """Return the object from which ``read_claims`` gives these claims again."""
        lists = {
            "diagnosis_claims": self.diagnoses,
            "prescription_claims": self.prescriptions,
            "strength_claims": self.strengths,
        }
        return lists if self.parsed else {}


@dataclass(frozen=True)
class Review:
    """One recording: what its experts and the model said, and what the judge made of that.

    Attributes:
        id: The recording's ``audio_id``.
        subset: ``same_song`` or ``diverse_song``.
        expert_claims: The experts' issues, each with ``id``, ``category`` (a list) and ``text``.
        reply: The model's raw text, if there is any.
        claims: The model's claims. None while its prose has not been split.
        diagnosis: A judgment for each expert claim, once judged.
        correction: A judgment for each prescription, once judged.
        mismatched: A judgment for each expert claim against another recording's feedback.
        mismatched_id: That other recording.
    """

    id: str
    subset: str
    expert_claims: list[Claim]
    reply: str | None
    claims: Claims | None
    diagnosis: Judgments | None = None
    correction: Judgments | None = None
    mismatched: Judgments | None = None
    mismatched_id: str | None = None

    @property
    def said(self) -> Claims:
        """The model's claims, or none while they are unknown."""
        return self.claims or Claims()


def reply_object(reply: str | None) -> dict[str, Any] | None:
    """Return a reply's JSON object. Valid JSON of another kind, even ``[{...}]``, is a failure."""
    text = unfenced(within_limits(reply).strip())
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return json_object(text) or None
    return value if isinstance(value, dict) else None


def claims_of(reply: str | None, protocol: str) -> Claims | None:
    """Return a raw reply's claims, or None if it is prose that a judge must split first."""
    if protocol == "simple":
        return None if (reply or "").strip() else Claims()
    return read_claims(reply_object(reply))


def read_claims(document: object) -> Claims:
    """Keep the first five usable claims of each list, mend their ids and resolve targets."""
    if not isinstance(document, Mapping) or not document:
        return Claims()
    diagnosed = _kept(document, "diagnosis")
    known = {claim["id"] for claim, _ in diagnosed}
    prescriptions = []
    for claim, named in _kept(document, "prescription"):
        numbered = re.fullmatch(r"[pP](\d+)\n?", claim["id"])
        candidates = (named, numbered and f"d{numbered[1]}")
        target = next((name for name in candidates if name in known), None)
        prescriptions.append(claim | {"target_diagnosis_id": target})
    return Claims(
        [claim for claim, _ in diagnosed],
        prescriptions,
        [claim for claim, _ in _kept(document, "strength")],
        parsed=True,
        stray_targets={claim["id"]: named for claim, named in diagnosed if named is not None},
    )


def _kept(document: Mapping[str, Any], kind: str) -> list[tuple[Claim, str | None]]:
    """Return each kept claim beside the target that it names.

    Ids are trimmed only to find repeats, and a target is never trimmed. The number 0 is no id,
    and becomes ``m<position>``. If another claim has that id, the authors' scorer stops, and
    we repair it as we do a missing one.
    """
    given = document.get(f"{kind}_claims")
    entries = [e for e in (given if isinstance(given, list) else ()) if _text(e)][:SLOTS]
    keys = [_trimmed_id(entry.get("id")) for entry in entries]
    kept = []
    for at, (entry, key) in enumerate(zip(entries, keys, strict=True)):
        name = str(entry.get("id") or f"m{at + 1}")
        is_taken = key in keys[:at] or (not entry.get("id") and name in keys)
        if not key or is_taken:
            stem = f"__eval_{kind}_{at + 1}"
            names = chain([stem], (f"{stem}_{number}" for number in count(2)))
            name = next(name for name in names if name not in keys)
        claim = {"id": name, "category": entry.get("category"), "text": _text(entry)}
        target = entry.get("target_diagnosis_id")
        kept.append((claim, None if target is None else str(target)))
    return kept


def _text(entry: object) -> str:
    text = isinstance(entry, dict) and (entry.get("text") or entry.get("claim"))
    return str(text or "").strip()


def _trimmed_id(value: object) -> str:
    return "" if value is None or isinstance(value, bool | list | dict) else str(value).strip()
