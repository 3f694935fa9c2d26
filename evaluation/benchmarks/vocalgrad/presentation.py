"""VocalGrad's results as tables and plots."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from vocaleval.evaluation.analysis.presentation import breakdown_plots, class_plots
from vocaleval.evaluation.benchmarks.vocalgrad.published import HUMAN_ACCURACY
from vocaleval.evaluation.benchmarks.vocalgrad.variants import Variant
from vocaleval.evaluation.core.display import (
    INTERVAL,
    Bars,
    Heatmap,
    HeatmapCell,
    Plot,
    Table,
    format_interval,
    format_metric,
)
from vocaleval.evaluation.core.scores import Scores, Summary
from vocaleval.evaluation.core.task import Scorer
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.vocalgrad import CATEGORIES, TIERS

_OFF_DIAGONAL = (
    "Only there does the question fit the clip, and is high good. Elsewhere 50% is best: a high "
    "cell means that the model reports a change that it was not asked about."
)


def accuracy_tables(scorer: Scorer, summary: Summary) -> list[Table]:
    """Show each category beside chance and, under the main protocol, the human accuracy."""
    if "cross_attribute" in summary.breakdowns:
        return [_cross_attribute_table(summary)]
    (table,) = category_tables(scorer, summary)
    categories, notes = list(summary.breakdowns.get("by_category", {})), []
    _insert_column(table, "chance", lambda _: "50.0%")
    if "variant" not in summary.details:
        _insert_column(table, "human", lambda name: _human(categories if name == "all" else [name]))
        notes.append("Human: published by Ryu and Yanaka, on 50 official clips per category.")
    if (both := summary.details.get("twins_both_right")) is not None:
        count = summary.details["n_twins"]
        notes.append(f"Minimal pairs (up and down) both right: {both:.1%} of {count:,}.")
    return [replace(table, note="\n".join(notes))]


def category_tables(scorer: Scorer, summary: Summary, note: str = "") -> list[Table]:
    """Show the primary metric in each category and paraphrase, and then overall."""
    key, intervals = scorer.primary[0], summary.details.get("intervals_by_category", {})

    def line(name: str, scores: Mapping[str, Any], ends: Sequence[float] | None) -> list[str]:
        cells = [name, f"{scores['n_rows']:,}", format_metric(key, scores[key])]
        if summary.intervals:
            cells.append(format_interval(ends))
        return [*cells, f"{scores['n_unparsed'] / scores['n_rows']:.1%}"]

    parts = (summary.breakdowns.get(name, {}) for name in ("by_category", "by_prompt_variant"))
    sections = [[line(n, s, intervals.get(n)) for n, s in part.items()] for part in parts if part]
    sections.append([line("all", summary.metrics, summary.intervals.get(key))])
    columns = ["category", "clips", key, *([INTERVAL] if summary.intervals else []), "unparsed"]
    return [Table(columns, sections, note)]


def plots(scorer: Scorer, summary: Summary) -> list[Plot]:
    """Plot the primary metric by category, curve and paraphrase, and any classes."""
    if matrix := summary.breakdowns.get("cross_attribute"):
        rows = [(name, cells[name], None) for name, cells in matrix.items() if name in cells]
        return [Bars("accuracy on the diagonal by category", rows, scorer.chance)] if rows else []
    columns = ("category", "curve", "prompt_variant")
    return [
        *breakdown_plots(summary, scorer.primary[0], columns, scorer.chance),
        *class_plots(summary),
    ]


def accuracy_grids(design: Variant, items: Sequence[Item], scores: Scores) -> list[Plot]:
    """Plot accuracy by category and tier, and by what changes and what is asked."""
    grids: list[Plot] = []
    chance = 1 / len(design.answers.choices)
    if "prompt_attribute" in design.stratify_by:
        grids.append(_cross_attribute_grid(items, scores, chance))
        items = [i for i in items if i.columns["actual_attribute"] == i.columns["prompt_attribute"]]
    if any(item.columns.get("tier") for item in items):
        grids.append(_grid(items, scores, "category", "tier", chance))
    return grids


def _cross_attribute_grid(items: Sequence[Item], scores: Scores, chance: float) -> Heatmap:
    """Colour any distance from chance off the diagonal as a fault."""
    grid = _grid(items, scores, "actual_attribute", "prompt_attribute", chance)

    def marked(cell: HeatmapCell, is_diagonal: bool) -> HeatmapCell:
        shade = cell.shade if is_diagonal else -abs(cell.shade)
        return cell._replace(shade=shade, is_outlined=is_diagonal)

    rows = {
        name: [c and marked(c, asked == name) for asked, c in zip(grid.columns, cells, strict=True)]
        for name, cells in grid.rows.items()
    }
    note = (
        "Rows are what changes in the clip, and columns what is asked. Outlined cells are the "
        f"diagonal. {_OFF_DIAGONAL} Blue (dark in print) is good, and orange (light) is a fault."
    )
    return Heatmap("Cross-attribute accuracy", grid.columns, rows, note, "changes", "asked", True)


def _insert_column(table: Table, heading: str, cell: Callable[[str], str]) -> None:
    """Add a column before the last, given a function from a row's name to its cell."""
    table.columns.insert(-1, heading)
    for row in table.rows:
        row.insert(-1, cell(row[0]))


def _human(categories: Sequence[str]) -> str:
    if not (categories and HUMAN_ACCURACY.keys() >= set(categories)):
        return "-"
    return f"{fmean(HUMAN_ACCURACY[name] for name in categories):.1%}"


def _cross_attribute_table(summary: Summary) -> Table:
    names, metrics, matrix = CATEGORIES, summary.metrics, summary.breakdowns["cross_attribute"]

    def cell(name: str, asked: str) -> str:
        text = f"{matrix[name][asked]:.0%}" if asked in matrix[name] else "-"
        return f"[{text}]" if asked == name else text

    rows = [
        [f"{names.index(name) + 1} {name}" if name in names else name]
        + [cell(name, asked) for asked in names]
        for name in _in_order(matrix)
    ]
    means = (
        f"{key} {format_metric(key, metrics[key])}"
        for key in ("diagonal_mean", "off_diagonal_mean")
    )
    ends = format_interval(summary.intervals.get("diagonal_mean"), "none")
    note = (
        "Rows are what changes in the clip. Columns are what is asked: "
        f"{', '.join(f'{at} {name}' for at, name in enumerate(names, 1))}.\n"
        f"Brackets mark the diagonal. {_OFF_DIAGONAL}\n"
        f"{', '.join(means)}. The diagonal's interval: {ends}."
    )
    return Table(["changed", *map(str, range(1, len(names) + 1))], [rows], note)


def _in_order(names: Iterable[str]) -> list[str]:
    order = {name: at for at, name in enumerate((*TIERS, *CATEGORIES))}
    return sorted(dict.fromkeys(names), key=lambda name: order.get(name, len(order)))


def _grid(items: Sequence[Item], scores: Scores, down: str, across: str, chance: float) -> Heatmap:
    cells: dict[tuple[str, str], list[bool]] = {}
    for item in items:
        place = (item.columns.get(down) or "unknown", item.columns.get(across) or "none")
        cells.setdefault(place, []).append(bool(scores.items[item.id].correct))

    def cell(correct: list[bool] | None) -> HeatmapCell | None:
        if not correct:
            return None
        share = fmean(correct)
        shade = (share - chance) / (1 - chance if share >= chance else chance)
        return HeatmapCell(share, f"{share:.0%}", shade)

    names, columns = _in_order(name for name, _ in cells), _in_order(name for _, name in cells)
    rows = {name: [cell(cells.get((name, column))) for column in columns] for name in names}
    note = "In colour, blue is above chance, and orange below."
    return Heatmap(f"accuracy by {down} and {across}", columns, rows, note, down, across)
