"""Sending the headline metrics of stored runs to Accelerate's experiment trackers."""

import importlib
import importlib.util
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, RunError, describe, unknown_name
from vocaleval._keywords import option
from vocaleval._util.files import write_atomically
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.scores import Summary
from vocaleval.evaluation.core.task import Scorer
from vocaleval.evaluation.report.boards.groups import board_key
from vocaleval.evaluation.report.names import short_name
from vocaleval.evaluation.runs.load import TaskRun

_CLASSES = {"tensorboard": "TensorBoardTracker", "wandb": "WandBTracker", "mlflow": "MLflowTracker"}
# By default W&B uploads the command line, the console and the code, which may hold prompts or keys.
_WANDB_SETTINGS = {"x_disable_meta": True, "console": "off", "save_code": False}


def headline_figures(scorer: Scorer, summary: Summary) -> dict[str, float]:
    """Return the primary metric with its interval and by group, and the others but for counts."""
    metric = scorer.primary[0]
    names = (metric, scorer.strict_metric, *scorer.shown, "macro_f1", "auc", "ece")
    figures = {name: summary.metrics.get(name) for name in names if name}
    if ends := summary.intervals.get(metric):
        figures[f"{metric}_low"], figures[f"{metric}_high"] = ends
    for name, part in summary.breakdowns.get("by_category", {}).items():
        figures[f"{name}_{metric}"] = part.get(metric)
    return {name: value for name, value in figures.items() if isinstance(value, float)}


def require_trackers(trackers: Sequence[str], out: Path | None) -> None:
    """Refuse trackers that could not be logged to, before any work is done."""
    for name in trackers:
        if name not in _CLASSES:
            raise unknown_name(option("log_with"), name, _CLASSES)
        if importlib.util.find_spec(name) is None:
            raise InputError(f"{option('log_with', name)} needs a package. Run: pip install {name}")
        if out is None:
            raise InputError(f"{option('log_with')} logs stored runs. Pass {option('out', 'DIR')}.")


def log_runs(trackers: Sequence[str], runs: Sequence[TaskRun], out: Path) -> None:
    """Log each run that a tracker has not had yet. Only comparable results share a line."""
    for name in trackers:
        lines: dict[str, list[tuple[int, Path, TaskRun]]] = {}
        for run in runs:
            assert run.folder
            receipt, (line, step) = run.folder / f".logged-{name}", _place(run)
            is_logged = receipt.is_file() and receipt.read_text("utf-8") == run.summary.signature
            if not is_logged:
                lines.setdefault(line, []).append((step, receipt, run))
        for line, points in lines.items():
            with _tracker(name, line, out) as tracker:
                for step, _, run in sorted(points, key=lambda point: point[0]):
                    figures = headline_figures(run.task.scorer, run.summary)
                    task = run.task.folder_name
                    tracker.log({_plain(f"{task}/{k}"): v for k, v in figures.items()}, step=step)
            for _, receipt, run in points:
                write_atomically(receipt, run.summary.signature.encode())


def _place(run: TaskRun) -> tuple[str, int]:
    """Return the tracker's name for a run's line, and its step. A model with none is at 0."""
    record = run.stored_record
    training = record.get("training")
    name = training["name"] if training else short_name(record["model"]["name"])
    whose = training["id"] if training else record["model"]["content"]
    mark = digest([whose, record["precision"], str(board_key(run))])[:6]
    line = re.sub(r"[^\w.]+", "-", f"{name}-{run.task.folder_name}-{mark}")
    return line, training["step"] if training else 0


def _plain(key: str) -> str:
    """Keep to the characters that MLflow allows in a metric's name."""
    return re.sub(r"[^\w./ -]", "_", key)


@contextmanager
def _tracker(name: str, line: str, out: Path) -> Iterator[Any]:
    """Open a tracker without Accelerate's global state, which would wait for the other ranks."""
    tracking: Any = importlib.import_module("accelerate.tracking")
    kind = type("Tracker", (getattr(tracking, _CLASSES[name]),), {"main_process_only": False})
    own_logger, tracking.logger = tracking.logger, logging.getLogger(tracking.__name__)
    try:
        if name == "tensorboard":
            tracker = kind(line, out / "tensorboard")
        elif name == "wandb":  # Neither this nor MLflow's ends a run that the caller has open.
            tracker = kind("vocaleval", name=line, reinit="create_new", settings=_WANDB_SETTINGS)
        else:
            tracker = kind("vocaleval", run_name=line, nested_run=True)
        if hasattr(tracker, "start"):  # Older versions start when they are made.
            tracker.start()
        try:
            yield tracker
        finally:
            tracker.finish()
    except Exception as error:
        raise RunError(
            f"The results are stored in {out}, but logging to {name} failed: {describe(error)}. "
            "Rerun to log them."
        ) from None
    finally:
        tracking.logger = own_logger
