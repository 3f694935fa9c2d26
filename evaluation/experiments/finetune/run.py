"""Training the adapter, and then asking it and its base the same questions."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.analysis.paired import paired, tested
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.experiments.conditions import with_audio
from vocaleval.evaluation.experiments.finetune.material import SPEECH_OPTIONS, Material
from vocaleval.evaluation.experiments.finetune.result import Finetuning
from vocaleval.evaluation.experiments.registry import EXPERIMENTS
from vocaleval.evaluation.report.side_by_side import ADAPTER, BASE, marks_of
from vocaleval.evaluation.runs.execute import execute
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.training.adapter import (
    Base,
    check_folder,
    is_trained,
    train_adapter,
    training_ranks,
)
from vocaleval.evaluation.training.recipe import Recipe
from vocaleval.metrics.uncertainty.intervals import interval

_FINETUNE = EXPERIMENTS["finetune"]


def run_finetune(
    base: Base,
    material: Material,
    recipe: Recipe,
    out: Path,
    limit: int | None,
    options: Mapping[str, Any],
) -> Finetuning | None:
    """Train in ``out``, and keep both test runs in a folder within it. Each part resumes."""
    task, examples, model = material.task, material.examples, base.backend()
    place = _FINETUNE.folder(out, task.folder_name)
    check_folder(base, examples, recipe, out)
    if (place / ADAPTER).exists() and not is_trained(out):
        raise InputError(f"{place} holds the test of an adapter that is gone. Remove that folder.")
    with training_ranks(out, options.get("device_map")) as ranks:
        with _sparing_the_adapter(out, place):
            clips = place / "clips"
            ranks.on_first(lambda: material.generate(clips))
            dataset = material.tested or task.dataset.load(clips, True)
            plan = with_audio(Plan.of(task, dataset, material.categories, limit), "The test")
            plan = plan.for_model(model, options.get("max_new_tokens"))
            # The base goes first, so that a fault of the model or the test shows before training.
            runs = execute([plan], model, place / BASE, ranks=ranks)
        model.release()
        train_adapter(base, examples, recipe, out, ranks)
        model = base.backend(out)
        runs += execute([plan], model, place / ADAPTER, ranks=ranks)
        model.release()
        if ranks.rank:
            return None
        recipe = replace(recipe, steps=recipe.steps_for(examples.epoch))
        found = _assess(runs[0], runs[1], material, recipe)
        found.write(place / _FINETUNE.file)
    return found


@contextmanager
def _sparing_the_adapter(out: Path, place: Path) -> Iterator[None]:
    """A stored test may be refused although its adapter is fine. Another folder would retrain."""
    try:
        yield
    except InputError as error:
        if not (is_trained(out) and str(error).startswith(str(place))):
            raise
        raise InputError(f"{error} To keep the adapter and test it anew, remove {place}.") from None


def _assess(base: ScoredRun, adapter: ScoredRun, material: Material, recipe: Recipe) -> Finetuning:
    metric = base.task.scorer.decisive
    groups = adapter.scores.groups.get("category", {}) if base.task.info.has_categories else {}
    by = ["category"] if len(groups) > 1 else []
    tests = tested([paired(base, adapter, (BASE, ADAPTER), by, [metric])])
    rows = []
    for test in tests.comparisons:
        statistics = adapter.scores.statistics[metric]
        ends = interval(statistics.part(groups[test.group]) if test.group else statistics)
        rows.append(
            {
                "category": test.group or "all",
                "base": test.baseline_value,
                "adapter": test.candidate_value,
                "adapter_interval": list(ends.ends) if ends else None,
                "difference": test.difference,
                "interval": test.interval,
                "p_value": test.p_value,
                "verdict": test.verdict,
            }
        )
    unused = () if material.training_speakers else SPEECH_OPTIONS
    return Finetuning(
        task=base.task.name,
        model=base.summary.model,
        adapter=adapter.summary.model,
        signature=adapter.summary.signature,
        recipe={k: v for k, v in asdict(recipe).items() if k not in unused},
        training_speakers=material.training_speakers,
        metric=metric,
        items=tests.comparisons[0].items,
        clusters=tests.comparisons[0].clusters,
        cluster_unit=tests.comparisons[0].unit,
        scores=rows,
        marks=marks_of(base) + marks_of(adapter),
        warnings=list(dict.fromkeys([*tests.warnings, *adapter.summary.warnings])),
    )
