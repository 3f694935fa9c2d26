"""Drawing plots with Matplotlib: in grey at the width of a paper's column, or for a page."""

import io
import logging
import math
import re
import textwrap
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from vocaleval.evaluation.core.display import Bars, Curves, Heatmap, Plot, Scatter
from vocaleval.evaluation.report.text import printable
from vocaleval.metrics.measures import measure_of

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
# The colours of a plot's series, in turn. The rest is black, made lighter by transparency.
_ON_PAPER, _ON_SCREEN = ("black",), ("#3b82f6", "#ea7a1c", "#16a34a", "#a855f7", "#e11d48")
_TONES = ("0.95", "0.75", "0.5")
_DRAWING = threading.Lock()  # Matplotlib's settings are global, and the Space draws in threads.


def drawn(plot: Plot) -> dict[str, bytes]:
    """Return a plot's files for a paper, by their suffixes."""
    files = {}
    with _our_style() as caught:
        figure = _figure(plot, _ON_PAPER)
        for suffix, metadata in _METADATA.items():
            figure.savefig(file := io.BytesIO(), format=suffix, metadata=metadata)
            files[suffix] = file.getvalue()
            figure.set_layout_engine("none")  # The second file has the layout of the first.
    if any("missing from" in str(warning.message) for warning in caught):
        _log.warning("The PDF of %r lacks some characters. Its SVG has them.", plot.title)
    return files


def inline_svg(plot: Curves | Scatter) -> str:
    """Return an ``svg`` element without a title. Its black is the colour of the text around it."""
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with _our_style():
        figure = _figure(replace(plot, title=""), _ON_SCREEN)
        figure.savefig(file := io.StringIO(), format="svg", transparent=True, metadata=no_metadata)
    attributes = file.getvalue().partition("<svg ")[2]
    attributes = re.sub(r"(fill|stroke): #000000", r"\1: currentColor", attributes)
    attributes = attributes.replace(">*{", ">.ve figure svg *{")  # Its rule is for the whole page.
    return f'<svg fill="currentColor" {attributes}'


@contextmanager
def _our_style() -> Iterator[list[warnings.WarningMessage]]:
    """Draw in our style, whatever the user's own is, and collect Matplotlib's warnings."""
    with (
        _DRAWING,
        matplotlib.style.context(["default", _STYLE]),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        yield caught


def _figure(plot: Plot, colours: Sequence[str]) -> Figure:
    if isinstance(plot, Bars):
        return _bars(plot)
    if isinstance(plot, Heatmap):
        return _heatmap(plot)
    return _scatter(plot, colours[0]) if isinstance(plot, Scatter) else _curves(plot, colours)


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
    greys = [_TONES[tone] for tone in plot.tones] or "0.75"
    axes.barh(places, values, 1.1, color=greys, edgecolor="0.25", linewidth=0.4)
    for place, (_, _, ends) in zip(places, plot.rows, strict=True):
        if ends:
            axes.plot(ends, [place, place], color="black", marker="|", markersize=4, clip_on=False)
    if plot.reference:
        axes.axvline(plot.reference, color="black", linestyle="--", linewidth=0.6)
    axes.set(xlim=plot.limits, ylim=(sum(lines), 0))
    measure = plot.measure
    direction = "lower is better" if measure.lower_is_better else ""
    chance = "dashed: chance" if plot.reference else ""
    key = "; ".join(filter(None, (measure.unit, direction, chance)))
    axes.set_xlabel(_label(f"{plot.title} ({key})" if key else plot.title, 34))
    if measure.is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1, symbol=None))
    axes.set_yticks(places, names)
    figures = axes.secondary_yaxis("right")
    figures.set_yticks(places, [measure.number(value) for value in values])
    figures.spines[:].set_visible(False)
    for side in (axes, figures):
        side.tick_params(axis="y", length=0)
    return figure


def _heatmap(plot: Heatmap) -> Figure:
    is_wide = len(plot.columns) > _MAX_NARROW_COLUMNS
    is_crowded = len(plot.columns) > (2 if plot.is_centred else 4)
    filled = [cell for row in plot.rows.values() for cell in row if cell]
    remarks = max((len(cell.remark.splitlines()) for cell in filled), default=0)
    height = (0.2 + _LINE_INCHES * remarks) * len(plot.rows) + 0.5 + 0.6 * is_crowded
    figure, axes = _axes(
        _PAGE if is_wide or (remarks and len(plot.columns) > 4) else _COLUMN, height
    )
    is_centred = plot.is_centred or any(cell.shade < 0 for cell in filled)
    size = 6 if is_crowded else 7
    for y, cells in enumerate(plot.rows.values()):
        for x, cell in enumerate(cells):
            if cell is None:
                continue
            darkness = 0.85 * ((cell.shade + 1) / 2 if is_centred else cell.shade)
            box = [x - 0.48, x + 0.48], y - 0.47, y + 0.47
            axes.fill_between(*box, color=str(1 - darkness), lw=0)
            if cell.is_outlined:  # Black on white, so that it shows on any grey.
                for edge, width in (("white", 3), ("black", 1)):
                    axes.fill_between(*box, fc="none", ec=edge, lw=width, clip_on=False, zorder=2)
            ink = "white" if darkness > 0.5 else "black"
            text = f"{cell.text.rstrip('%')}\n{cell.remark}".strip()
            axes.text(x, y, text, ha="center", va="center", color=ink, size=size)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(len(plot.columns)), [_label(c, 18) for c in plot.columns], **slant)
    axes.set_yticks(range(len(plot.rows)), [_label(name, 18) for name in plot.rows])
    axes.set(xlim=(-0.5, len(plot.columns) - 0.5), ylim=(len(plot.rows) - 0.5, -0.5))
    axes.set(xlabel=plot.across, ylabel=plot.down)
    is_share = any(cell.text.endswith("%") for cell in filled)
    axes.set_title(f"{plot.title} (%)" if is_share else plot.title, loc="right")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure


def _scatter(plot: Scatter, colour: str) -> Figure:
    """Number the points, and name them below, since long names beside them would overlap."""
    names = [_label(f"{at}  {point.label}", 52) for at, point in enumerate(plot.points, 1)]
    figure, axes = _axes(_COLUMN, 2.2 + 0.14 * len("\n".join(names).splitlines()))
    for at, (point, name) in enumerate(zip(plot.points, names, strict=True), 1):
        axes.plot(point.x, point.y, "o", color=colour, markersize=4, label=name, clip_on=False)
        axes.annotate(str(at), (point.x, point.y), (4, 2), textcoords="offset points")
        if point.ends:
            axes.plot([point.x] * 2, point.ends, color=colour, linewidth=0.6, clip_on=False)
    xs, measure = [point.x for point in plot.points], measure_of(plot.metric)
    if max(xs) > 20 * min(xs) > 0:
        axes.set(xscale="log", xmargin=0.1)
    else:
        axes.set_xlim(0, 1.1 * max(xs) or 1)
        axes.locator_params(axis="x", nbins=4)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    if measure.is_share:
        axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=None))
    direction = "lower is better" if measure.lower_is_better else ""
    key = "; ".join(filter(None, (measure.unit, direction)))
    axes.set_ylabel(_label(f"{plot.metric} ({key})" if key else plot.metric, 34))
    axes.set(xlabel=plot.across, title=_label(plot.title, 40))
    figure.legend(loc="outside lower left", handlelength=0, markerscale=0, labelspacing=0.2)
    return figure


def _curves(plot: Curves, colours: Sequence[str]) -> Figure:
    axis = plot.axis
    figure, axes = _axes(_PAGE if plot.is_broad else _COLUMN, 2.3)
    styles = zip(cycle(colours), cycle(("-", "--", "-.", ":")), cycle("os^vDPX"))
    for series, (colour, line, marker) in zip(plot.series, styles, strict=False):
        xs, ys = [point.x for point in series.points], [point.y for point in series.points]
        shared = {"color": colour, "label": series.name}
        if series.style == "dots":
            areas = [min(4 * point.weight, 200) for point in series.points]
            axes.scatter(xs, ys, areas, alpha=0.45, lw=0, clip_on=False, **shared)
        elif series.style == "line":
            axes.plot(xs, ys, line, marker=marker, markersize=2.5, **shared)
            if banded := [(point.x, *point.ends) for point in series.points if point.ends]:
                axes.fill_between(*zip(*banded, strict=True), color=colour, alpha=0.14, lw=0)
        elif series.style == "control":
            axes.plot(xs, ys, ":", color="black", alpha=0.6, label=series.name)
        else:
            axes.plot(xs, ys, **shared)
    for at, (name, value) in enumerate(plot.levels):
        axes.axhline(value, color="black", alpha=0.7, linestyle=(0, (6, 3)), linewidth=0.5)
        is_crowded = at > 0 and abs(value - plot.levels[at - 1][1]) < 0.05
        height = plot.levels[at - 1][1] + 0.05 if is_crowded else value
        axes.text(1.02, height, name, transform=axes.get_yaxis_transform(), va="center")
    if plot.mark:
        axes.axvline(plot.mark[0], color="black", linewidth=0.6)
        if plot.mark[1]:
            axes.axvspan(*plot.mark[1], color="black", alpha=0.1, lw=0, zorder=0)
    axes.set(xscale="log" if axis.is_log else "linear", xlim=(axis.low, axis.high))
    if (measure := measure_of(plot.metric)).is_share:
        quarters = _quarters(plot)
        axes.set(ylim=(quarters[0], 1.03), yticks=quarters, ylabel=f"{plot.metric} (%)")
        axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=None))
    else:
        axes.set_ylabel(plot.metric + (" (lower is better)" if measure.lower_is_better else ""))
    axes.set(xlabel=axis.title, title=_label(plot.title, 40))
    axes.set_xticks([value for value, _ in axis.ticks], [label for _, label in axis.ticks])
    axes.minorticks_off()
    columns = 1 if any(len(series.name) > 24 for series in plot.series) else 3
    figure.legend(loc="outside lower center", ncols=columns, columnspacing=0.8, handlelength=1.6)
    return figure


def _quarters(plot: Curves) -> list[float]:
    """Return the ticks of accuracy, which runs from 25%, or from 0 if it must."""
    values = [point.y for series in plot.series for point in series.points]
    lowest = min([*values, *(value for _, value in plot.levels), 0.25])
    return [quarter / 4 for quarter in range(math.floor(lowest * 4), 5)]
