"""Drawing a plot for print: at the width of a paper's column, and in shades of grey alone."""

import io
import logging
import textwrap
import warnings
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from vocaleval.evaluation.core.display import Bars, Curves, Heatmap, Plot
from vocaleval.evaluation.report.curves import Frame
from vocaleval.evaluation.report.text import printable

_log = logging.getLogger("vocaleval")

# In inches. A grid of many columns, or a curve of many points, takes the whole page's width.
_COLUMN, _PAGE = 3.25, 6.75
_MAX_NARROW_COLUMNS = 10
_LINE_INCHES = 0.115
_STYLE: Any = {
    "font.size": 7,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1,
    "legend.frameon": False,
    "text.parse_math": False,  # Names stay text, whatever dollar signs they hold.
    "text.usetex": False,
    "pdf.fonttype": 42,  # Many publishers refuse Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "vocaleval",
}
# Without dates, the same plot gives the same bytes.
_METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def drawn(plot: Plot) -> dict[str, bytes]:
    """Return a plot's files, by their suffixes."""
    files = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if isinstance(plot, Bars):
            figure = _bars(plot)
        else:
            figure = _heatmap(plot) if isinstance(plot, Heatmap) else _curves(plot)
        for suffix, metadata in _METADATA.items():
            figure.savefig(file := io.BytesIO(), format=suffix, metadata=metadata)
            files[suffix] = file.getvalue()
            figure.set_layout_engine("none")  # The second file has the layout of the first.
    if any("missing from" in str(warning.message) for warning in caught):
        _log.warning("The PDF of %r lacks some characters. Its SVG has them.", plot.title)
    return files


def _axes(width: float, height: float) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot()


def _label(text: str, width: int = 26) -> str:
    return textwrap.fill(printable(text), width, max_lines=4, placeholder="...")


def _bars(plot: Bars) -> Figure:
    names = [_label(name) for name, _, _ in plot.rows]
    lines = [name.count("\n") + 1.5 for name in names]
    places = [sum(lines[:at]) + own / 2 for at, own in enumerate(lines)]
    figure, axes = _axes(_COLUMN, 0.45 + _LINE_INCHES * sum(lines))
    values = [value for _, value, _ in plot.rows]
    axes.barh(places, values, 1.1, color="0.75", edgecolor="0.25", linewidth=0.4)
    for place, (_, _, ends) in zip(places, plot.rows, strict=True):
        if ends:
            axes.plot(ends, [place, place], color="black", marker="|", markersize=4, clip_on=False)
    if plot.reference:
        axes.axvline(plot.reference, color="black", linestyle="--", linewidth=0.6)
    axes.set(xlim=(0, 1), ylim=(sum(lines), 0))
    chance = "; dashed: chance" if plot.reference else ""
    axes.set_xlabel(_label(f"{plot.title} (%{chance})", 34))
    axes.xaxis.set_major_formatter(PercentFormatter(1, symbol=None))
    axes.set_yticks(places, names)
    figures = axes.secondary_yaxis("right")
    figures.set_yticks(places, [f"{value:.1%}".removesuffix("%") for value in values])
    figures.spines[:].set_visible(False)
    for side in (axes, figures):
        side.tick_params(axis="y", length=0)
    return figure


def _heatmap(plot: Heatmap) -> Figure:
    is_wide = len(plot.columns) > _MAX_NARROW_COLUMNS
    is_crowded = len(plot.columns) > 4
    figure, axes = _axes(
        _PAGE if is_wide else _COLUMN, 0.2 * len(plot.rows) + 0.5 + 0.6 * is_crowded
    )
    has_negatives = any(cell and cell.shade < 0 for row in plot.rows.values() for cell in row)
    size = 6 if is_crowded else 7
    for y, cells in enumerate(plot.rows.values()):
        for x, cell in enumerate(cells):
            if cell is None:
                continue
            darkness = 0.85 * ((cell.shade + 1) / 2 if has_negatives else cell.shade)
            axes.fill_between(
                [x - 0.48, x + 0.48], y - 0.47, y + 0.47, color=str(1 - darkness), lw=0
            )
            ink = "white" if darkness > 0.5 else "black"
            axes.text(x, y, cell.text.rstrip("%"), ha="center", va="center", color=ink, size=size)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(len(plot.columns)), [_label(c, 18) for c in plot.columns], **slant)
    axes.set_yticks(range(len(plot.rows)), [_label(name, 18) for name in plot.rows])
    axes.set(xlim=(-0.5, len(plot.columns) - 0.5), ylim=(len(plot.rows) - 0.5, -0.5))
    axes.set(xlabel=plot.across, ylabel=plot.down)
    is_share = any(cell and cell.text.endswith("%") for row in plot.rows.values() for cell in row)
    axes.set_title(f"{plot.title} (%)" if is_share else plot.title, loc="right")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure


def _curves(plot: Curves) -> Figure:
    frame, axis = Frame(plot), plot.axis
    figure, axes = _axes(_PAGE if frame.is_broad else _COLUMN, 2.3)
    styles = cycle([("-", "o"), ("--", "s")])
    for series in plot.series:
        xs, ys = [point.x for point in series.points], [point.y for point in series.points]
        if series.style == "dots":
            areas = [frame.radius(point) ** 2 for point in series.points]
            axes.scatter(
                xs, ys, areas, "0.7", edgecolors="0.2", lw=0.4, label=series.name, clip_on=False
            )
        elif series.style == "line":
            line, marker = next(styles)
            axes.plot(xs, ys, line, color="black", marker=marker, markersize=2.5, label=series.name)
            if banded := [(point.x, *point.ends) for point in series.points if point.ends]:
                axes.fill_between(*zip(*banded, strict=True), color="0.5", alpha=0.25, lw=0)
        else:
            line, colour = (":", "0.4") if series.style == "control" else ("-", "black")
            axes.plot(xs, ys, line, color=colour, label=series.name)
    for at, (name, value) in enumerate(plot.levels):
        axes.axhline(value, color="0.3", linestyle=(0, (6, 3)), linewidth=0.5)
        is_crowded = at > 0 and abs(value - plot.levels[at - 1][1]) < 0.05
        height = plot.levels[at - 1][1] + 0.05 if is_crowded else value
        axes.text(1.02, height, name, transform=axes.get_yaxis_transform(), va="center")
    if plot.mark:
        axes.axvline(plot.mark[0], color="black", linewidth=0.6)
        if plot.mark[1]:
            axes.axvspan(*plot.mark[1], color="0.9", lw=0, zorder=0)
    axes.set(xscale="log" if axis.is_log else "linear", xlim=(axis.low, axis.high))
    axes.set(ylim=(frame.y_ticks[0], 1.03), yticks=frame.y_ticks, ylabel="accuracy (%)")
    axes.set(xlabel=axis.title, title=_label(plot.title, 40))
    axes.set_xticks([value for value, _ in axis.ticks], [label for _, label in axis.ticks])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=None))
    figure.legend(loc="outside lower center", ncols=3, columnspacing=0.8, handlelength=1.6)
    return figure
