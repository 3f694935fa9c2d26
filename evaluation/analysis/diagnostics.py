"""Signs, in the stored replies alone, that a score was not earned by listening."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vocaleval.evaluation.core.display import format_metric
from vocaleval.evaluation.core.scores import ItemScore, Scores
from vocaleval.metrics.measures import measure_of

#: An answer with this share of at least so many parsed replies counts as constant.
CONSTANT_SHARE, MIN_ANSWERS = 0.9, 6
_MIN_IN_GROUP = 16


@dataclass(frozen=True)
class Diagnostics:
    """A sentence for each finding, by its name, and the figures behind the findings."""

    findings: dict[str, str]
    figures: dict[str, Any]


def diagnose(
    metric: str, scores: Scores, intervals: Mapping[str, list[float]], *, is_incomplete: bool
) -> Diagnostics:
    """Look for a constant answer and a score that a constant gets, beside the task's findings."""
    items = list(scores.items.values())
    counts = Counter(item.prediction for item in items if item.prediction is not None)
    commonest = max(counts.values()) / counts.total() if counts else None
    findings = _constant_answer(items, scores) | scores.findings
    if not is_incomplete:  # Replies that are lacking say nothing about the model.
        findings |= _against_majority(metric, scores, intervals)
    return Diagnostics(findings, {"commonest_answer_share": commonest, **scores.diagnostics})


def _who(scores: Scores) -> str:
    return "The mean listener" if scores.answers else "The model"


def _constant_answer(items: Sequence[ItemScore], scores: Scores) -> dict[str, str]:
    start = f"{_who(scores)} nearly always gives one answer"
    end = "A constant answer needs no listening."
    if found := _favourite(items, MIN_ANSWERS):
        return {"constant_answer": f"{start}: {found} of its parsed replies. {end}"}
    stuck = [
        f"{name} ({found})"
        for groups in scores.groups.values()
        for name, positions in groups.items()
        if (found := _favourite([items[at] for at in positions], _MIN_IN_GROUP))
    ]
    return {"constant_answer": f"{start} for {', '.join(stuck)}. {end}"} if stuck else {}


def _favourite(items: Sequence[ItemScore], least: int) -> str | None:
    """Describe the answer that nearly all of these items got, if there is one."""
    parsed = [item for item in items if item.prediction is not None]
    if len(parsed) < least:
        return None
    ((answer, count),) = Counter(item.prediction for item in parsed).most_common(1)
    # If the answer is nearly always right, the items really were nearly all of one kind.
    correct = sum(i.prediction == i.label if i.correct is None else i.correct for i in parsed)
    if not correct < CONSTANT_SHARE * len(parsed) <= count:
        return None
    return f"{str(answer)[:60]!r} in {count / len(parsed):.0%}"


def _against_majority(
    metric: str, scores: Scores, intervals: Mapping[str, list[float]]
) -> dict[str, str]:
    majority = scores.details.get("majority_baseline", {}).get(metric)
    measure = measure_of(metric)
    if majority is None or majority == measure.best:
        return {}
    value = scores.metrics[metric]
    versus = f"{metric} is {format_metric(metric, value)} against {format_metric(metric, majority)}"
    if measure.gain(value - majority) <= 1e-12:
        text = f"{_who(scores)} does no better than the majority baseline: {versus}."
    elif metric in intervals and intervals[metric][0] <= majority <= intervals[metric][1]:
        side = "below" if measure.lower_is_better else "above"
        text = (
            f"{_who(scores)} is not clearly {side} the majority baseline: {versus}, within its "
            "interval."
        )
    else:
        return {}
    return {"no_better_than_majority": text}
