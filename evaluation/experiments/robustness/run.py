"""Running a task under each condition, and testing each against the clean run."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.analysis.paired import Comparison, paired, tested
from vocaleval.evaluation.analysis.presentation import chance_of
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.experiments.conditions import ConditionRuns, run_conditions, with_audio
from vocaleval.evaluation.experiments.robustness.result import CLEAN, RUNS, Robustness
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.result import keeping
from vocaleval.evaluation.runs.load import TaskRun
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.tasks.conditioned import under
from vocaleval.loaders.conditions import Condition, condition_of
from vocaleval.metrics.measures import measure_of
from vocaleval.metrics.uncertainty.significance import BETTER, WORSE

HOLDS, UNCLEAR = "holds", "cannot tell"
# A score holds if the data rules out a loss of this part of the metric's range.
_SMALL_LOSS = 0.05


def conditions_of(given: Any) -> list[Condition]:
    """Read one condition or several. A name may be repeated, but not shared by two functions."""
    specs = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not specs:
        raise InputError(f"{option('conditions')} is empty. Leave it out for the standard set.")
    found: dict[str, Condition] = {}
    for at, spec in enumerate(specs):
        condition = condition_of(spec)
        if callable(spec) and condition.name in found and spec not in specs[:at]:
            raise InputError(f"Two functions are named {condition.name}. Give each its own name.")
        found.setdefault(condition.name, condition)
    return list(found.values())


def run_robustness(
    plan: Plan, conditions: Sequence[Condition], model: Backend, out: Path | None, *, partial: bool
) -> Robustness:
    """Run a plan's sample clean and under each condition. Each is stored as a run, and resumes."""
    task, plan = plan.task, with_audio(plan, "A test of robustness")
    tasks = {CLEAN: task} | {condition.name: under(task, condition) for condition in conditions}
    plans = {
        name: replace(plan, task=one, place=f"{RUNS}/{one.folder_name}")
        for name, one in tasks.items()
    }
    assess = functools.partial(_assess, conditions)
    return run_conditions("robustness", plans, assess, model, out, partial=partial)


def _assess(conditions: Sequence[Condition], common: ConditionRuns) -> Robustness:
    task, items, metric = common.first.task, common.items, common.metric
    clean, *others = common.runs.values()
    tests = tested([paired(clean, run, (CLEAN, run.label), metrics=[metric]) for run in others])
    lead = _lead(clean, metric)
    margin = min(_SMALL_LOSS * tests.comparisons[0].span, lead / 2)
    rows = [
        {
            "condition": condition.name,
            "score": test.candidate_value,
            "difference": test.difference,
            "interval": test.interval,
            "p_value": test.p_value,
            "unchanged": fmean(not common.is_changed(condition.name, item) for item in items),
            "verdict": _verdict(test, margin),
            "amount": condition.steps[-1].amount,
            "unit": condition.steps[-1].unit,
            "signature": str(run.signature),
        }
        for condition, run, test in zip(conditions, others, tests.comparisons, strict=True)
    ]
    finding, verdict = _finding(rows, margin, metric)
    shown = max(
        items,
        key=lambda item: (
            task.dataset.may_share(item),
            any(common.is_changed(name, item) for name in common.runs),
            -(clean.predictions.row(item).supplied_seconds or 0),
        ),
    )
    found = Robustness(
        task=task.name,
        model=clean.summary.model,
        signature=clean.summary.signature,
        metric=metric,
        items=len(items),
        clusters=tests.comparisons[0].clusters,
        cluster_unit=tests.comparisons[0].unit,
        clean=clean.scores.statistics[metric].value,
        margin=margin,
        finding=finding,
        verdict=verdict,
        conditions=rows,
        example=shown.id,
        answers={name: run.scores.items[shown.id].prediction for name, run in common.runs.items()},
        warnings=[*tests.warnings, *common.warnings],
    )
    return keeping(found, TaskRun.of(common.first))


def _lead(clean: ScoredRun, metric: str) -> float:
    """Return the score's lead over guessing and a constant answer, or 0 if it is not clear."""
    summary, gain = clean.summary, measure_of(metric).gain
    majority = summary.details.get("majority_baseline", {}).get(metric)
    chance, choices = chance_of(clean.task.scorer, summary), clean.task.prompt.answers.choices
    if chance is None and choices and measure_of(metric).is_share:
        chance = 1 / len(choices)  # The most that guessing gets of a macro-F1.
    known = [gain(value) for value in (majority, chance) if value is not None]
    best, ends = max(known, default=0.0), summary.intervals.get(metric)
    if ends and min(map(gain, ends)) <= best:
        return 0.0
    return max(gain(clean.scores.statistics[metric].value) - best, 0.0)


def _verdict(test: Comparison, margin: float) -> str:
    if test.verdict in (WORSE, BETTER):
        return test.verdict
    worst = test.interval and -min(map(measure_of(test.metric).gain, test.interval))
    return HOLDS if margin and isinstance(worst, float) and worst <= margin else UNCLEAR


def _finding(rows: Sequence[Mapping[str, Any]], margin: float, metric: str) -> tuple[str, str]:
    loss = f"a loss of {measure_of(metric).amount(margin)}"
    sentences = {
        WORSE: "The model does worse under {}.",
        BETTER: "The model does better under {}.",
        HOLDS: f"The score holds under {{}}: the data rules out {loss}.",
        UNCLEAR: f"The sample is too small to tell for {{}}: {loss} is not ruled out.",
    }
    if not margin:
        del sentences[UNCLEAR]
    names = {v: [row["condition"] for row in rows if row["verdict"] == v] for v in sentences}
    text = [sentences[v].format(", ".join(found)) for v, found in names.items() if found]
    if not margin:
        text.append(
            "On this sample the clean score does not clearly beat guessing or a constant answer, "
            "so a steady score would not show that the model is robust."
        )
    finding = "cannot_tell" if names.get(UNCLEAR) else "holds" if margin else "no_score_to_lose"
    return WORSE if names[WORSE] else finding, " ".join(text)
