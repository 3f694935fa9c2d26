"""Every plot of a report as files for a paper: PDF, SVG, and its numbers as CSV."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util.files import write_atomically
from vocaleval._util.progress import progress_bar
from vocaleval.evaluation.core.display import Bars, Curves, Plot, Scatter
from vocaleval.evaluation.report.boards.board import Board
from vocaleval.evaluation.report.boards.expense import expense_plots
from vocaleval.evaluation.report.boards.tables import board_plot
from vocaleval.evaluation.report.contents import Contents
from vocaleval.evaluation.report.curves import earlier_steps, step_plots
from vocaleval.evaluation.report.names import run_title
from vocaleval.evaluation.report.runs import report_of
from vocaleval.evaluation.report.standing import why_unranked
from vocaleval.loaders.tables import csv_bytes

_log = logging.getLogger("vocaleval")

_INDEX, _BIBLIOGRAPHY = "index.csv", "references.bib"


def require_folder(folder: Path) -> None:
    """Refuse a file in the place of the figures' folder."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give {option('figures')} a folder.")


def write_figures(contents: Contents, boards: Sequence[Board], folder: Path) -> None:
    """Write three files for each plot, an index of them, and the benchmarks' BibTeX."""
    from vocaleval.evaluation.report.drawing import drawn  # Loads Matplotlib.

    plots = [found for found in _plots(contents, boards) if _numbers(found[1])]
    index: dict[str, dict[str, Any]] = {}
    with progress_bar("Figures", len(plots), unit="plot") as bar:
        for subject, plot, signature in plots:
            name = _file_name(f"{subject} {plot.title}", index)
            files = drawn(plot) | {"csv": csv_bytes(_numbers(plot))}
            for suffix, content in files.items():
                write_atomically(folder / f"{name}.{suffix}", content)
            about = {"subject": subject, "title": plot.title, "note": plot.note}
            index[name] = {"file": name, **about, "signature": signature}
            bar.update()
    if index:
        write_atomically(folder / _INDEX, csv_bytes(list(index.values())))
    if contents.bibliography:
        write_atomically(folder / _BIBLIOGRAPHY, f"{contents.bibliography}\n".encode())
    _log.info("Wrote %d figures to %s.", len(index), folder)


def _plots(contents: Contents, boards: Sequence[Board]) -> Iterator[tuple[str, Plot, str]]:
    """Yield what each plot is of, the plot, and the signature of its numbers."""
    for board in boards:
        subject = f"leaderboard {board.task.folder_name}" if board.runs else board.title
        plots: list[Plot] = [board_plot(board), *step_plots(board), *expense_plots(board)]
        yield from ((subject, plot, " ".join(board.signatures)) for plot in plots)
    on_curves = earlier_steps(boards)
    for run in (run for run in contents.runs if run not in on_curves):
        laid_out, unranked = report_of(run), why_unranked(run)
        for plot in laid_out.plots if laid_out else ():
            if unranked:  # In the graphic itself, which may be used without its file's name.
                plot = replace(plot, title=f"{plot.title} ({unranked.status})")
            yield run_title(run), plot, run.summary.signature
    for topic, reports in contents.experiments.items():
        for report in reports:
            subject = f"{topic.name} {report.task}: {report.document['model']}"
            yield from ((subject, plot, str(report.signature)) for plot in report.plots)


def _file_name(words: str, taken: dict[str, Any]) -> str:
    r"""Make a name that any file system and ``\includegraphics`` accept."""
    stem = re.sub(r"[^a-z0-9]+", "-", words.lower()).strip("-")[:180]
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def _numbers(plot: Plot) -> list[dict[str, Any]]:
    """Return a row for each bar, point or cell."""
    if isinstance(plot, Bars):
        return [{"name": name, "value": value, **_ends(ends)} for name, value, ends in plot.rows]
    if isinstance(plot, Scatter):
        return [{"name": p.label, "x": p.x, "value": p.y, **_ends(p.ends)} for p in plot.points]
    if not isinstance(plot, Curves):
        return [
            {"row": name, "column": column, "value": cell and cell.value}
            | dict(cell.figures if cell else {})
            for name, cells in plot.rows.items()
            for column, cell in zip(plot.columns, cells, strict=True)
        ]
    blank = dict.fromkeys(("series", "label", "x", "value", "low", "high", "trials"))
    rows = [
        blank
        | {"series": series.name, "label": point.label, "x": point.x, "value": point.y}
        | {**_ends(point.ends), "trials": point.weight or None}
        for series in plot.series
        for point in series.points
    ]
    rows += [blank | {"series": name, "value": value} for name, value in plot.levels]
    if plot.mark:
        rows.append(blank | {"series": "threshold", "x": plot.mark[0], **_ends(plot.mark[1])})
    return rows


def _ends(interval: Sequence[float] | None) -> dict[str, float | None]:
    low, high = interval or (None, None)
    return {"low": low, "high": high}
