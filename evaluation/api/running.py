"""``run``."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Unpack, overload

from vocaleval._keywords import option
from vocaleval.evaluation.core.declaration import only, takes_options
from vocaleval.evaluation.core.decoding import split_decoding
from vocaleval.evaluation.core.options import (
    DecodingOptions,
    RunOptions,
    TaskOptions,
    as_names,
    as_path,
)
from vocaleval.evaluation.inference.ranks.launched import launched_ranks
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.report.trackers import log_runs, require_trackers
from vocaleval.evaluation.result import (
    Results,
    result_of,
    run_of,
)
from vocaleval.evaluation.runs.estimate import Estimate, estimates
from vocaleval.evaluation.runs.execute import execute, place_for
from vocaleval.evaluation.runs.judging import judge_steps
from vocaleval.evaluation.runs.plan import Plan, load_datasets
from vocaleval.evaluation.runs.several import Models, is_several
from vocaleval.evaluation.storage.unnamed import unnamed_folder
from vocaleval.evaluation.tasks.registry import (
    TaskSpec,
    get_tasks,
)

_log = logging.getLogger("vocaleval")


@overload
def run(
    task: TaskSpec | Sequence[TaskSpec],
    model: list[Any] | tuple[Any, ...],
    *,
    dry_run: Literal[False] = False,
    **options: Unpack[RunOptions],
) -> dict[str, Results]: ...


@overload
def run(
    task: TaskSpec | Sequence[TaskSpec],
    model: Any,
    *,
    dry_run: Literal[False] = False,
    **options: Unpack[RunOptions],
) -> Results: ...


@overload
def run(
    task: TaskSpec | Sequence[TaskSpec],
    model: Any,
    *,
    dry_run: Literal[True],
    **options: Unpack[RunOptions],
) -> dict[str, Estimate]: ...


@overload
def run(
    task: TaskSpec | Sequence[TaskSpec], model: Any, *, dry_run: bool, **options: Unpack[RunOptions]
) -> Results | dict[str, Any]: ...


@takes_options
def run(
    task: TaskSpec | Sequence[TaskSpec],
    model: Any,
    *,
    dry_run: bool = False,
    **options: Unpack[RunOptions],
) -> Results | dict[str, Any]:
    """Ask a model every question of one task or several, and score its replies.

    Args:
        task: A task's name, a task file, what ``choice_task`` returns, or a list of those.
            ``vocalcoach`` and ``all`` stand for several built-in tasks.
        model: A spec (see ``vocaleval run --help``), a function from a request to a string, a
            ``Model``, or a loaded Transformers model. A list of those, or a pattern such as
            ``out/checkpoint-*``, gives each model a folder of its own within ``out``.
        data: As for ``load_dataset``, its rows as a ``Dataset`` or a finite stream, or a source
            for each benchmark by its name. Rows that were filtered or changed are custom data.
        out: Where to store the run. Repeating a call resumes it. Without it, replies are kept only
            if the model is hosted or the run fails, under ``~/.local/state/vocaleval``.
        dry_run: Send nothing, and return each task's ``requests``, ``audio_minutes`` and ``cost``.
        **options: Each is described where ``RunOptions`` declares it.

    Returns:
        Each task's result, by its name. A task whose audio is all missing is left out.
        In a shared run, only rank 0 has any. For a list or a pattern, a dict of those by model.

    Raises:
        InputError: An argument, the data or the model cannot be used as given.
        RunError: The run found no audio, or some request got no reply. Of several models, the
            others are run and stored first.

    Examples:
        >>> results = vocaleval.run("vocalgrad", "baseline:acoustic", data="demo/data", limit=36)
        >>> results["vocalgrad"].metrics["accuracy"]
        1.0
    """
    data, folder = options.get("data"), as_path(options.get("out"))
    partial, trackers = options.get("partial", False), as_names(options.get("log_with"))
    require_trackers(trackers, folder)
    tasks = get_tasks(task, data, **only(TaskOptions, options))
    sampling, model_options = split_decoding(options, DecodingOptions)
    max_new_tokens = sampling.pop("max_new_tokens")
    judges = judge_steps(tasks, options)
    if not dry_run:
        for step in judges.values():
            step.check()
    distributed = False if dry_run else options.get("distributed")
    with launched_ranks(distributed, folder, options.get("device_map")) as ranks:
        selection = options.get("category"), options.get("limit"), options.get("subset")
        plans = [
            Plan.of(chosen, dataset, *selection).with_sampling(**sampling)
            for chosen, dataset in load_datasets(tasks, data, task)
        ]

        def run_one(resolved: Backend, out: Path | None) -> Any:
            for step in judges.values():
                step.charge_to(resolved.budget)
            own = [plan.for_model(resolved, max_new_tokens) for plan in plans]
            if dry_run:
                return estimates(own, resolved, out, partial=partial)
            with place_for(out, resolved, *(plan.key for plan in own)) as place:
                if place is None:
                    _log.info(
                        "Only the score will be kept. Pass %s to store the replies.",
                        option("out", "DIR"),
                    )
                runs = execute(
                    own,
                    resolved,
                    place,
                    judges=judges,
                    ranks=ranks,
                    partial=partial,
                    rescues=not place,
                )
            if folder is None:
                runs = [replace(scored, folder=None) for scored in runs]
            return Results({scored.task.name: result_of(scored) for scored in runs})

        def log(found: Iterable[Results]) -> None:
            if trackers and folder and not dry_run:
                log_runs(
                    trackers, [run_of(r) for results in found for r in results.values()], folder
                )

        if not is_several(model):
            results: Results = run_one(get_model(model, **model_options), folder)
            log([results])
            return results
        models = Models(model, model_options, ranks)
        work = models.folders, *(plan.key for plan in plans)
        # Without a folder, one bad model would lose the others' work.
        with nullcontext(folder) if folder or dry_run else unnamed_folder(*work) as top:
            done = models.each(
                lambda resolved, name: run_one(resolved, top and top / name),
                keeps_base=not judges,  # A judge needs the memory.
            )
            log(done.values())
            models.require_all(len(done), None if dry_run else top)
        return {} if ranks.rank else done
