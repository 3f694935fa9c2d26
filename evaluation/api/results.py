"""``load_results`` and ``compare``."""

import logging
import os
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.options import Names, Place, as_names
from vocaleval.evaluation.result import (
    Comparisons,
    Results,
    RunLike,
    result_of,
    task_runs,
)
from vocaleval.evaluation.runs.compare import NamedRun, compare_runs
from vocaleval.evaluation.runs.load import stored_runs
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.tasks.registry import (
    require_known_benchmarks,
)

_log = logging.getLogger("vocaleval")


def load_results(folder: Place, *, data: Any = None) -> Results:
    """Return the stored results of a run, as ``run`` returned them.

    Only ``results.json`` is read until a result's rows are needed. An unfinished task is left
    out, with a warning. Where a task was run under several protocols, each goes by its folder's
    name, such as ``vocalgrad@ternary``.

    Args:
        folder: The ``out`` of a run, or one task's folder in it.
        data: Where the run's data is now, if it has moved.

    Raises:
        InputError: The folder holds no finished run.

    Examples:
        >>> list(vocaleval.load_results("demo/acoustic"))
        ['vocalgrad']
    """
    runs = stored_runs(Path(folder).expanduser(), data)
    require_known_benchmarks(data, (stored.task for stored in runs))
    names = [stored.stored_record["task"] for stored in runs]
    finished = [stored for stored in runs if stored.has_file(layout.RESULTS)]
    results = Results()
    for name, stored in zip(names, runs, strict=True):
        if finished and stored not in finished:
            _log.warning("%s is unfinished, and is left out.", stored.folder)
        else:
            results[name if names.count(name) == 1 else stored.folder_name] = result_of(stored)
    return results


def compare(
    baseline: RunLike,
    *candidates: RunLike,
    data: Any = None,
    by: Names = None,
    margin: float | None = None,
    gate: bool = False,
) -> Comparisons:
    """Test each candidate against the baseline, on the tasks and items that they have in common.

    Args:
        baseline: A run's folder, what ``run`` returned, or one result.
        *candidates: One or more other runs, in any of those forms.
        data: Where the data of runs from vocaleval 0.1.0 is now, if it has moved.
        by: A column, or several, each of whose values is tested too. The gate's default is the
            task's categories or breakdowns, and ``"none"`` turns that off.
        margin: The loss that the gate tolerates: in percentage points, or for MAE or a
            correlation, in its own unit. It turns the gate on.
        gate: Fill in ``failures``, which is empty only if no regression is shown, and the data
            could have shown one.

    Returns:
        The ``comparisons``, the ``settings`` that differ, ``warnings`` and the gate's
        ``failures``. A comparison names its ``task``, ``metric``, ``baseline`` and ``candidate``,
        and for a group, ``by`` and ``group``. It has ``baseline_value``, ``candidate_value``,
        their ``difference`` (candidate minus baseline) with its ``interval``, ``p_value``,
        ``p_unadjusted`` and ``verdict``. ``items``, ``clusters`` and their ``unit`` give its size,
        and ``span`` is the greatest possible difference.

    Raises:
        InputError: The runs have no task in common, or ran on different data.

    Examples:
        >>> majority = vocaleval.run("vocalgrad", "baseline:majority", data="demo/data")
        >>> found = vocaleval.compare(majority, "demo/acoustic").to_pandas()
        >>> found[["difference", "clusters", "verdict"]].values.tolist()
        [[0.5, 2, 'too little data to tell']]
    """
    if not candidates:
        raise InputError("Give two runs or more, as separate arguments: the baseline first.")
    if not (margin is None or (isinstance(margin, Real) and 0 <= float(margin) <= 100)):
        raise InputError(
            f"{option('margin')} is {margin!r}. Give a number of points, from 0 to 100."
        )
    first, *others = _named_runs([baseline, *candidates], data)
    found = compare_runs(
        first, others, as_names(by), gate=gate or margin is not None, margin=margin
    )
    return Comparisons(**vars(found))


def _named_runs(sources: Sequence[RunLike], data: Any) -> list[NamedRun]:
    """Name each run by its folder, or else by its model. Names that recur are numbered."""
    named: list[NamedRun] = []
    for position, source in enumerate(sources, 1):
        runs = task_runs(source, data)
        if isinstance(source, str | os.PathLike):
            named.append((str(Path(source)), runs))
            continue
        if len({run.folder or run.task.folder_name for run in runs}) < len(runs):
            raise InputError("Those results are of several models. Pass each as its own argument.")
        first = runs[0]
        name = str(first.folder.parent) if first.folder else result_of(first).model or "unnamed"
        is_taken = any(name == earlier for earlier, _ in named)
        named.append((f"{name} (run {position})" if is_taken else name, runs))
    require_known_benchmarks(data, (run.task for _, runs in named for run in runs))
    return named
