"""Ranks that claim no more than the paired tests show."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from string import ascii_lowercase

from vocaleval.evaluation.analysis.paired import Comparison
from vocaleval.evaluation.core.display import format_p
from vocaleval.evaluation.report.boards.board import REFERENCE, BoardEntry
from vocaleval.metrics.measures import measure_of
from vocaleval.metrics.uncertainty.significance import BETTER, TOO_LITTLE_DATA, WORSE

_UNTESTED = "not tested, since its replies or its data could not be read"


def ranked(
    entries: Sequence[BoardEntry], metric: str, comparisons: Sequence[Comparison]
) -> list[BoardEntry]:
    """Give each entry the best and the worst place that it may have. They come in order of score.

    The best is one more than the number of entries that are shown to be better, and the worst
    follows from those that are shown to be worse. Both are then widened, if need be, so that a
    worse score never has a better place. A published figure has no replies to test, and so counts
    as better or worse by its score.
    """
    tests = _Tests(comparisons)
    contenders = [entry for entry in entries if entry.kind != REFERENCE and not entry.unranked]
    runs = [entry for entry in contenders if entry.run and entry.run.scored]

    def is_better(entry: BoardEntry, other: BoardEntry) -> bool:
        if entry.run and other.run:
            return tests.is_better(entry, other)
        return measure_of(metric).gain(entry.scores[metric].value - other.scores[metric].value) > 0

    best = [1 + sum(is_better(other, entry) for other in contenders) for entry in contenders]
    worst = [
        len(contenders) - sum(is_better(entry, other) for other in contenders)
        for entry in contenders
    ]
    letters, found = _letters(runs, tests), {}
    for at, entry in enumerate(contenders):
        found[id(entry)] = replace(
            entry,
            rank=min(best[at:]),
            rank_worst=max(worst[: at + 1]),
            verdict=_verdict(entry, runs, tests) if entry.run else "",
            letters=letters.get(entry.name, ()) if entry.run else (),
        )
    return [found.get(id(entry), entry) for entry in entries]


def _verdict(entry: BoardEntry, runs: Sequence[BoardEntry], tests: "_Tests") -> str:
    """Set a run against the nearest that is better, and against its neighbour."""
    at = next((at for at, run in enumerate(runs) if run is entry), None)
    if at is None:
        return _UNTESTED
    winners = [other for other in runs[:at] if tests.is_better(other, entry)]
    rivals = [*winners[-1:], runs[at - 1]] if at else runs[1:2]
    return "; ".join(dict.fromkeys(tests.verdict(entry, rival) for rival in rivals))


def _letters(runs: Sequence[BoardEntry], tests: "_Tests") -> dict[str, list[str]]:
    """Make a compact letter display: two runs share a letter unless they differ significantly."""
    groups = {frozenset(range(len(runs)))} if len(runs) > 1 else set()
    for (i, first), (j, second) in combinations(enumerate(runs), 2):
        if tests.is_better(first, second) or tests.is_better(second, first):
            mixed = {group for group in groups if {i, j} <= group}
            groups = groups - mixed | {group - {k} for group in mixed for k in (i, j)}
            groups = {group for group in groups if not any(group < other for other in groups)}
    named = [
        (ascii_lowercase[n % 26] * (n // 26 + 1), group)
        for n, group in enumerate(sorted(groups, key=sorted))
    ]
    return {
        run.name: [letter for letter, group in named if i in group] for i, run in enumerate(runs)
    }


class _Tests:
    """Each pair's test."""

    def __init__(self, comparisons: Sequence[Comparison]) -> None:
        self._tests = {frozenset((test.baseline, test.candidate)): test for test in comparisons}

    def is_better(self, entry: BoardEntry, other: BoardEntry) -> bool:
        test = self._tests.get(frozenset((entry.name, other.name)))
        return test is not None and test.verdict == (
            BETTER if test.candidate == entry.name else WORSE
        )

    def verdict(self, entry: BoardEntry, other: BoardEntry) -> str:
        test = self._tests[frozenset((entry.name, other.name))]
        if test.verdict == TOO_LITTLE_DATA or test.p_value is None:
            return f"tied with {other.name} ({test.verdict})"
        p = format_p(test.p_value)
        p = f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"
        if test.verdict not in (BETTER, WORSE):
            return f"tied with {other.name} ({test.verdict}, {p})"
        return f"{BETTER if self.is_better(entry, other) else WORSE} than {other.name} ({p})"
