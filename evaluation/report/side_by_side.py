"""A base model, its probes and its adapters in one figure, from whichever results have them."""

from collections.abc import Iterable, Iterator, Sequence

from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.analysis.signing import asking_fields
from vocaleval.evaluation.core.display import INTERVAL, Bars, Table, format_interval
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.signature import Signature, heard_fields
from vocaleval.evaluation.report.names import short_name
from vocaleval.evaluation.report.value import Mark, Report, Topic
from vocaleval.metrics.uncertainty.intervals import interval

ROLES = BASE, PROBE, ADAPTER = "base", "probe", "adapter"
SIDE_BY_SIDE = Topic(
    "side-by-side",
    "Base, probe and adapter",
    "is the cue there, and can the model learn to use it?",
    "The probe is a linear classifier on the base model's best layer. A probe that is far above "
    "the base shows a cue that the model does not use. An adapter that is far above the base "
    "shows that the model can be taught to.",
)
_NOTE = (
    "A category's bars are of the same clips, asked in the same way. Unparsed replies count as "
    "wrong. Lines are 95% intervals, each on its own."
)


def marks_of(run: ScoredRun) -> list[Mark]:
    """Return a run's accuracy in each category, if its model has a fingerprint."""
    content, scores = run.record and run.record["model"]["content"], run.scores
    if not (content and run.task.info.has_categories and "accuracy" in scores.statistics):
        return []
    if run.signature.is_incomplete:
        return []
    is_adapter = content.startswith("adapter ")
    base = content.partition(" on ")[2] if is_adapter else content
    asking, marks = asking_fields(run.task, run.predictions), []
    for category, positions in scores.groups.get("category", {}).items():
        items = [run.predictions.items[at] for at in positions]
        heard = heard_fields([run.predictions.row(item) for item in items])
        labels = sorted((item.id, item.columns["label"]) for item in items)
        accuracy = scores.statistics["accuracy"].part(positions)
        ends = interval(accuracy)
        marks.append(
            Mark(
                task=run.task.folder_name,
                base=base,
                category=category,
                setting=digest([labels, heard, asking])[:16],
                role=ADAPTER if is_adapter else BASE,
                model=short_name(str(run.predictions.model)),
                content=content,
                chance=run.task.scorer.chance,
                accuracy=accuracy.value,
                interval=ends.ends if ends else None,
            )
        )
    return marks


def side_by_side(marks: Iterable[Mark]) -> Iterator[Report | str]:
    """Yield a report for each base model that has all three roles, or a note on why it has none."""
    for own in _grouped(marks, "base"):
        if not _has_all_roles(own):
            continue
        name = next(mark["model"] for mark in own if mark["role"] == BASE)
        alike = list(filter(_has_all_roles, _grouped(own, "task", "category", "setting")))
        for task in dict.fromkeys(category[0]["task"] for category in alike):
            yield _report(task, name, [one for one in alike if one[0]["task"] == task])
        if not alike:
            yield (
                f"{name} is not shown beside its probes and adapters, since they were not tested "
                "on the same clips of any category with the same prompt and decoding."
            )


def _grouped(marks: Iterable[Mark], *keys: str) -> list[list[Mark]]:
    groups: dict[tuple[object, ...], list[Mark]] = {}
    for mark in marks:
        groups.setdefault(tuple(map(mark.get, keys)), []).append(mark)
    return list(groups.values())


def _has_all_roles(marks: Sequence[Mark]) -> bool:
    return {mark["role"] for mark in marks} == set(ROLES)


def _report(task: str, model: str, categories: Sequence[Sequence[Mark]]) -> Report:
    shown: list[tuple[str, Mark]] = []
    for marks in categories:
        for role in ROLES:
            # Several results may hold one model's answers.
            own = [
                same[0] for same in _grouped(marks, "role", "content") if same[0]["role"] == role
            ]
            for mark in own:
                which = f" {mark['model']}" if len(own) > 1 else ""
                shown.append((f"{mark['category']}: {role}{which}", mark))
    bars = [(name, mark["accuracy"], mark["interval"]) for name, mark in shown]
    tones = [ROLES.index(mark["role"]) for _, mark in shown]
    rows = [[name, f"{value:.1%}", format_interval(ends)] for name, value, ends in bars]
    settings = digest([task, [marks[0]["setting"] for marks in categories]])[:7]
    return Report(
        f"{task}: {model}",
        {"model": model},
        Signature.of(f"{task.partition('@')[0]}@{SIDE_BY_SIDE.name}", {"settings": settings}),
        [Table(["category", "accuracy", INTERVAL], [rows])],
        [Bars("accuracy by category", bars, shown[0][1]["chance"], _NOTE, tones=tones)],
        leads_with_plots=True,
    )
