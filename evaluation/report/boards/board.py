"""A leaderboard as a value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from vocaleval.evaluation.analysis.paired import Comparison
from vocaleval.evaluation.core.display import Bars
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.report.standing import Unranked
from vocaleval.evaluation.runs.load import TaskRun

RUN, PUBLISHED, REFERENCE = "run", "published", "reference"


@dataclass(frozen=True)
class BoardScore:
    """A metric's value, with any 95% interval."""

    value: float
    interval: Sequence[float] | None = None


@dataclass(frozen=True)
class BoardEntry:
    """A row.

    Attributes:
        name: What tells it apart.
        kind: A ``run``, a ``published`` model, or a ``reference`` such as chance or people.
        scores: By metric. An unfinished run has none.
        by_category: The score in each category or class.
        marks: What sets it apart from the board's standard, each in a few words.
        credit: Who published it.
        run: The run behind it.
        coverage: The share of that run's items with an answer that could be read.
        unranked: Why that run has no rank.
        rank: The best place that the tests allow it.
        rank_worst: The worst.
        verdict: What the paired tests say of it and its neighbours.
        letters: Two tested runs share a letter unless one is significantly better.
    """

    name: str
    kind: str
    scores: Mapping[str, BoardScore]
    by_category: Mapping[str, BoardScore] = field(default_factory=dict)
    marks: Sequence[str] = ()
    credit: str = ""
    run: TaskRun | None = None
    coverage: float | None = None
    unranked: Unranked | None = None
    rank: int | None = None
    rank_worst: int | None = None
    verdict: str = ""
    letters: Sequence[str] = ()

    @property
    def caveats(self) -> list[str]:
        """A run's marks that need a footnote: all but its status and ``official``."""
        status = self.unranked and self.unranked.status
        return [mark for mark in self.marks if self.run and mark not in ("official", status)]


@dataclass(frozen=True)
class Board:
    """Scores that can be compared: of one task, on the same items, under the same protocol.

    Attributes:
        task: The task.
        title: Says what the board holds, and differs from every other board's.
        metrics: The metrics to show, starting with the one that ranks.
        entries: The best first. Runs without a rank come last.
        comparisons: The paired tests between its runs.
        category_title: What the entries' ``by_category`` measures.
        notes: How to read it.
        chance: What guessing scores on the metric that ranks.
    """

    task: Task
    title: str
    metrics: Sequence[str]
    entries: Sequence[BoardEntry]
    comparisons: Sequence[Comparison] = ()
    category_title: str = ""
    notes: Sequence[str] = ()
    chance: float | None = None

    @property
    def runs(self) -> list[TaskRun]:
        """Its runs, in the order of the entries. Each is whole, even if only a part is ranked."""
        return [entry.run.whole or entry.run for entry in self.entries if entry.run]

    @property
    def categories(self) -> list[str]:
        """The categories that any entry has a score for, in the runs' order if there are runs."""
        entries = sorted(self.entries, key=lambda entry: entry.kind != RUN)
        return list(dict.fromkeys(name for entry in entries for name in entry.by_category))

    @property
    def category_metric(self) -> str:
        """The metric of the entries' ``by_category``."""
        return self.category_title.partition(" by ")[0]

    @property
    def bars(self) -> Bars:
        """Every entry's score on the metric that ranks, for an axis that holds them all."""
        metric = self.metrics[0]
        scores = ((entry.name, entry.scores.get(metric)) for entry in self.entries)
        return Bars(metric, [(name, s.value, s.interval) for name, s in scores if s], metric=metric)

    @property
    def has_unanswered(self) -> bool:
        """True if some run's coverage is under 100%."""
        return any(entry.coverage not in (None, 1) for entry in self.entries)

    @property
    def has_published(self) -> bool:
        """True if it has the published models, and not only a figure for reference."""
        return any(entry.kind == PUBLISHED for entry in self.entries)

    @property
    def credits(self) -> list[str]:
        """The sources of its published figures, which entries cite by number."""
        return list(dict.fromkeys(entry.credit for entry in self.entries if entry.credit))

    @property
    def meanings(self) -> dict[str, str]:
        """A sentence on each of its metrics."""
        known = self.task.scorer.meanings
        return {metric: known[metric] for metric in self.metrics if metric in known}

    @property
    def signatures(self) -> dict[str, list[str]]:
        """Each signature of a finished run, with the names of the runs that have it."""
        found: dict[str, list[str]] = {}
        for run in (entry.run for entry in self.entries):
            if run and not run.is_unfinished:
                found.setdefault(run.summary.signature, []).append(run.name)
        return found

    def rank_of(self, entry: BoardEntry) -> str:
        """Show an entry's places: one, a tie such as ``=2``, or a range such as ``1-3``."""
        best, worst = entry.rank, entry.rank_worst
        if best is None or worst is None:
            return ""
        if best == worst:
            return str(best)
        tied = sum((other.rank, other.rank_worst) == (best, worst) for other in self.entries)
        return f"={best}" if tied == worst - best + 1 else f"{best}-{worst}"

    def marks_of(self, entry: BoardEntry) -> list[str]:
        """List an entry's marks, with the number of its source if it is published."""
        if not entry.credit:
            return list(entry.marks)
        return [f"published [{self.credits.index(entry.credit) + 1}]", *entry.marks]
