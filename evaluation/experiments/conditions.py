"""Running one sample under several conditions, as the audit and ``robustness`` do."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vocaleval._errors import InputError, RunError
from vocaleval._keywords import option
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.experiments.driver import Found, command_to_see
from vocaleval.evaluation.experiments.registry import EXPERIMENTS
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.runs.execute import execute, place_for
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.loaders.dataset import Item

_log = logging.getLogger("vocaleval")


@dataclass(frozen=True)
class ConditionRuns:
    """Each condition's run on the ``items`` that all answered. ``first`` is on all of its own."""

    first: ScoredRun
    runs: Mapping[str, ScoredRun]
    items: list[Item]
    metric: str
    warnings: list[str]

    def is_changed(self, condition: str, item: Item) -> bool:
        """Tell whether a condition changes the answer to an item."""
        runs = next(iter(self.runs.values())), self.runs[condition]
        return len({run.scores.items[item.id].prediction for run in runs}) > 1


def with_audio(plan: Plan, subject: str) -> Plan:
    """Leave out the items whose audio is missing. ``subject`` names the experiment in an error."""
    if notice := plan.missing_notice("are left out"):
        _log.warning("%s", notice)
    task = plan.task
    if len(items := task.sampling.complete(plan.playable)) < 2:
        raise InputError(
            f"{subject} needs audio for two {task.info.noun} or more. Raise "
            f"{option('limit')}, or see `vocaleval data check {task.name}` for what is missing."
        )
    return replace(plan, items=items)


def run_conditions(
    name: str,
    conditions: Mapping[str, Plan],
    assess: Callable[[ConditionRuns], Found],
    model: Backend,
    out: Path | None,
    *,
    partial: bool = False,
    key: Sequence[object] = (),
) -> Found:
    """Run each condition as a task of its own, and assess the runs.

    Args:
        name: The experiment's name, in the registry.
        conditions: The plans, each with its own ``place``. The first is of the unchanged task.
        assess: Takes the runs, and returns the result.
        model: Whom to ask.
        out: Where to store the work.
        partial: Score the items that got a reply, where some did not.
        key: What tells this work from other work on the same task, if there is no ``out``.
    """
    experiment, plans = EXPERIMENTS[name], list(conditions.values())
    with place_for(out, model, name, plans[0].key, *key) as top:
        place = top and experiment.folder(top, plans[0].task.folder_name)
        to_see = command_to_see(place) if place else None
        runs = execute(plans, model, place, partial=partial, to_see=to_see)
        result = assess(_in_common(dict(zip(conditions, runs, strict=True))))
        if place:
            result.write(place / experiment.file)
    return result


def _in_common(runs: Mapping[str, ScoredRun]) -> ConditionRuns:
    first = next(iter(runs.values()))
    task, asked = first.task, first.predictions.asked or first.predictions.items
    answered = (i for i in asked if all(run.predictions.has_reply(i) for run in runs.values()))
    if not (items := task.sampling.complete(list(answered))):
        raise RunError("No item was answered under every condition. Rerun to ask them again.")
    warnings, noun = [], task.info.noun
    if lost := len(asked) - len(items):
        warnings.append(f"--partial leaves out {lost} {noun} that failed under some condition.")
    narrowed = {name: run.on_items(items) for name, run in runs.items()}
    return ConditionRuns(first, narrowed, items, task.scorer.decisive, warnings)
