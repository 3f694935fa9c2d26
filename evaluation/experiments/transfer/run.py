"""Training each adapter, and scoring each cell as a run of its own, so that all of it resumes."""

import functools
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.dataset_scripts.vocalgrad.attributes import chosen_attributes
from vocaleval.evaluation.analysis.intervals import method_note
from vocaleval.evaluation.analysis.paired import paired, tested
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.declaration import only
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.conditions import with_audio
from vocaleval.evaluation.experiments.registry import EXPERIMENTS
from vocaleval.evaluation.experiments.transfer.result import Transfer
from vocaleval.evaluation.report.side_by_side import BASE, marks_of
from vocaleval.evaluation.runs.execute import execute
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.tasks.registry import data_for, get_task
from vocaleval.evaluation.tasks.splits import load_split
from vocaleval.evaluation.training.adapter import Base, check_folder, train_adapter, training_ranks
from vocaleval.evaluation.training.recipe import LoadingOptions, Recipe
from vocaleval.evaluation.training.speech import SpeechSplit
from vocaleval.loaders.dataset import Dataset

_log = logging.getLogger("vocaleval")

_TRANSFER = EXPERIMENTS["transfer"]


@dataclass(frozen=True)
class Tests:
    """What the base and every adapter are tested on, and how. ``transfer`` describes each field."""

    data: Any
    also: Any
    limit: int | None
    answer: str
    max_new_tokens: int | None

    def task(self, spec: Any, data: Any = None) -> Task:
        """Return a task, to be answered in this way."""
        return get_task(spec, data, answer=self.answer)

    def plan(self, task: Task, dataset: Dataset, category: str | None = None) -> Plan:
        """Select one column's items. No other column changes them."""
        plan = with_audio(Plan.of(task, dataset, category, self.limit), "A test of transfer")
        return replace(plan, place=category or f"task-{task.folder_name}")

    def other_plans(self) -> list[Plan]:
        """Plan the tasks of ``also``."""
        is_one = isinstance(self.also, str | os.PathLike | Task)
        plans: dict[str, Plan] = {}
        for given in [self.also] if is_one else self.also or ():
            is_split = isinstance(given, str) and not Path(given).is_file()
            spec, _, data = given.partition("=") if is_split else (given, "", "")
            task = self.task(spec, data or None)
            if task.judge or not task.scorer.is_ranked:
                reason = "needs a judge" if task.judge else "has no better or worse score"
                raise InputError(f"{task.name} {reason}. Score the adapters on it with `run`.")
            if task.name in plans:
                raise InputError(f"{option('also')} has two tasks named {task.name}. Drop one.")
            plans[task.name] = self.plan(task, task.dataset.load(data or None, True))
        return list(plans.values())


def run_transfer(
    model: Any,
    speech: Path,
    out: Path,
    category: Any,
    tests: Tests,
    recipe: Recipe,
    options: Mapping[str, Any],
) -> Transfer | None:
    """Check all the input, score the base, and then train and score one adapter at a time."""
    attributes, task = chosen_attributes(category), tests.task("vocalgrad")
    given = None if tests.data is None else load_split(task, data_for(task, tests.data), None)[0]
    if given and not category:
        present = {item.columns["category"] for item in given.items}
        attributes = [one for one in attributes if one.name in present] or attributes
    plans = [tests.plan(task, given, one.name) for one in attributes] if given else []
    others, base = tests.other_plans(), Base(model, only(LoadingOptions, options))
    split = SpeechSplit.of(speech, options.get("metadata"), out, given)
    folder = _TRANSFER.folder(out, task.name)
    examples = {a.name: split.examples(get_task(task.name), [a], recipe) for a in attributes}
    adapters = {name: folder / "adapters" / name for name in examples}
    trainings = [check_folder(base, examples[n], recipe, adapters[n]).identity for n in examples]
    with training_ranks(out, options.get("device_map")) as ranks:
        if not given:
            for attribute in attributes:
                clips = folder / "clips" / attribute.name
                ranks.on_first(functools.partial(split.write_test_set, clips, [attribute]))
                plans.append(tests.plan(task, task.dataset.load(clips, True), attribute.name))

        def score(row: str, adapter: Path | None) -> list[ScoredRun]:
            backend = base.backend(adapter)
            asked = [plan.for_model(backend, tests.max_new_tokens) for plan in (*plans, *others)]
            try:
                return execute(asked, backend, folder / "cells" / row, ranks=ranks)
            finally:
                backend.release()

        untuned, rows = score(BASE, None), {}
        for number, (name, adapter) in enumerate(adapters.items(), 1):
            if ranks.rank == 0:
                _log.info("Adapter %d of %d: %s.", number, len(adapters), name)
            train_adapter(base, examples[name], recipe, adapter, ranks)
            rows[name] = score(f"tuned-{name}", adapter)
    if ranks.rank:
        return None
    recipe = replace(recipe, steps=recipe.steps_for(examples[attributes[0].name].epoch))
    fields = {
        "scope": recipe.scope,
        "steps": recipe.steps,
        "training": digest([str(one.without("model")) for one in trainings])[:7],
        "tests": digest([run.summary.signature for run in untuned])[:7],
    }
    found = Transfer(
        signature=str(Signature.of(f"{task.name}@{_TRANSFER.name}", fields)),
        recipe=asdict(recipe),
        training_speakers=len(split.training_speakers),
        **_assessed(untuned, rows),
    )
    found.write(folder / _TRANSFER.file)
    return found


def _assessed(base: Sequence[ScoredRun], rows: Mapping[str, Sequence[ScoredRun]]) -> dict[str, Any]:
    """Test every run against the base's, all together. The categories' runs come first."""
    columns = [*rows, *(run.task.name for run in base[len(rows) :])]
    pairs = [(name, at, run) for name, runs in rows.items() for at, run in enumerate(runs)]
    metrics = [[run.task.scorer.decisive] for run in base]
    tests = tested([paired(base[at], run, (BASE, row), (), metrics[at]) for row, at, run in pairs])
    entries = [(at, _figures(None, columns[at], run)) for at, run in enumerate(base)]
    for (name, at, run), test in zip(pairs, tests.comparisons, strict=True):
        against = {
            "difference": test.difference,
            "difference_interval": test.interval,
            "p_value": test.p_value,
            "verdict": test.verdict,
        }
        entries.append((at, _figures(name, columns[at], run) | against))
    marked = [*base[: len(rows)], *(runs[at] for at, runs in enumerate(rows.values()))]
    warnings = [*tests.warnings, *(note for run in base for note in run.predictions.caveats)]
    if cut := sum(row.cut for run in base for row in run.predictions.rows.values()):
        warnings.append(
            f"{cut} clips were cut to the model's window, so it did not hear their end."
        )
    return {
        "model": base[0].summary.model,
        "cells": [entry for at, entry in entries if at < len(rows)],
        "other_tasks": [entry for at, entry in entries if at >= len(rows)],
        "method": method_note(base[0].summary.details),
        "marks": [mark for run in marked for mark in marks_of(run)],
        "warnings": list(dict.fromkeys(warnings)),
    }


def _figures(trained_on: str | None, tested_on: str, run: ScoredRun) -> dict[str, Any]:
    metric, items = run.task.scorer.decisive, run.scores.items.values()
    return {
        "trained_on": trained_on,
        "tested_on": tested_on,
        "metric": metric,
        "score": run.scores.statistics[metric].value,
        "interval": run.summary.intervals.get(metric),
        "parsed": fmean(item.prediction is not None for item in items),
        "items": len(items),
        "signature": run.summary.signature,
    }
