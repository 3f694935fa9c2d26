"""From runs to leaderboards, with the published figures and the baselines that belong on each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vocaleval.evaluation.analysis.presentation import chance_of, plots_of, served_as, status_of
from vocaleval.evaluation.core.display import Bars
from vocaleval.evaluation.core.task import PublishedScore, Task
from vocaleval.evaluation.report.boards import groups
from vocaleval.evaluation.report.boards.board import (
    PUBLISHED,
    REFERENCE,
    RUN,
    Board,
    BoardEntry,
    BoardScore,
)
from vocaleval.evaluation.report.boards.people import is_people
from vocaleval.evaluation.report.boards.ranking import ranked
from vocaleval.evaluation.report.standing import Unranked, coverage_of, why_unranked
from vocaleval.evaluation.runs.load import TaskRun
from vocaleval.metrics.measures import measure_of

_PUBLISHED_MARKS = {"human": ["people"], "tuned": ["fine-tuned"], "baseline": ["baseline"]}
_USUAL_SETTINGS = ("official", "choices", "unknown", "full", "greedy-")
# The board's title, or the run's status, has these.
_UNMARKED = (
    "data",
    "items",
    "clips",
    "prompt",
    "variant",
    "choices",
    "metric",
    "judge",
    "unit",
    "parser",
    "version",
)
_COVERAGE = "Coverage is the share of {}."
_TIES = (
    "Ranks follow paired tests over clusters of items, such as speakers, at the 5% level with "
    "Holm's correction over all pairs. An equals sign marks a tie, and a range gives the places "
    "that the tests leave open."
)
_PEOPLE = (
    "A row that counts its listeners has the mean listener's score. Its interval and its tests are "
    "over both the listeners and the clusters."
)
_NO_INTERVAL = (
    "A score has no interval if its items have fewer than five clusters, such as speakers."
)
_NOT_TESTED = "not tested"
_NO_REPLIES = (
    "A run marked 'not tested' ties with every run, since its replies or its data could not be "
    "read."
)
_BY_SCORE = "Published figures come without replies, so they are placed by their scores alone."
_APART = (
    "These are on the official data, under the authors' own protocol. No run here followed that, "
    "so none is ranked against them."
)


def boards_of(runs: Sequence[TaskRun], *, with_published: bool) -> list[Board]:
    """Give each set of comparable runs a board.

    Published figures join the runs that had their data and protocol. With ``with_published``, a
    task that has no such run gets a board of those figures alone.
    """
    found = groups.groups_of(runs)
    boards = list(map(_board, found, groups.titles_of(found)))
    if not with_published:
        return boards
    complete = []
    for name in dict.fromkeys(board.task.name for board in boards):
        own = [board for board in boards if board.task.name == name]
        complete += own
        task = next((board.task for board in own if board.task.info.published), None)
        if task and not any(board.has_published for board in own):
            complete.append(published_board(task, _APART))
    return complete


def published_board(task: Task, *notes: str) -> Board:
    """Return a task's published figures, with no run among them and no rank."""
    metrics, chance = task.scorer.primary, task.scorer.chance
    entries = [*map(_published_entry, task.info.published), *_chance(chance, metrics[0])]
    title, by_category = f"{task.name}: published figures", f"{metrics[0]} by category"
    entries = _by_score(entries, metrics[0])
    return Board(task, title, metrics, entries, (), by_category, notes, chance)


def _board(group: groups.Group, title: str) -> Board:
    task, scorer = group.example.task, group.example.task.scorer
    metrics = [*filter(None, [scorer.strict_metric]), *scorer.primary]
    entries = [_run_entry(run, metrics, has_rivals=len(group.runs) > 1) for run in group.runs]
    covered = scorer.covered or f"{task.info.noun} with an answer that could be read"
    notes = [_COVERAGE.format(covered)]
    scores = (entry.scores[metrics[0]] for entry in entries if metrics[0] in entry.scores)
    if scorer.is_ranked and not all(score.interval for score in scores):
        notes.append(_NO_INTERVAL)
    plots = filter(None, map(_category_plot, group.runs))
    by_category = next((plot.title for plot in plots), "")
    if task.judge and any("cost" in run.summary.details for run in group.runs):
        notes.append("Costs leave out the judge.")
    if not scorer.is_ranked:
        notes.append("No value is better than another, so there is no ranking.")
        return Board(task, title, metrics, entries, (), by_category, notes)
    entries += map(_published_entry, _published_beside(group.example))
    chance = chance_of(scorer, group.example.summary)
    entries += [*_majority(group.runs, metrics), *_chance(chance, metrics[0])]
    comparisons = group.comparisons(metrics[0])
    entries = ranked(_by_score(entries, metrics[0]), metrics[0], comparisons)
    if measure_of(metrics[0]).lower_is_better:
        notes.insert(0, f"A lower {metrics[0]} is better.")
    if len(metrics) > 1:
        notes.insert(0, f"Ranks and verdicts are by {metrics[0]}.")
    if comparisons:
        notes.append(_TIES)
    if any(map(is_people, group.runs)):
        notes.append(_PEOPLE)
    if any(_NOT_TESTED in entry.marks for entry in entries):
        notes.append(_NO_REPLIES)
    if any(entry.kind == PUBLISHED for entry in entries):
        notes.append(_BY_SCORE)
    return Board(task, title, metrics, entries, comparisons, by_category, notes, chance)


def _published_beside(run: TaskRun) -> list[PublishedScore]:
    """Return all the figures for an official run, and for a subset, those measured on it."""
    published = [s for s in run.task.info.published if s.protocol == run.task.info.protocol]
    if run.summary.official:
        return published
    is_same_audio = run.summary.details["scope"]["data"] == "official" and not run.task.condition
    return [s for s in published if is_same_audio and s.subset == run.signature.get("items")]


def _by_score(entries: Sequence[BoardEntry], metric: str) -> list[BoardEntry]:
    gain = measure_of(metric).gain

    def place(entry: BoardEntry) -> tuple[bool, float]:
        score = entry.scores.get(metric)
        return entry.unranked is not None, -gain(score.value) if score else math.inf

    return sorted(entries, key=place)


def _run_entry(run: TaskRun, metrics: Sequence[str], *, has_rivals: bool) -> BoardEntry:
    unranked, summary = why_unranked(run), run.summary
    marks = list(_marks(run, unranked))
    if has_rivals and run.scored is None:
        marks.append(_NOT_TESTED)
    entry = BoardEntry(
        run.name, RUN, {}, marks=marks, run=run, coverage=coverage_of(run), unranked=unranked
    )
    if run.is_unfinished:
        return entry
    scores = {
        metric: BoardScore(value, summary.intervals.get(metric))
        for metric in metrics
        if (value := summary.metrics.get(metric)) is not None
    }
    plot = _category_plot(run)
    by_category = {name: BoardScore(value, ends) for name, value, ends in plot.rows} if plot else {}
    return replace(entry, scores=scores, by_category=by_category)


def _category_plot(run: TaskRun) -> Bars | None:
    """Return a task's first plot, which is by its categories or else by its classes."""
    first = next(iter(plots_of(run.task.scorer, run.summary)), None)
    return first if isinstance(first, Bars) else None


def _marks(run: TaskRun, unranked: Unranked | None) -> Iterator[str]:
    """Name a run's state, and each setting that is not the standard one."""
    summary = run.summary
    if unranked:
        yield unranked.status
    if summary.details["scope"] == {"data": "official", "sample_size": None} and not unranked:
        yield status_of(summary)
    if served := served_as(summary):
        yield served
    signature = run.signature.without(*_UNMARKED, *(["replies"] if unranked else []))
    for name, value in signature.fields.items():
        if not (name in ("decoding", "audio") and value.startswith(_USUAL_SETTINGS)):
            yield f"{name}: {value}"


def _published_entry(score: PublishedScore) -> BoardEntry:
    """People and baselines are shown for reference, and are not ranked."""
    return BoardEntry(
        score.name,
        REFERENCE if score.kind in ("human", "baseline") else PUBLISHED,
        {metric: BoardScore(value) for metric, value in score.metrics.items()},
        {name: BoardScore(value) for name, value in score.by_category.items()},
        _PUBLISHED_MARKS.get(score.kind, []),
        score.credit,
    )


def _majority(runs: Sequence[TaskRun], metrics: Sequence[str]) -> list[BoardEntry]:
    majority = runs[0].summary.details.get("majority_baseline", {})
    scores = {metric: BoardScore(majority[metric]) for metric in metrics if metric in majority}
    return [BoardEntry("Majority answer", REFERENCE, scores)] if scores else []


def _chance(chance: float | None, metric: str) -> list[BoardEntry]:
    return [] if chance is None else [BoardEntry("Chance", REFERENCE, {metric: BoardScore(chance)})]
