"""Adding a judge's verdicts to the run of a task that needs them."""

import logging
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util import files
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core import factories
from vocaleval.evaluation.core.declaration import only
from vocaleval.evaluation.core.options import AcceptChangesOption, VerdictOptions
from vocaleval.evaluation.core.task import JudgeStep, Task
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.results import write_summary

_log = logging.getLogger("vocaleval")


def judge_steps(tasks: Sequence[Task], given: Mapping[str, Any]) -> dict[str, JudgeStep]:
    """Hand the judge's options to each task that has a judge, and return its step by name."""
    options = factories.given(only(VerdictOptions, given))
    vouched = only(AcceptChangesOption, given) if "judge" in options else {}
    steps = {task.name: task.judge(**options, **vouched) for task in tasks if task.judge}
    if options and not steps:
        names = ", ".join(task.name for task in tasks)
        raise InputError(
            f"{option(next(iter(options)))} applies only to a task that has a judge, and "
            f"not to {names}. Leave it out."
        )
    return steps


def judged(
    run: ScoredRun,
    step: JudgeStep,
    folder: Path | None,
    arguments: Sequence[str],
    file: Path | None = None,
) -> ScoredRun:
    """Return the run with its verdicts, or warn that it has no score yet.

    Args:
        run: The replies.
        step: The task's judge.
        folder: Where verdicts are stored, if anywhere.
        arguments: The arguments of ``vocaleval score`` that would find these replies again.
        file: The file that the replies were read from, if any.
    """
    judgement = step.judgement(run.predictions, folder, file)
    if judgement is None:
        name, remedy = run.task.name, "Run it with --judge SPEC."
        if arguments:
            remedy = f"To finish: vocaleval score {name} {shlex.join(arguments)} --judge SPEC"
        _log.warning("%s has no score until a judge has read its replies. %s", name, remedy)
        return run
    run = replace(run, predictions=replace(run.predictions, judgement=judgement))
    if step.asks_model and folder:
        write_summary(layout.judge_folder(folder, judgement.judge["id"]), run.summary)
    return run


def judged_file(
    run: ScoredRun, step: JudgeStep, file: Path, out: Path | None, flags: Sequence[str]
) -> ScoredRun:
    """Judge a file's replies. Verdicts go to ``out``, its run's folder, or ``<file>.judged``."""
    folder = out or run.folder or file.with_name(f"{file.name}.judged")
    run = judged(run, step, folder, [str(file), *flags], file)
    predictions = run.predictions
    was_partial = run.record and run.record["selection"].get("partial")
    is_finished = not run.signature.is_incomplete and (was_partial or not predictions.is_partial)
    is_as_run = is_finished and not (predictions.deviations or predictions.stripped)
    if step.asks_model and folder == run.folder and is_as_run:
        with files.exclusive(folder):
            write_summary(folder, run.summary)
    return run
