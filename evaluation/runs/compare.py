"""Pairing the tasks of several runs with the baseline's, and testing each pair."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vocaleval._errors import InputError, unknown_name
from vocaleval._keywords import option
from vocaleval.evaluation.analysis.gate import gate_failures
from vocaleval.evaluation.analysis.paired import Findings, Pairing, paired, tested
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.runs.load import TaskRun
from vocaleval.evaluation.storage import layout
from vocaleval.loaders.tables import normalise_name

#: What to call a run, and its tasks.
NamedRun = tuple[str, Sequence[TaskRun]]


def compare_runs(
    baseline: NamedRun,
    candidates: Sequence[NamedRun],
    by: Sequence[str] = (),
    *,
    gate: bool = False,
    margin: float | None = None,
) -> Findings:
    """Compare each candidate with the baseline, on every task that both have run.

    Without ``by``, the gate tests the groups that each task's own results are broken down by.
    """
    (baseline_name, ours), parts = baseline, []
    baselines: dict[TaskRun, ScoredRun] = {}
    wanted = [normalise_name(str(column)) for column in by]
    for name, theirs in candidates:
        pairs, found = list(_pairs(ours, theirs)), []
        matched = {run for pair in pairs for run in pair}
        if lone := ", ".join(run.label for run in (*ours, *theirs) if run not in matched):
            lacking = [
                f"{name} has no {run.task.folder_name}." for run in ours if run not in matched
            ]
            warning = f"These have no counterpart, and are left out: {lone}."
            found.append(Pairing(warnings=[warning], untested=lacking))
        for first, second in pairs:
            _require_same_data(first, second)
            if first not in baselines:
                baselines[first] = first.open()
            if not (second.scored or second.data or second.has_file(layout.ITEMS)):
                # The data is the same, so it need not still be where the candidate found it.
                second = replace(second, data=str(baselines[first].dataset.source))
            base = baselines[first]
            columns = [column for column in wanted if column in _columns(base)]
            if gate and not wanted:
                columns = list(base.scores.groups)
            found.append(paired(base, second.open(), (baseline_name, name), columns))
        if not any(part.pairs for part in found):
            reason = " ".join(found[-1].warnings[-1:])
            raise InputError(
                f"{baseline_name} and {name} have no scored task in common. {reason} Run the "
                "same task in both, or give each task's own folder."
            )
        parts += found
    known = [
        *dict.fromkeys(column for run in baselines.values() for column in _columns(run)),
        "none",
    ]
    for column in wanted:
        if column not in known:
            raise unknown_name(option("by").rstrip("="), column, known)
    findings = tested(parts)
    if not gate:
        return findings
    untested = [f"Not settled: {reason}" for part in parts for reason in part.untested]
    return replace(findings, failures=[*gate_failures(findings.comparisons, margin), *untested])


def _columns(run: ScoredRun) -> list[str]:
    return list(run.predictions.items[0].columns)


def _pairs(ours: Sequence[TaskRun], theirs: Sequence[TaskRun]) -> Iterator[tuple[TaskRun, TaskRun]]:
    """Match runs of one task, protocol and condition, or else where only one match is possible."""
    for run in ours:
        same_protocol = [o for o in theirs if o.task.folder_name == run.task.folder_name]
        if same_protocol:
            yield run, _with_same_folder_name(run, same_protocol)
            continue
        for key in (_without_condition, lambda one: one.task.name):
            own, other = ([r for r in side if key(r) == key(run)] for side in (ours, theirs))
            if len(own) == len(other) == 1:
                yield run, other[0]
                break


def _without_condition(run: TaskRun) -> str:
    return replace(run.task, condition=None).folder_name


def _with_same_folder_name(run: TaskRun, others: Sequence[TaskRun]) -> TaskRun:
    """Pick by folder name among runs of one protocol, such as the conditions of an audit."""
    name = run.folder and run.folder.name
    return next((o for o in others if o.folder and o.folder.name == name), others[0])


def _require_same_data(first: TaskRun, second: TaskRun) -> None:
    if first.data_fingerprint == second.data_fingerprint:
        return
    cause = f"{first.data_source} and {second.data_source}"
    if first.data_source == second.data_source:
        cause = f"other rows or labels of {first.data_source}"
    raise InputError(
        f"{first.label} and {second.label} ran on different data ({cause}), so their scores "
        "cannot be compared. Run both on the same data."
    )
