"""Ranks that claim no more than the paired tests show."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from string import ascii_lowercase

from vocaleval.evaluation.analysis.paired import BETTER, TOO_LITTLE_DATA, WORSE, Comparison
from vocaleval.evaluation.core.display import format_p
from vocaleval.evaluation.report.boards.values import REFERENCE, Entry

_UNTESTED = "not tested, since its replies or its data could not be read"


def ranked(
    entries: Sequence[Entry], metrics: Sequence[str], comparisons: Sequence[Comparison]
) -> list[Entry]:
    """Rank entries that are in the order of their scores on the first metric.

    A run shares the rank of the runs above it, until one that has that rank is significantly
    better. An entry without replies cannot be tested, and takes its place by its score. No rank
    is shared across such an entry, which would put a run ahead of a higher score.
    """
    tests = _Tests(metrics, comparisons)
    contenders = [entry for entry in entries if entry.kind != REFERENCE and not entry.unranked]
    runs = [entry for entry in contenders if entry.run and entry.run.scored]
    letters = _letters(runs, tests)
    found: dict[int, Entry] = {}
    tied: list[Entry] = []
    above: Entry | None = None
    for position, entry in enumerate(contenders, 1):
        if not any(entry is run for run in runs):
            value = entry.scores[metrics[0]].value
            rank = 1 + sum(other.scores[metrics[0]].value > value for other in contenders)
            found[id(entry)] = replace(entry, rank=rank, verdict=_UNTESTED if entry.run else "")
            tied = []
            continue
        winner = next((other for other in tied if tests.is_better(other, entry)), None)
        # The run that decides its rank, and the one just above. The first run has one below.
        rivals = [winner or (tied[0] if tied else above), above] if above else runs[1:2]
        verdict = "; ".join(dict.fromkeys(tests.verdict(entry, rival) for rival in rivals))
        if winner:
            tied = []
        place = found[id(tied[0])].rank if tied else position
        found[id(entry)] = replace(entry, rank=place, verdict=verdict, letters=letters[entry.name])
        tied.append(entry)
        above = entry
    return [found.get(id(entry), entry) for entry in entries]


def _letters(runs: Sequence[Entry], tests: "_Tests") -> dict[str, list[str]]:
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
    """Each pair's test on the first of some metrics that it was tested on."""

    def __init__(self, metrics: Sequence[str], comparisons: Sequence[Comparison]) -> None:
        self._tests = {
            frozenset((test.baseline, test.candidate)): test
            for metric in reversed(metrics)
            for test in comparisons
            if test.metric == metric
        }

    def is_better(self, entry: Entry, other: Entry) -> bool:
        test = self._tests[frozenset((entry.name, other.name))]
        return test.verdict == (BETTER if test.candidate == entry.name else WORSE)

    def verdict(self, entry: Entry, other: Entry) -> str:
        test = self._tests[frozenset((entry.name, other.name))]
        if test.verdict == TOO_LITTLE_DATA:
            return f"tied with {other.name} ({test.verdict})"
        p = format_p(test.p_value)
        p = f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"
        if test.verdict not in (BETTER, WORSE):
            return f"tied with {other.name} ({test.verdict}, {p})"
        return f"{BETTER if self.is_better(entry, other) else WORSE} than {other.name} ({p})"
