"""The public functions. They check their arguments, and the command line calls them too."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.messages import Decoding
from vocaleval.evaluation.models import LoadOptions, resolve_model
from vocaleval.evaluation.results import Result
from vocaleval.evaluation.running import Plan, run_plan
from vocaleval.evaluation.scoring import score_file
from vocaleval.evaluation.tasks import get_task, get_tasks
from vocaleval.loaders.sources import Data

Names = str | Sequence[str] | None


def load_dataset(
    task: str,
    data: Data = None,
    streaming: bool = False,
    *,
    category: Names = None,
    limit: int | None = None,
) -> Any:
    """Return a task's items as a ``datasets.Dataset``, or an ``IterableDataset``.

    Each row has ``id``, ``audio``, ``prompt``, ``label`` and the release's own columns. Decode
    ``audio`` with ``vocaleval.read_audio``.

    Args:
        task: The task's name.
        data: A folder in the release's layout, or a Hub dataset with an optional
            ``@revision``. By default, the official release at its pinned revision.
        streaming: Fetch audio as rows are read, not all at once.
        category: Keep one category, or several.
        limit: Keep the same balanced sample that ``run`` takes.

    Raises:
        InputError: The task, the data or an option is wrong.
        RunError: The Hub cannot be reached.
    """
    from vocaleval.loaders import hf_datasets

    chosen = get_task(task)
    limit = _whole("limit", limit)
    release = chosen.open(data)
    categories = _names(category)
    items = (
        chosen.select(release, categories, limit) if limit else release.in_categories(categories)
    )
    build = hf_datasets.as_stream if streaming else hf_datasets.as_dataset
    credit = f"A custom set: {release.difference}." if release.difference else chosen.credit
    return build(release.source, items, credit)


def run(
    task: str | Sequence[str],
    model: Any,
    *,
    data: Data = None,
    out: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    category: Names = None,
    batch_size: int | None = None,
    max_new_tokens: int | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    processor: Any = None,
    dtype: Any = None,
    device_map: str | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
) -> dict[str, Result]:
    """Ask a model every question of one task or several, and score its replies.

    Args:
        task: A task's name, a list of them, or ``all``.
        model: A Hub id or folder, ``baseline:NAME``, ``python:module:function``, a function
            from a request to a string, or a loaded Transformers model.
        data: As for ``load_dataset``.
        out: Where to store the run. Repeating a call resumes it. By default nothing is stored.
        limit: Take a balanced sample of this many items.
        category: Take one category, or several.
        batch_size: Clips per batch for a Transformers model: 8 on a CPU, and otherwise 16.
        max_new_tokens: Replace the official token budget, and turn the retry off.
        temperature: Sample at this temperature; 0 is greedy.
        top_p: Sample from this share of the probability.
        seed: Sample with this seed.
        processor: The processor of a loaded model.
        dtype: ``float32``, ``bfloat16`` or ``float16``. By default, the checkpoint's own.
        device_map: ``auto`` spreads a model over several GPUs.
        revision: The model's branch, tag or commit on the Hub.
        trust_remote_code: Run code that comes with the checkpoint.

    Returns:
        Each task's result, by its name.

    Raises:
        InputError: An argument, the data or the model cannot be used as given.
        RunError: The run could not finish, or every request failed.
    """
    tasks, categories = get_tasks(task), _names(category)
    limit, batch_size = _whole("limit", limit), _whole("batch_size", batch_size)
    budget = _whole("max_new_tokens", max_new_tokens)
    plans = []
    for chosen in tasks:
        decoding = _sampling(chosen.decoding, temperature, top_p, _whole("seed", seed, least=0))
        decoding = replace(decoding, max_new_tokens=budget or decoding.max_new_tokens)
        release = chosen.open(data)
        items = chosen.select(release, categories, limit)
        retry = None if budget else chosen.retry
        plans.append(Plan(chosen, release, items, categories, limit, decoding, retry))

    precision = None if dtype is None else str(dtype).removeprefix("torch.")
    options = LoadOptions(precision, device_map, revision, trust_remote_code)
    resolved = resolve_model(model, processor, options, batch_size)
    folder = None if out is None else Path(out).expanduser()
    return {plan.task.name: run_plan(plan, resolved, folder) for plan in plans}


def score(
    task: str,
    file: str | os.PathLike[str],
    data: Data = None,
    *,
    category: Names = None,
    partial: bool = False,
) -> Result:
    """Score stored replies, with no model and no audio.

    Args:
        task: The task's name.
        file: Our ``responses.jsonl`` or its run folder, the authors' raw outputs, or CSV.
        data: As for ``load_dataset``. Inside a run folder it defaults to that run's data.
        category: Score one category, or several. By default, those that the file covers.
        partial: Score only the rows present. By default an absent clip counts as wrong.

    Raises:
        InputError: The file is malformed, or does not fit the data.
    """
    return score_file(get_task(task), Path(file).expanduser(), data, _names(category), partial)


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _whole(name: str, value: Any, least: int = 1) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        flag = name.replace("_", "-")
        raise InputError(f"--{flag} is {value!r}. Give a whole number, {least} or more.")
    return int(value)


def _sampling(official: Decoding, temperature: Any, top_p: Any, seed: int | None) -> Decoding:
    if temperature is not None and not (
        isinstance(temperature, Real) and 0 <= float(temperature) < 1e3
    ):
        raise InputError(f"--temperature is {temperature!r}. Give 0 for greedy, or such as 0.7.")
    if top_p is not None and not (isinstance(top_p, Real) and 0 < float(top_p) <= 1):
        raise InputError(f"--top-p is {top_p!r}. Give a number above 0, up to 1.")
    if top_p is None and seed is None and not temperature:
        return official if temperature is None else replace(official, temperature=0.0)
    if temperature == 0:
        raise InputError("--temperature 0 is greedy, so --top-p and --seed do not apply. Drop one.")
    return replace(
        official, temperature=float(temperature or 1), top_p=float(top_p or 1), seed=seed or 0
    )
