"""Paired tests between two runs of one task, on the items that both have answered."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.analysis.intervals import IF_OTHER_CLUSTERS
from vocaleval.evaluation.analysis.outcomes import Outcomes
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.signature import CLUES, INCOMPLETE
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.speakers import connected
from vocaleval.metrics.groups import positions_by
from vocaleval.metrics.measures import measure_of
from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics
from vocaleval.metrics.uncertainty.significance import (
    clusters_needed,
    difference_test,
    holm,
    holm_levels,
    verdict_of,
)

_MAX_GROUPS = 100


@dataclass(frozen=True)
class Comparison:
    """One metric of one task, in a candidate and in the baseline.

    Attributes:
        task: The task's name.
        metric: The metric's key.
        baseline: The baseline's folder as it was given, or else its model.
        candidate: The same for the candidate.
        baseline_value: The baseline's metric on the common items.
        candidate_value: The candidate's.
        difference: The candidate's value minus the baseline's.
        interval: The differences that the corrected test does not reject, if it can reject any.
        p_value: With Holm's correction over all the comparisons that were made together.
        p_unadjusted: Without the correction.
        verdict: ``better``, ``worse``, ``no clear difference`` or ``too little data to tell``.
            If a run lacks some replies it is ``incomplete``, and there are no figures.
        items: The number of common items.
        clusters: The number of clusters that those fall into.
        unit: What the clusters are, such as speakers.
        by: The column that the items were grouped by, or None for all the items.
        group: Their value in that column.
        span: The greatest difference that the metric allows: for MAE, the length of the scale.
    """

    task: str
    metric: str
    baseline: str
    candidate: str
    baseline_value: float | None = None
    candidate_value: float | None = None
    difference: float | None = None
    interval: list[float] | None = None
    p_value: float | None = None
    p_unadjusted: float | None = None
    verdict: str = INCOMPLETE
    items: int = 0
    clusters: int = 0
    unit: str | None = None
    by: str | None = None
    group: str | None = None
    span: float = 1.0

    @property
    def subject(self) -> str:
        """The task and the metric, with any group."""
        return f"{self.task} {self.metric}" + (f", {self.by} {self.group}" if self.by else "")


@dataclass(frozen=True)
class Findings:
    """Comparisons, each setting in which a candidate differs from the baseline, and warnings.

    ``failures`` says why the regression gate fails. It is None unless the gate was asked for.
    """

    comparisons: list[Comparison]
    settings: list[dict[str, Any]]
    warnings: list[str]
    failures: list[str] | None = None


#: A comparison without its figures, and the baseline's and the candidate's statistics, if any.
Pair = tuple[Comparison, tuple[ClusteredStatistics, ClusteredStatistics] | None]


@dataclass
class Pairing:
    """What there is to test. ``untested`` says what the baseline has, and no test will cover."""

    pairs: list[Pair] = field(default_factory=list)
    settings: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)
    is_own_task: bool = False


def paired(
    first: ScoredRun,
    second: ScoredRun,
    names: tuple[str, str],
    by: Sequence[str] = (),
    metrics: Sequence[str] = (),
) -> Pairing:
    """Pair two runs of a task, overall and in each group of some columns.

    Args:
        first: The baseline.
        second: The candidate.
        names: What to call those two.
        by: The columns.
        metrics: The metrics to test. By default, the primary ones.

    Raises:
        InputError: The runs answer other questions, or heard other audio.
    """
    task, found = first.task, Pairing(settings=_changed_settings(first, second, names[1]))
    found.is_own_task = bool(task.info.definition)
    items = _common_items(first, second)
    if not task.scorer.is_ranked:
        found.warnings.append(f"{task.folder_name} is left out, since no value of it is better.")
        return found
    for run in (first, second):
        if run.signature.is_incomplete:
            found.pairs = [(Comparison(task.name, task.scorer.primary[0], *names), None)]
            found.warnings.append(
                f"{run.label} is {INCOMPLETE}. {Outcomes(run.predictions).unanswered(task)}"
            )
            return found
    if len(items) < max(len(run.predictions.items) for run in (first, second)):
        found.warnings.append(
            f"{second.label} is compared with {first.label} on the {len(items):,} "
            f"{task.info.noun} that both have answered."
        )
    if second.signature.is_partial:
        found.untested.append(f"{names[1]} is partial on {task.name}. Rerun it to its end.")
    found.pairs = _pairs(first, second, items, names, metrics)
    if not found.pairs:
        reason = f"{task.name} is left out, since a run has no {task.scorer.primary[0]} yet."
        return replace(found, warnings=[reason], untested=[reason])
    metrics = [comparison.metric for comparison, _ in found.pairs]
    for column in by:
        groups = _groups(items, column)
        for name, members in groups.items():
            whole = task.sampling.complete(members)
            if not whole:
                continue
            for comparison, both in _pairs(first, second, whole, names, metrics):
                found.pairs.append((replace(comparison, by=column, group=name), both))
        if lost := sorted(_groups(first.predictions.items, column).keys() - groups.keys()):
            found.untested.append(f"{names[1]} has no {task.name} items of {', '.join(lost)}.")
    return found


def tested(parts: Sequence[Pairing]) -> Findings:
    """Test all the pairs, with Holm's correction over all of them, and give the verdicts."""
    pairs = [pair for part in parts for pair in part.pairs]
    warnings = [warning for part in parts for warning in part.warnings]
    sides = {at: both for at, (_, both) in enumerate(pairs) if both}
    tests = [difference_test(theirs, ours, len(sides)) for ours, theirs in sides.values()]
    p_values, comparisons = [test.p_value for test in tests], [pair[0] for pair in pairs]
    hints = [IF_OTHER_CLUSTERS if part.is_own_task else "" for part in parts for _ in part.pairs]
    out_of_reach = None
    for at, test, p, level in zip(sides, tests, holm(p_values), holm_levels(p_values), strict=True):
        (ours, theirs), ends = sides[at], test.interval(level)
        gain = measure_of(comparisons[at].metric).gain(test.difference)
        comparisons[at] = replace(
            comparisons[at],
            baseline_value=ours.value,
            candidate_value=theirs.value,
            difference=test.difference,
            interval=ends,
            p_value=p,
            p_unadjusted=test.p_value,
            verdict=verdict_of(gain, p if ends else None),
            span=ours.span,
        )
        if not (ends or out_of_reach):
            out_of_reach = _out_of_reach(comparisons[at], level, len(tests)) + hints[at]
    settings = [setting for part in parts for setting in part.settings]
    return Findings(
        comparisons, settings, list(dict.fromkeys(filter(None, [*warnings, out_of_reach])))
    )


def other_audio(first: ScoredRun, second: ScoredRun) -> str | None:
    """Return the id of an item whose audio was not the same in two runs, if there is one."""
    if first.task.dataset.clips != second.task.dataset.clips:  # Few-shot examples enter the hash.
        return None
    for name, ours in first.predictions.rows.items():
        theirs = second.predictions.rows.get(name)
        if theirs is None or ours.failed or theirs.failed:
            continue
        for one, other in ((ours.audio_hash, theirs.audio_hash), (ours.spans, theirs.spans)):
            if one and other and one != other:
                return name
        # In a user's own task, no spans means the whole file. Another tool's rows have no hash.
        is_recorded = first.task.info.definition and ours.audio_hash and theirs.audio_hash
        if is_recorded and ours.spans != theirs.spans:
            return name
    return None


def _pairs(
    first: ScoredRun,
    second: ScoredRun,
    items: list[Item],
    names: tuple[str, str],
    metrics: Sequence[str],
) -> list[Pair]:
    scorer, own = first.task.scorer, {item.id: item for item in _narrowed_to(second, items)}
    ours = first.on_items(items).scores.statistics
    theirs = second.on_items([own[item.id] for item in items]).scores.statistics
    if not all(scorer.primary[0] in side for side in (ours, theirs)):
        return []
    if not metrics:
        metrics = list(scorer.primary)
        # Where the metric leaves out unparsed replies, a model could gain by refusing hard clips.
        trials = min(ours[metrics[0]].trials, theirs[metrics[0]].trials)
        if scorer.strict_metric and trials < len(items):
            metrics.append(scorer.strict_metric)
    pairs: list[Pair] = []
    for metric in metrics:
        a, b = _in_common_clusters(ours[metric], theirs[metric])
        about = Comparison(first.task.name, metric, *names)
        pairs.append((replace(about, items=len(items), clusters=a.count, unit=a.unit), (a, b)))
    return pairs


def _in_common_clusters(
    a: ClusteredStatistics, b: ClusteredStatistics
) -> tuple[ClusteredStatistics, ClusteredStatistics]:
    """Join the items that either run takes as dependent."""
    if a.members == b.members:
        return a, b
    links = [
        [("a", ours), ("b", theirs)] for ours, theirs in zip(a.members, b.members, strict=True)
    ]
    members = [(str(number),) for number in connected(links)]
    unit = min(a, b, key=lambda side: side.count).unit
    return replace(a, members=members, unit=unit), replace(b, members=members, unit=unit)


def _groups(items: Sequence[Item], column: str) -> dict[str, list[Item]]:
    cells = (
        {column: str(value)} if (value := i.columns.get(column)) is not None else {} for i in items
    )
    groups = positions_by(cells, column)
    if len(groups) > _MAX_GROUPS:
        raise InputError(
            f"The column {column!r} has {len(groups):,} values, and at most {_MAX_GROUPS} can be "
            f"tested. Give {option('by')} another column, or none."
        )
    return {name: [items[at] for at in positions] for name, positions in groups.items()}


def _out_of_reach(comparison: Comparison, level: float, tests: int) -> str:
    among = f" among {tests} comparisons" if tests > 1 else ""
    return (
        f"{comparison.task}: no gap can be significant{among}. That takes "
        f"{clusters_needed(level)} {comparison.unit}, and there are {comparison.clusters}. Use "
        f"data with more{', or compare less at once' if among else ''}."
    )


def _narrowed_to(run: ScoredRun, items: Sequence[Item]) -> list[Item]:
    """Return the run's own items, narrowed to the same selection as some other items."""
    sampling = run.task.sampling
    return sampling.with_ids(run.predictions.items, sampling.ids(items))


def _common_items(first: ScoredRun, second: ScoredRun) -> list[Item]:
    task = first.task
    questions = [
        (run.task.scorer.primary, {*run.task.prompt.answers.choices}, run.signature.get("choices"))
        for run in (first, second)
    ]
    if questions[0] != questions[1]:
        raise InputError(
            f"{first.label} and {second.label} answer different questions. Compare runs of one "
            f"{option('variant')}, with the same choices or scale, aliases and metric."
        )
    if name := other_audio(first, second):
        raise InputError(
            f"{first.label} and {second.label} ran on different data: the audio of {name!r} is "
            f"not the same. Run both with the same {option('data')} and {option('audio_dir')}."
        )
    items = task.sampling.complete(_narrowed_to(first, second.predictions.items))
    if not (items or first.signature.is_incomplete or second.signature.is_incomplete):
        raise InputError(
            f"{first.label} and {second.label} have no {task.info.noun} in common. Run both with "
            f"the same {option('category')} and {option('limit')}."
        )
    return items


def _changed_settings(first: ScoredRun, second: ScoredRun, candidate: str) -> list[dict[str, Any]]:
    was, now = _settings(first), _settings(second)
    return [
        {"task": first.task.name, "run": candidate, "setting": name}
        | {"baseline": was.get(name), "candidate": now.get(name)}
        for name in was | now
        if was.get(name) != now.get(name)
    ]


def _settings(run: ScoredRun) -> dict[str, Any]:
    predictions, record = run.predictions, run.record
    judge = predictions.judgement.judge if predictions.judgement else None
    identity = record.get("identity", {}) if record else {}
    settings = {
        "model": predictions.model,
        "model content": record and record["model"]["content"],
        **{f"model {name}": identity[name] for name in CLUES if name in identity},
        "model served": ", ".join(run.summary.details.get("served_models", ())) or None,
        "listeners": run.signature.get("listeners") or None,
        "precision": predictions.precision,
        "protocol": run.task.info.protocol,
        "condition": run.signature.get("condition") or None,
        "condition's samples": run.signature.get("samples") or None,
        "prompt": predictions.prompt + (f" {record['prompt']['sha256'][:7]}" if record else ""),
        **{name: str(value) for name, value in predictions.controls.items()},
        **(predictions.held_decoding or {}),
        "categories": (record and ", ".join(record["selection"]["categories"])) or None,
        "limit": record and record["selection"]["limit"],
        "resumed": run.signature.get("resumed") or None,
        "cut clips": sum(row.cut for row in predictions.rows.values()),
        "judge": judge and f"{judge['name']} {judge['id'][:7]}",
    }
    if record and record["invocations"]:
        versions = record["invocations"][-1].get("versions", {})
        settings |= {f"{name} version": version for name, version in versions.items()}
    return settings
