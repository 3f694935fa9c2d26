"""The official judge protocol, and how a judge or the authors' outcomes deviate from it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import filterfalse
from typing import Any

from vocaleval.evaluation.benchmarks.vocalcoach.judge.jobs import BUDGETS, CONTEXT_CLAIMS
from vocaleval.evaluation.benchmarks.vocalcoach.judge.wording import (
    INPUTS,
    OFFICIAL_WORDING,
    template_of,
)
from vocaleval.loaders.tables import Row
from vocaleval.metrics.vocalcoach.claims import reply_object

_MODEL = "gpt-oss-120b"
_MODEL_NAMES = (f"openai/{_MODEL}", _MODEL)
_CHAT_SERVERS = ("openai", "modal")
_EFFORT = "low"
_BUDGET_KEYS = {"diagnosis": "max_tokens", "correction": "max_completion_tokens"}
_OTHER_SETTINGS: dict[str, dict[str, Any]] = {
    "diagnosis": {"temperature": 0, "response_format": {"type": "json_object"}},
    "correction": {},
}


def judge_deviations(judge: Mapping[str, Any]) -> list[str]:
    """List every deviation of a judge that has finished. The official one has none."""
    deviations = list(judge.get("deviations", ()))
    if judge["messages"] == "ours":
        deviations.append(
            "This is not the official judge protocol: the judge's messages have the official "
            "structure, with the rules in vocaleval's own words."
        )
    elif judge["messages"] != "official":
        deviations.append("The judge's messages are not those of the authors' evaluator 0.2.0.")
    # Only a judge that was asked has a `content`. A replay has checked its own responses.
    if "content" in judge and judge["messages"] == "official":
        served = judge.get("served_models", [""])
        for name in filterfalse(_is_official, served):
            deviations.append(
                f"The judge answered as {name!r}, not {_MODEL}."
                if name
                else f"The judge's responses name no model, so it is not shown to be {_MODEL}."
            )
    if budget := judge.get("max_tokens"):
        deviations.append(f"The judge had {budget} tokens a reply, not the official budgets.")
    if judge.get("extracted"):
        deviations.append(
            "The judge split the prose into claims with our reconstruction of the authors' "
            "unpublished prompt."
        )
    return deviations


def judge_signature(judge: Mapping[str, Any]) -> str:
    """Return ``official``, ``ours`` or ``other``, with the start of the judge's hash."""
    kind = "other" if judge_deviations(judge) else "official"
    fingerprint = judge.get("fingerprint", judge["id"])  # A replay's id is its fingerprint.
    return f"{'ours' if judge['messages'] == 'ours' else kind}-{fingerprint[:7]}"


def model_deviations(spec: object, name: str, effort: str | None) -> list[str]:
    """Say how a judge that we ask differs from the official model and its reasoning effort."""
    provider, _, model = spec.partition(":") if isinstance(spec, str) else ("", "", "")
    deviations = []
    if provider not in _CHAT_SERVERS or model not in _MODEL_NAMES:
        deviations.append(f"The judge is {name}, not {_MODEL_NAMES[0]} on an OpenAI-style server.")
    if effort != _EFFORT:
        deviations.append(f"The judge's reasoning effort is {effort or 'not set'}, not {_EFFORT}.")
    return deviations


def has_official_messages(job: Row, experts: Sequence[Mapping[str, Any]]) -> bool:
    """Tell whether a job shows its own claims and these experts', in the official wording."""
    phase, template = job.text("phase"), template_of(job)
    if template is None or template.fingerprint != OFFICIAL_WORDING[phase]:
        return False
    if phase == "correction":
        keys = ("id", "category", "text")
        experts = [{key: claim.get(key) for key in keys} for claim in experts[:CONTEXT_CLAIMS]]
    inputs = dict(zip(INPUTS[phase], (experts, job.values.get("pred")), strict=True))
    return bool(job.values["messages"][1]["content"] == template.filled(inputs))


def outcome_deviations(pairs: Sequence[tuple[Row, Row]]) -> list[str]:
    """Say how outcomes deviate, in any attempt. A pair is a job and its outcome."""
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for job, outcome in pairs:
        for deviation, found in dict(_deviations_of(job, outcome)).items():
            counts[deviation] += 1
            examples.setdefault(deviation, f"{outcome.place}{found}")
    return [
        f"In {count} of the {len(pairs)} replayed outcomes, {deviation} ({examples[deviation]})."
        for deviation, count in counts.items()
    ]


def _deviations_of(job: Row, outcome: Row) -> Iterator[tuple[str, str]]:
    """Yield each deviation with the value that was found."""
    phase, attempts = job.text("phase"), outcome.values.get("attempts")
    judgments = outcome.values["judgments"]
    if not job.values.get("pred"):
        if any(judgment["label"] != "MISS" for judgment in judgments):
            yield "a reply with no claims has a label other than MISS", ""
        return
    listed = [_fields(attempt) for attempt in attempts] if isinstance(attempts, list) else []
    if not listed or not all(_fields(attempt.get("request")) for attempt in listed):
        yield "the judge's requests are not recorded, so its model and settings are unknown", ""
        return
    if len(listed) > len(BUDGETS[phase]):
        yield "the judge had more than three attempts", f": {len(listed)}"
    for attempt, budget in zip(listed, BUDGETS[phase], strict=False):
        yield from _attempt_deviations(attempt, phase, budget)
    if not all(attempt.get("validation_errors") for attempt in listed[:-1]):
        yield "a valid verdict was replaced by a later attempt's", ""
    if _judgments_in(listed[-1]) != judgments:
        yield "the judgments are not those of the judge's recorded, finished reply", ""


def _attempt_deviations(
    attempt: dict[str, Any], phase: str, budget: int
) -> Iterator[tuple[str, str]]:
    # OpenAI's client sends what is under extra_body beside the other settings.
    sent = attempt["request"] | _fields(attempt["request"].get("extra_body"))
    asked = sent.pop("model", None)
    answered = _fields(attempt.get("response")).get("model")
    if asked not in _MODEL_NAMES:
        yield f"the judge is not {_MODEL_NAMES[0]}", f": {asked!r:.60}"
    elif not _is_official(str(answered)):
        yield f"the judge is not {_MODEL_NAMES[0]}", f": {answered!r:.60}"
    if (tokens := sent.pop(_BUDGET_KEYS[phase], None)) != budget:
        yield "the token budgets are not the official ones", f": {tokens!r:.20}"
    if (effort := sent.pop("reasoning_effort", None)) != _EFFORT:
        yield f"the reasoning effort is not {_EFFORT}", f": {effort!r:.20}"
    others = {key: value for key, value in sent.items() if key not in ("messages", "extra_body")}
    if others != _OTHER_SETTINGS[phase]:
        yield "the decoding settings are not the official ones", f": {others!r:.100}"


def _judgments_in(attempt: dict[str, Any]) -> Any:
    match attempt:
        case {"response": {"choices": [{"finish_reason": "stop", "message": {"content": str(t)}}]}}:
            return (reply_object(t) or {}).get("judgments")
    return None


def _fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _is_official(served: str) -> bool:
    """Tell whether a response names the official judge, after any owner or path."""
    return served.lower().rstrip("/").rpartition("/")[2] == _MODEL
