"""A whole probing experiment: features, the model's own answers, fits and verdicts."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from vocaleval._errors import InputError, RunError
from vocaleval._keywords import option
from vocaleval._util.progress import progress_bar
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.probe import extraction, folds
from vocaleval.evaluation.experiments.probe.alignment import alignment_of
from vocaleval.evaluation.experiments.probe.clips import ClipSet
from vocaleval.evaluation.experiments.probe.fitting import Fitter, Part
from vocaleval.evaluation.experiments.probe.result import Probes
from vocaleval.evaluation.experiments.probe.verdicts import Sample, verdict_of
from vocaleval.evaluation.experiments.registry import EXPERIMENTS
from vocaleval.evaluation.inference.ranks.agreement import require_same_work
from vocaleval.evaluation.inference.ranks.group import Ranks
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.report.side_by_side import BASE, PROBE, marks_of
from vocaleval.evaluation.report.value import Mark
from vocaleval.evaluation.runs.execute import execute
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.speakers import Clusters, Link, clusters_of

_log = logging.getLogger("vocaleval")

_PROBE = EXPERIMENTS["probe"]
#: The one category of a task that has none.
ALL = "all"


@dataclass(frozen=True)
class ProbeSettings:
    """How features are pooled and probes are fitted. The seed shuffles the control's labels.

    With ``partial``, clips that fail are left out.
    """

    segments: int
    recipe: str
    seed: int
    partial: bool = False


def require_probeable(task: Task, model: Backend) -> None:
    """Refuse a model without layers, and a task without one clip and fixed choices."""
    if not model.has_layers:
        raise InputError(
            f"{model.name} cannot be probed: a probe reads hidden states, and a hosted model, a "
            "function or a baseline gives only replies. Name a Transformers audio language model "
            "or encoder. `vocaleval threshold` and `vocaleval audit` work with any model."
        )
    if task.dataset.clips != 1 or not task.prompt.answers.choices:
        raise _unlabelled(task)


def run_probe(
    test: Plan,
    train: Plan | None,
    model: Backend,
    out: Path | None,
    settings: ProbeSettings,
    ranks: Ranks,
) -> Probes | None:
    """Probe a model. With ``out``, the work is stored there, and resumes.

    The ranks share the forward passes. Rank 0 alone fits the probes, and returns them.
    """
    plans = [_labelled(plan) for plan in (test, train) if plan]
    _require_splittable(*plans)
    with ExitStack() as stack:
        top = out or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vocaleval-")))
        folder = _PROBE.folder(top, test.task.name)
        # Only features that will be used again need a hash of the weights, which takes time.
        identity = (model.identity if out else {}) | {"number of segments": str(settings.segments)}
        identity.pop("generation_args", None)
        features = RunFolder(
            folder / "features", {}, Signature("features", identity), name=layout.FEATURES
        )
        sets = [
            ClipSet(plan, folder / "features" / name, with_prompt=model.reads_text)
            for plan, name in zip(plans, ("test", "train"), strict=False)
        ]
        require_same_work(ranks, {s.folder.name: (features, digest(s.keys)) for s in sets})
        answers = out and folder / "answers"
        if ranks.rank == 0:
            stack.enter_context(features.held())
            if model.reads_text:  # Stored answers that do not fit are refused before any work.
                with _keeping_features(answers):
                    plans[0].folder(model, answers).check()
        extraction.extract_features(model, sets, settings.segments, features, ranks)
        if (failures := _failures(sets)) and not (settings.partial and sets[0].items):
            raise RunError(
                f"There is no result, since {failures} Fix the cause and rerun to read those "
                f"again, or pass {option('partial', True)} to leave them out."
            )
        runs = []
        if model.reads_text:  # A bare encoder has no answers.
            with _keeping_features(answers):
                runs = execute(plans[:1], model, answers, ranks=ranks, partial=settings.partial)
        model.release()
        if ranks.rank:
            return None
        fits = folder / "fits" / digest([identity, features.true_precision])[:12]
        found = Probes(**_document(sets, runs[0] if runs else None, model, settings, fits))
        found.write(folder / _PROBE.file)
    return found


@contextmanager
def _keeping_features(answers: Path | None) -> Iterator[None]:
    """Offer a cheaper remedy than another folder, if only the stored answers do not fit."""
    try:
        yield
    except InputError as error:
        if answers is None or str(answers) not in str(error):
            raise
        raise InputError(f"{error} Or delete {answers}, which keeps the features.") from None


def _unlabelled(task: Task) -> InputError:
    return InputError(
        f"{task.name} cannot be probed: that takes one clip and one right choice for each item. "
        "Probe vocalgrad, vocalaffect or your own task."
    )


def _labelled(plan: Plan) -> Plan:
    """Keep the items that have audio. Each must have one label."""
    if any(i.columns.get("label") not in plan.task.prompt.answers.choices for i in plan.items):
        raise _unlabelled(plan.task)
    if notice := plan.missing_notice("are left out"):
        if not plan.playable:
            raise RunError(notice)
        _log.warning("%s", notice)
    # Clips of one category then share their shards.
    return replace(plan, items=sorted(plan.playable, key=lambda i: _category(plan.task, i)))


def _category(task: Task, item: Item) -> str:
    return str(item.columns["category"]) if task.info.has_categories else ALL


def _by_category(task: Task, items: Sequence[Item]) -> dict[str, list[Item]]:
    categories: dict[str, list[Item]] = {}
    for item in items:
        categories.setdefault(_category(task, item), []).append(item)
    return categories


def _require_splittable(test: Plan, train: Plan | None = None) -> None:
    """Check before any clip is read that training and testing can be kept apart."""

    def clusters(items: Sequence[Item]) -> Clusters:
        return clusters_of(items, test.task.sampling.cluster_by, held_out=True)

    def links(items: Sequence[Item]) -> dict[str, list[Link]]:
        return {item.id: own for item, own in zip(items, clusters(items).links, strict=True)}

    trained = _by_category(test.task, (train or test).items)
    if train:
        folds.require_disjoint(links(train.items), links(test.items))
    for category, items in _by_category(test.task, test.items).items():
        if len({item.columns["label"] for item in trained.get(category, ())}) < 2:
            where, remedy = "data", f"raise {option('limit')}, "
            if train:
                where, remedy = "training data", ""
            raise InputError(
                f"The {where} has fewer than two labels in the category {category!r}, so there is "
                f"nothing to learn. Add clips, {remedy}or choose another {option('category')}."
            )
        if not train and not any(clusters(items).numbers):
            raise _one_group(category)


def _one_group(category: str) -> InputError:
    return InputError(
        f"The clips of the category {category!r} cannot be split into folds that share no speaker "
        f"and no source recording. Add speakers, or pass {option('train_data')}."
    )


def _failures(sets: Sequence[ClipSet]) -> str | None:
    if not (failures := [entry for clips in sets for entry in clips.failures.items()]):
        return None
    name, error = failures[0]
    return f"{len(failures)} clips failed. The first, {name}: {error}"


def _document(
    sets: Sequence[ClipSet],
    own: ScoredRun | None,
    model: Backend,
    settings: ProbeSettings,
    fits: Path,
) -> dict[str, Any]:
    tested, task = sets[0], sets[0].plan.task
    items = [item for item in tested.items if not own or own.predictions.has_reply(item)]
    fitters = _fitters(sets, items, settings, fits)
    parts = [part for fitter in fitters.values() for part in (fitter.test, fitter.train) if part]
    knows_speakers = all(part.clusters.knows_speakers for part in parts)
    unit = parts[0].clusters.unit
    probes, verdicts, sites = [], [], tested.store.sites
    with progress_bar("Fitting", len(fitters) * len(sites), unit="probe") as bar:
        for category, fitter in fitters.items():
            part, hits = fitter.test, {}
            trained = len(fitter.train.items) if fitter.train else part.least_trained
            sample = Sample(
                part.labels, part.groups, part.folds, unit, trained, knows_speakers, len(fitters)
            )
            for site in sites:
                hits[site], *controls = fitter.hits(site)
                control = np.mean(controls, axis=0)
                figures = sample.figures(hits[site]) | sample.figures(control, "shuffled_")
                probes.append({"category": category, **site._asdict(), **figures})
                bar.update()
            answers = None
            if own:
                answers = np.array([bool(own.scores.items[i.id].correct) for i in part.items])
            verdicts.append({"category": category, **verdict_of(sample, hits, answers)})
    return {
        "task": task.name,
        "model": model.label or model.name,
        "signature": str(_signature(sets, items, own, settings, unit)),
        "recipe": settings.recipe,
        "segments": settings.segments,
        "seed": settings.seed,
        "clips": len(items),
        "train_clips": sum(len(f.train.items) for f in fitters.values() if f.train) or None,
        "cluster_unit": unit,
        "probes": probes,
        "verdicts": verdicts,
        "warnings": _warnings(sets, items, own),
        "alignment": alignment_of(tested, {name: f.test.items for name, f in fitters.items()}),
        "marks": _marks(own.on_items(items), verdicts) if own and knows_speakers else [],
    }


def _marks(own: ScoredRun, verdicts: Sequence[dict[str, Any]]) -> list[Mark]:
    """Mark the model's own answers, and beside a base model's, the probe of its best layer."""
    marks, best = marks_of(own), {verdict["category"]: verdict for verdict in verdicts}
    for mark in [mark for mark in marks if mark["role"] == BASE]:
        accuracy, ends = (best[mark["category"]][f"best_{key}"] for key in ("accuracy", "interval"))
        marks.append(mark | {"role": PROBE, "accuracy": accuracy, "interval": ends})
    return marks


def _fitters(
    sets: Sequence[ClipSet], items: Sequence[Item], settings: ProbeSettings, folder: Path
) -> dict[str, Fitter]:
    """Split each category, in the data's order, now that identical audio can be recognised."""
    tested, *others = sets
    task, fitters = tested.plan.task, {}
    choices, by_category = task.prompt.answers.choices, _by_category(task, items)
    trained = _by_category(task, others[0].items) if others else {}
    for category in _by_category(task, tested.plan.dataset.items):
        if category not in by_category:
            continue
        test, train = Part(tested, by_category[category], choices), None
        if others and category not in trained:
            raise RunError(f"No training clip of the category {category!r} could be read.")
        if others:
            train = Part(others[0], trained[category], choices)
            folds.require_disjoint(train.links, test.links)
        elif len(np.unique(test.folds)) < 2:
            raise _one_group(category)
        fitters[category] = Fitter(test, train, settings.recipe, settings.seed, folder)
    if not fitters:
        raise RunError("No clip has both features and an answer. Rerun to try them again.")
    return fitters


def _signature(
    sets: Sequence[ClipSet],
    items: Sequence[Item],
    own: ScoredRun | None,
    settings: ProbeSettings,
    unit: str,
) -> Signature:
    def named(clips: ClipSet, chosen: Sequence[Item]) -> str:
        labels = [item.columns["label"] for item in chosen]
        content = sorted(zip(clips.signature(chosen), labels, strict=True))
        return f"{len(chosen)}-{digest(content)[:7]}"

    parts = {
        "test": named(sets[0], items),
        "train": named(sets[1], sets[1].items) if len(sets) > 1 else "folds",
        "segments": settings.segments,
        "recipe": settings.recipe,
        "seed": settings.seed,
        "answers": digest(own.summary.signature)[:7] if own else "none",
        "unit": unit,
        "cut": sum(clips.entry(item).is_cut for clips in sets for item in clips.items) or None,
    }
    return Signature.of(f"{sets[0].plan.task.name}@probe", parts)


def _warnings(sets: Sequence[ClipSet], items: Sequence[Item], own: ScoredRun | None) -> list[str]:
    found = []
    if failures := _failures(sets):
        found.append(f"--partial leaves clips out: {failures}")
    trained = {item.columns["label"] for item in sets[-1].items}
    if untrained := sorted({item.columns["label"] for item in items} - trained):
        found.append(
            f"No training clip has these labels, which no probe will give: {', '.join(untrained)}."
        )
    if unanswered := len(sets[0].items) - len(items):
        found.append(f"{unanswered} clips are left out, because the model's own answer failed.")
    if cut := sum(clips.entry(item).is_cut for clips in sets for item in clips.items):
        found.append(f"{cut} clips were cut to the model's window, so it did not hear their end.")
    if own:
        found += [*own.predictions.caveats, *own.scores.warnings]
    return found
