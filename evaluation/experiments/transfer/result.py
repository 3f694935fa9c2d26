"""What ``transfer`` returns, and its matrix beside the one that VocalGrad's authors published."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

from vocaleval.evaluation.core.display import (
    INTERVAL,
    Heatmap,
    HeatmapCell,
    Table,
    format_difference,
    format_interval,
    format_metric,
    format_p,
)
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.report.side_by_side import BASE
from vocaleval.evaluation.report.value import Mark, Report, Topic
from vocaleval.evaluation.result import ExperimentResult
from vocaleval.evaluation.tasks.registry import get_task

if TYPE_CHECKING:
    from pandas import DataFrame

Cell = Mapping[str, Any]

_COLUMNS = [
    *("trained_on", "tested_on", "accuracy", "interval", "difference", "difference_interval"),
    *("p_value", "verdict", "parsed", "base_accuracy", "base_parsed"),
]
_READING = (
    "Each row is an adapter, and each column a test. Outlined cells test what was trained. Colour "
    "is the distance from chance, 50%: blue (dark in print) is above, and orange (light) is below, "
    "where the adapter gives the opposite answer. Unparsed replies count as wrong, but add no "
    "colour. Ranges are 95% intervals."
)


@dataclass(frozen=True, kw_only=True)
class Transfer(ExperimentResult):
    """What ``transfer`` found. ``transfer.json`` holds the same fields.

    Attributes:
        model: The base model's name.
        signature: Everything but the model that can change the numbers.
        recipe: How each adapter was trained.
        training_speakers: How many speakers it was trained on.
        cells: For each category ``trained_on`` and ``tested_on``, the ``score`` of a ``metric``
            on so many ``items``, its ``interval``, the share of replies ``parsed``, and the run's
            ``signature``. The base has None for ``trained_on``. The others have the ``difference``
            from it, with a corrected ``difference_interval``, ``p_value`` and ``verdict``.
        other_tasks: The same, with a task as ``tested_on``.
        method: How the cells' intervals were made, or why there are none.
        marks: The accuracies that a report draws beside those of the model's probes.
        warnings: What a reader should know.
    """

    topic = Topic(
        "transfer",
        "Transfer",
        "does learning one attribute help with another?",
        "An adapter, which is a small set of weights on top of the base model, is trained on each "
        "attribute alone, and then tested on them all.",
    )
    format_version = 1

    model: str
    signature: str
    recipe: dict[str, Any]
    training_speakers: int
    cells: list[dict[str, Any]]
    other_tasks: list[dict[str, Any]]
    method: str
    marks: list[Mark]
    warnings: list[str]

    def to_pandas(self) -> "DataFrame":
        """Return a row for each adapter on each category, with the base's figures beside it."""
        import pandas

        cells = pandas.DataFrame(self.cells).rename(columns={"score": "accuracy"})
        is_base = cells["trained_on"].isna()
        base = cells[is_base].set_index("tested_on")[["accuracy", "parsed"]].add_prefix("base_")
        return cells[~is_base].join(base, on="tested_on")[_COLUMNS].reset_index(drop=True)

    def as_report(self) -> Report:
        """Lay out the matrix and the authors', and then each cell against the base."""
        published = get_task("vocalgrad").info.transfer
        assert published
        names = list(dict.fromkeys(cell["tested_on"] for cell in self.cells))
        plots = [_heatmap("accuracy", self.cells, _READING)]
        theirs = [
            {"trained_on": row, "tested_on": column, "score": published.accuracies[row][column]}
            | {"parsed": 1, "interval": None}
            for row in names
            for column in names
            if {row, column} <= published.accuracies.keys()
        ]
        if theirs:
            note = f"{published.credit}, on the official clips. It was not measured here."
            plots.append(_heatmap("published accuracy", theirs, note))
        paired = (
            "Differences are from the base, in paired tests. Their intervals and p-values are "
            "corrected together, by Holm's method."
        )
        tables = [_matrix("trained on", plots[0], _summary(self.cells))]
        tables.append(_against_base(self.cells, f"{self.method} {paired}"))
        if self.other_tasks:
            tasks = dict.fromkeys(cell["tested_on"] for cell in self.other_tasks)
            note = " ".join(filter(None, map(published.on_tasks.get, tasks)))
            tables.append(_against_base(self.other_tasks, note))
        tables += [_matrix("published", plot, plot.note) for plot in plots[1:]]
        return Report(
            f"vocalgrad: adapters of {self.model}, scope {self.recipe['scope']}, after "
            f"{self.recipe['steps']:,} steps on {self.training_speakers:,} speakers",
            self.to_dict(),
            Signature.parse(self.signature),
            tables,
            plots,
            warnings=self.warnings,
            leads_with_plots=True,
            marks=self.marks,
        )


def _lean(cell: Cell) -> float:
    """Return the share of right answers less that of opposite ones. Unparsed ones are neither."""
    return float(cell["score"] - (cell["parsed"] - cell["score"]))


def _heatmap(title: str, cells: Sequence[Cell], note: str) -> Heatmap:
    rows: dict[str, list[HeatmapCell | None]] = {}
    for cell in cells:
        low, high = cell["interval"] or (None, None)
        ends = [f"{100 * end:.0f}" for end in cell["interval"] or ()]
        remarks = [" to ".join(ends)] if ends else []
        if cell["parsed"] < 1:
            remarks.append(f"{min(cell['parsed'], 0.99):.0%} parsed")
        shown = cell["score"], f"{cell['score']:.1%}", _lean(cell), "\n".join(remarks)
        is_diagonal = cell["trained_on"] == cell["tested_on"]
        figures = {"low": low, "high": high, "parsed": cell["parsed"] if "items" in cell else None}
        name = cell["trained_on"] or f"({BASE})"
        rows.setdefault(name, []).append(HeatmapCell(*shown, is_diagonal, figures))
    columns = list(dict.fromkeys(cell["tested_on"] for cell in cells))
    return Heatmap(title, columns, rows, note, "trained on", "tested on", is_centred=True)


def _matrix(corner: str, plot: Heatmap, note: str) -> Table:
    """Show a heat map as text, in which a star marks unparsed replies."""
    rows = [
        [name, *(c.text + ("*" if "parsed" in c.remark else "") for c in cells if c)]
        for name, cells in plot.rows.items()
    ]
    if any(text.endswith("*") for row in rows for text in row):
        note = f"* Some replies are unparsed, and count as wrong. {note}"
    return Table([corner, *plot.columns], [rows], note)


def _summary(cells: Sequence[Cell]) -> str:
    own = [cell for cell in cells if cell["trained_on"] == cell["tested_on"]]
    others = [cell for cell in cells if cell["trained_on"] not in (None, cell["tested_on"])]
    text = f"On its own category an adapter averages {fmean(c['score'] for c in own):.1%}."
    if not others:
        return text
    return (
        f"{text} On the others it averages {fmean(c['score'] for c in others):.1%}, and a cell is "
        f"{fmean(50 * abs(_lean(c)) for c in others):.1f} points from chance, either way."
    )


def _against_base(cells: Sequence[Cell], note: str) -> Table:
    sections: dict[str, list[list[str]]] = {}
    for cell in cells:
        metric, rows = cell["metric"], sections.setdefault(cell["tested_on"], [])
        row = [
            "" if rows else f"{cell['tested_on']}: {metric} on {cell['items']:,}",
            cell["trained_on"] or f"({BASE})",
            format_metric(metric, float(cell["score"])),
            format_interval(cell["interval"], metric=metric),
            f"{cell['parsed']:.1%}",
        ]
        if cell["trained_on"]:
            row.append(format_difference(metric, cell["difference"]))
            row.append(format_difference(metric, *cell["difference_interval"] or ()))
            row += [format_p(cell["p_value"]), cell["verdict"]]
        rows.append(row)
    columns = ["tested on", "trained on", "score", INTERVAL, "parsed", "difference", "interval"]
    return Table([*columns, "p", "verdict"], list(sections.values()), note)
