"""Ranks that claim no more than the paired tests show."""

from collections.abc import Sequence
from dataclasses import replace

from vocaleval.evaluation.analysis.paired import BETTER, TOO_LITTLE_DATA, WORSE, Comparison
from vocaleval.evaluation.core.display import format_p
from vocaleval.evaluation.report.boards.values import REFERENCE, Entry


def ranked(
    entries: Sequence[Entry], metrics: Sequence[str], comparisons: Sequence[Comparison]
) -> list[Entry]:
    """Rank entries that are in the order of their scores on the first metric.

    A run shares the rank of the runs above it, until one that has that rank is significantly
    better. An entry without replies cannot be tested, and takes its place by its score.
    """
    tests = _Tests(metrics, comparisons)
    contenders = [entry for entry in entries if entry.kind != REFERENCE and not entry.unranked]
    runs = [entry for entry in contenders if entry.run and entry.run.scored]
    found: dict[int, Entry] = {}
    tied: list[Entry] = []
    for position, entry in enumerate(contenders, 1):
        if not any(entry is run for run in runs):
            value = entry.scores[metrics[0]].value
            rank = 1 + sum(other.scores[metrics[0]].value > value for other in contenders)
            verdict = "not tested, since its data was not found" if entry.run else ""
            found[id(entry)] = replace(entry, rank=rank, verdict=verdict)
            continue
        winner = next((other for other in tied if tests.is_better(other, entry)), None)
        # The run that decides its rank, and the one just above. The first run has one below.
        rivals = [winner or tied[0], tied[-1]] if tied else runs[1:2]
        verdict = "; ".join(dict.fromkeys(tests.verdict(entry, rival) for rival in rivals))
        if winner:
            tied = []
        place = found[id(tied[0])].rank if tied else position
        found[id(entry)] = replace(entry, rank=place, verdict=verdict)
        tied.append(entry)
    return [found.get(id(entry), entry) for entry in entries]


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
