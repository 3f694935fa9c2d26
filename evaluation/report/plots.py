"""A run's plots, as values. The templates draw these as tables, which suit any screen or theme."""

from collections import Counter
from collections.abc import Sequence

from vocaleval.evaluation.analysis import presentation
from vocaleval.evaluation.core.display import Bars, Cell, Heatmap, Plot
from vocaleval.evaluation.core.scores import ItemScore, Scores, Summary
from vocaleval.evaluation.core.task import Task

_NO_ANSWER = "unparsed"
_MAX_ROWS = 24


def plots_of(task: Task, summary: Summary, scores: Scores | None) -> list[Plot]:
    """Return every plot of a run. Without its scores, only those of the summary."""
    plots = presentation.plots_of(task.scorer, summary)
    if scores is None:
        return plots
    plots[1:1] = scores.plots
    items, choices = list(scores.items.values()), task.prompt.answers.choices
    counts = Counter(item.prediction or _NO_ANSWER for item in items)
    if task.scorer.is_ranked and 0 < len(choices) <= _MAX_ROWS:
        plots.append(_confusion(choices, items))
    elif len(counts) <= _MAX_ROWS:
        rows = [(name[:60], count / len(items), None) for name, count in counts.most_common()]
        plots.append(Bars("Answers given", rows))
    return plots


def _confusion(choices: Sequence[str], items: Sequence[ItemScore]) -> Heatmap:
    counts = Counter((label, item.prediction) for item in items for label in item.accepted)
    rows: dict[str, list[Cell | None]] = {}
    for label in choices:
        found = [counts[label, prediction] for prediction in (*choices, None)]
        rows[label] = [Cell(count, f"{count:,}", count / (sum(found) or 1)) for count in found]
    note = "Rows are the right answer, and columns the model's."
    if counts.total() > len(items):
        note += " An item with several right answers counts under each."
    return Heatmap("Confusion", [*choices, _NO_ANSWER], rows, note, "label", "answer")
