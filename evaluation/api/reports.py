"""The public functions that take runs to a paper: ``leaderboard`` and ``report``."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.options import Place
from vocaleval.evaluation.gathering import Source, gather
from vocaleval.evaluation.report import page
from vocaleval.evaluation.report.boards.board import Board
from vocaleval.evaluation.report.boards.build import boards_of
from vocaleval.evaluation.report.boards.tables import board_rows
from vocaleval.evaluation.report.figures import require_folder, write_figures
from vocaleval.evaluation.result import (
    ExperimentResult,
    RunLike,
    task_runs,
)

if TYPE_CHECKING:
    from pandas import DataFrame


def leaderboard(
    runs: RunLike | Iterable[RunLike],
    *,
    data: Any = None,
    by_category: bool = False,
    published: bool = False,
) -> "DataFrame":
    """Rank runs, each only against those of its task that had the same items and protocol.

    Args:
        runs: One or more of these: a folder of runs, or what ``run``, ``score`` or
            ``load_results`` returned.
        data: Where the runs' data is now, if it has moved. For several sets, give a list.
        by_category: Add a column for each category, such as ``accuracy/echo``.
        published: Also list published figures that no run can be ranked against.

    Returns:
        A row for each run, published figure and baseline, which ``kind`` tells apart. Rows that
        can be compared have the same ``board``. ``score`` is the ``metric`` that ranks, and
        ``score_low`` and ``score_high`` are its 95% interval. ``rank`` and ``rank_worst`` are
        the best and the worst place that the paired tests allow. A run with a ``status``, such as
        ``unfinished``, has no rank, and its ``note`` says what to do. ``marks`` are a run's own
        settings, and ``verdict`` is its tests against its neighbours. If some run has them, there
        are also ``latency_median_seconds``, ``latency_p95_seconds``, ``clips_per_second``,
        ``cost_usd`` and ``cost_usd_per_1000_clips``.

    Raises:
        InputError: There is no run among those given.

    Examples:
        >>> board = vocaleval.leaderboard(["demo/acoustic"])
        >>> board[["name", "kind", "score"]].values.tolist()[0]
        ['baseline:acoustic', 'run', 1.0]
    """
    import pandas

    rows = board_rows(leaderboards(runs, data, published), by_category=by_category)
    frame = pandas.DataFrame(rows).astype(dict.fromkeys(("rank", "rank_worst", "items"), "Int64"))
    numbers = ["coverage", *(name for name in frame if name.endswith(("_low", "_high")))]
    numbers += [name.removesuffix("_low") for name in frame if name.endswith("_low")]
    return frame.astype(dict.fromkeys(numbers, float))


def leaderboards(runs: RunLike | Iterable[RunLike], data: Any, published: bool) -> list[Board]:
    """Return the boards behind ``leaderboard``, for the command line to lay out."""
    if not (found := gather(list(_sources(runs)), data).runs):
        raise InputError(
            "There is no run to rank, only experiments. `vocaleval report` shows those."
        )
    return boards_of(found, with_published=published)


def report(
    runs: RunLike | Iterable[RunLike],
    out: Place | None = None,
    *,
    data: Any = None,
    audio: bool = True,
    all_audio: bool = False,
    figures: Place | None = None,
) -> Path:
    """Write one HTML page, which opens offline, with leaderboards, plots and playable examples.

    A file or a folder that holds nothing to show is skipped, with a warning and a note on the page.

    Args:
        runs: One or more of these: a folder of runs or experiments, or what ``run``, ``score``,
            ``load_results`` or an experiment such as ``audit`` returned.
        out: The page to write. It may be left out if ``figures`` is given.
        data: Where the runs' data is now, if it has moved. For several sets, give a list.
        audio: False leaves all audio out.
        all_audio: Also embed recordings that a benchmark does not redistribute.
        figures: A folder in which to write every plot as PDF and SVG, with its numbers as CSV.

    Returns:
        The page's path, or without a page, the folder of figures.

    Raises:
        InputError: There is nothing to show, or ``out`` is some other file.

    Examples:
        >>> vocaleval.report("demo/acoustic", "report.html", audio=False).name
        'report.html'
    """
    if all_audio and not audio:
        both = f"{option('audio', False)} and {option('all_audio', True)}"
        raise InputError(f"{both} contradict each other. Drop one.")
    path, folder = (None if place is None else Path(place).expanduser() for place in (out, figures))
    if (written := path or folder) is None:
        either = f"{option('out', 'FILE')}, {option('figures', 'DIR')}"
        raise InputError(f"There is nothing to write. Give {either} or both.")
    if path:
        page.require_page(path)
    if folder:
        require_folder(folder)
    contents = gather(list(_sources(runs)), data)
    boards = boards_of(contents.runs, with_published=True)
    if path:
        page.write_page(contents, boards, path, audio=audio, all_audio=all_audio)
    if folder:
        write_figures(contents, boards, folder)
    return written


def _sources(runs: Any) -> Iterator[Source]:
    is_several = isinstance(runs, Iterable) and not isinstance(runs, str | Mapping)
    for source in runs if is_several else [runs]:
        if isinstance(source, str | os.PathLike):
            yield Path(source).expanduser()
        elif isinstance(source, ExperimentResult):
            yield source
        elif isinstance(source, Mapping) and any(isinstance(v, Mapping) for v in source.values()):
            yield from _sources(source.values())  # What ``run`` returns for several models.
        else:
            yield from task_runs(source, None)
