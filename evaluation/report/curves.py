"""Score against training step, with a line for each training run on a board."""

from collections.abc import Callable, Sequence
from typing import Any

from vocaleval.evaluation.core.display import Axis, Curves, Point, Series
from vocaleval.evaluation.report.boards.board import Board, BoardEntry, BoardScore
from vocaleval.evaluation.runs.load import TaskRun

_NOTE = "Bands are 95% intervals, each for its own step."

#: A training run's entries, by step.
Line = dict[int, BoardEntry]


def step_plots(board: Board) -> list[Curves]:
    """Plot the metric that ranks, and then each category's. A board may have no curve."""
    if not (lines := _lines(board)):
        return []
    metric, axis = board.metrics[0], _axis([step for line in lines.values() for step in line])
    levels = [] if board.chance is None else [("chance", board.chance)]
    series = _series(lines, lambda entry: entry.scores.get(metric))
    plots = [Curves(f"{metric} against step", axis, series, levels, _NOTE, metric=metric)]
    metric = board.category_metric
    for category in board.categories if len(board.categories) > 1 else ():
        if series := _series(lines, lambda entry: entry.by_category.get(category)):  # noqa: B023
            plots.append(Curves(f"{category}: {metric} against step", axis, series, metric=metric))
    return plots


def earlier_steps(boards: Sequence[Board]) -> set[TaskRun]:
    """Return the runs that are shown only as points on a curve: all but each line's last."""
    lines = (line for board in boards for line in _lines(board).values())
    entries = (entry for line in lines for entry in list(line.values())[:-1])
    return {entry.run.whole or entry.run for entry in entries if entry.run}


def _lines(board: Board) -> dict[str, Line]:
    """Join the ranked runs of one training run that were asked alike, if there are two steps."""
    trainings: dict[tuple[str, ...], list[BoardEntry]] = {}
    for entry in board.entries:
        if (training := _record(entry).get("training")) and not entry.unranked:
            # These are the settings that may differ on a board. A seed is one.
            asked = [f"{k}: {v}" for k in ("seed", "model_args") if (v := _field(entry, k))]
            key = (training["name"], training["id"], _record(entry)["precision"] or "", *asked)
            trainings.setdefault(key, []).append(entry)
    lines: dict[tuple[str, ...], Line] = {}
    for key, entries in sorted(trainings.items()):
        # Two models at one step mean that it was trained twice, and perhaps stored apart.
        models = {(_step(entry), _record(entry)["model"]["content"]) for entry in entries}
        is_repeated = len(models) > len(dict(models))
        for entry in sorted(entries, key=lambda entry: (_step(entry), _started(entry))):
            own = (*key, _home(entry)) if is_repeated else key
            lines.setdefault(own, {})[_step(entry)] = entry
    keys = [key for key, line in lines.items() if len(line) > 1]
    return {_label(key, keys): lines[key] for key in keys}


def _label(key: tuple[str, ...], keys: Sequence[tuple[str, ...]]) -> str:
    """Name a line by its training run, and by whatever tells it from its namesakes."""
    namesakes = [other for other in keys if other[0] == key[0]]
    own = [part for part in key if not all(part in other for other in namesakes)]
    return f"{key[0]} ({', '.join(own)})" if own else key[0]


def _series(
    lines: dict[str, Line], score_of: Callable[[BoardEntry], BoardScore | None]
) -> list[Series]:
    found = []
    for name, line in lines.items():
        scores = {step: score for step, entry in line.items() if (score := score_of(entry))}
        points = [Point(step, s.value, s.interval, line[step].name) for step, s in scores.items()]
        found.append(Series(name, points))
    return found if any(series.points for series in found) else []


def _axis(steps: Sequence[int]) -> Axis:
    last = max(steps)
    strides = (factor * 10**power for power in range(len(str(last))) for factor in (1, 2, 5))
    stride = next(stride for stride in strides if last <= 5 * stride)
    ticks = [(step, f"{step:,}") for step in range(0, last + 1, stride)]
    return Axis("training step", -0.02 * last, 1.02 * last, ticks)


def _record(entry: BoardEntry) -> Any:
    return (entry.run and entry.run.record) or {}


def _field(entry: BoardEntry, name: str) -> str:
    return entry.run.signature.get(name) if entry.run else ""


def _step(entry: BoardEntry) -> int:
    return int(_record(entry)["training"]["step"])


def _started(entry: BoardEntry) -> list[str]:
    return [launch["started"] for launch in _record(entry)["invocations"]]


def _home(entry: BoardEntry) -> str:
    """Name the ``--out`` that holds a run beside the other checkpoints'."""
    folder = entry.run and entry.run.folder
    return "/".join(folder.absolute().parts[-4:-2]) if folder else ""
