"""People and models meet on the items that both have answered."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from vocaleval.evaluation.analysis.paired import other_audio
from vocaleval.evaluation.report.standing import why_unranked
from vocaleval.evaluation.runs.load import TaskRun


def is_people(run: TaskRun) -> bool:
    """Tell whether listeners gave a run's answers."""
    return bool(run.signature.get("listeners"))


def on_peoples_items(models: Sequence[TaskRun], people: Sequence[TaskRun]) -> Iterator[TaskRun]:
    """Yield each model once more for each set of listeners that heard only some of its items."""
    for model in models:
        for shared in dict.fromkeys(_shared(model, listeners) for listeners in people):
            if shared and shared != _ids(model):
                yield _narrowed(model, shared)


def people_beside(model: TaskRun, people: Sequence[TaskRun]) -> Iterator[TaskRun]:
    """Yield the listeners who heard all of a model's items, as they score on those."""
    for listeners in people:
        if (shared := _shared(model, listeners)) and shared == _ids(model):
            yield listeners if shared == _ids(listeners) else _narrowed(listeners, shared)


def _ids(run: TaskRun) -> frozenset[str]:
    assert run.scored
    return frozenset(run.task.sampling.ids(run.scored.predictions.items))


def _shared(model: TaskRun, people: TaskRun) -> frozenset[str]:
    """Name the items that both answered, if they had the same question about the same audio."""
    if not (model.scored and people.scored) or why_unranked(model) or why_unranked(people):
        return frozenset()
    ours, theirs = (
        [run.task.name, run.task.info.protocol, run.data_fingerprint]
        + [run.signature.get(field) for field in ("choices", "metric", "condition")]
        for run in (model, people)
    )
    if ours != theirs or other_audio(model.scored, people.scored):
        return frozenset()
    return _ids(model) & _ids(people)


def _narrowed(run: TaskRun, ids: Collection[str]) -> TaskRun:
    assert run.scored
    scored = run.scored.on_items(run.task.sampling.with_ids(run.scored.predictions.items, ids))
    return replace(run, scored=scored, shown=None, whole=run.whole or run)
