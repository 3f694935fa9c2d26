"""From a name to a task: a built-in, a plug-in, a ready task, a file or a ``Task``."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, unknown_name
from vocaleval._keywords import option
from vocaleval._util.imports import load_plugin, plugin_names
from vocaleval.evaluation.core import factories
from vocaleval.evaluation.core.declaration import checked, declared
from vocaleval.evaluation.core.factories import Factory, Options
from vocaleval.evaluation.core.options import TaskOptions
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.storage.record import RunRecord
from vocaleval.evaluation.tasks import custom_prompts, given_rows, own_task, ready_tasks, task_files
from vocaleval.evaluation.tasks.conditioned import stored_condition, under
from vocaleval.loaders.conditions import condition_of
from vocaleval.loaders.origin import is_rows

#: The group of entry points in which other packages add tasks.
ENTRY_POINTS = "vocaleval.tasks"

_BENCHMARKS = "vocaleval.evaluation.benchmarks"
# By import string, since a published Space runs from copied files with no package metadata.
_BUILT_IN = {
    "vocalgrad": f"{_BENCHMARKS}.vocalgrad.task:vocalgrad",
    "vocalaffect": f"{_BENCHMARKS}.vocalaffect:vocalaffect",
    "vocalcoach-top3": f"{_BENCHMARKS}.vocalcoach.issues:top3",
    "vocalcoach-segment": f"{_BENCHMARKS}.vocalcoach.issues:segment",
    "vocalcoach-pairwise": f"{_BENCHMARKS}.vocalcoach.ranking:pairwise",
    "vocalcoach-score": f"{_BENCHMARKS}.vocalcoach.ranking:score",
    "vocalcoach-claims": f"{_BENCHMARKS}.vocalcoach.claims:claims",
}
_GROUPS = {
    "all": list(_BUILT_IN),
    "vocalcoach": [name for name in _BUILT_IN if name.startswith("vocalcoach-")],
}

#: A task's name, a group's, the path of a task file, or what ``choice_task`` returns.
TaskSpec = str | os.PathLike[str] | Task


def registered_names() -> list[str]:
    """Return the names of the built-in tasks, and then of the installed plug-ins."""
    return list(dict.fromkeys([*_BUILT_IN, *plugin_names(ENTRY_POINTS)]))


def get_task(spec: TaskSpec, data: Any = None, split: str | None = None, **options: Any) -> Task:
    """Return one task, as ``get_tasks`` would."""
    if group := _GROUPS.get(_key(spec)):
        raise InputError(f"{spec!r} is several tasks. Name one of them: {', '.join(group)}.")
    return get_tasks([spec], data, split, **options)[0]


def get_tasks(
    specs: TaskSpec | Sequence[TaskSpec], data: Any = None, split: str | None = None, **options: Any
) -> list[Task]:
    """Return each named task once, with groups such as ``all`` spelled out.

    Args:
        specs: The tasks.
        data: The user's ``--data``, which replaces the data that a task file names.
        split: Replaces the split that a user's own task names.
        **options: Each goes to the factories whose signatures take it. One that is set, and that
            no task uses, is an error.
    """
    wording = {n: custom_prompts.text_of(n, options.get(n)) for n in custom_prompts.OPTIONS}
    options = _checked(options | wording)
    if "condition" in options:
        options["condition"] = condition_of(options["condition"])
    members = _members(specs)
    tasks = [_configured(_create(member, options, data, split), options) for member in members]
    names = [task.name for task in tasks]
    for name in names:
        if [other.lower() for other in names].count(name.lower()) > 1:
            raise InputError(f"Two tasks are named {name!r}. Give each its own name.")
    for name in options:
        if not any(name in task.info.options for task in tasks):
            which = ", ".join(task.folder_name for task in tasks)
            raise InputError(f"{option(name)} does not apply to {which}. Leave it out.")
    require_known_benchmarks(data, tasks)
    return tasks


def task_of_run(
    record: RunRecord, folder: Path, spec: TaskSpec | None = None, **overrides: Any
) -> Task:
    """Rebuild a task with the options of a stored run.

    The record can name only an installed task or hold a definition, so opening a folder never
    reads a task file or imports code that the folder names.

    Args:
        record: The run's record.
        folder: The task's folder.
        spec: The task to build with those options, if not the run's own.
        **overrides: Options that replace the run's.
    """
    answer = record["decoding"].get("answer")
    options = _checked(
        dict(record["task_options"]) | {"answer": answer} | factories.given(overrides)
    )
    if "condition" in options:
        options["condition"] = stored_condition(str(options["condition"]))
    if isinstance(spec, Task):
        task = spec
    elif spec is None and record.get("task_definition"):
        task = own_task.stored_task(record, folder)
    else:
        task = _registered(_key(spec or record["task"]), options)
    return _configured(task, options)


def data_for(task: Task, data: Any) -> Any:
    """Pick a task's data, where ``data`` may hold one source for each benchmark."""
    return _source(task.benchmark, data)


def _source(benchmark: str, data: Any) -> Any:
    return data.get(benchmark) if _is_per_benchmark(data) else data


def require_known_benchmarks(data: Any, tasks: Iterable[Task]) -> None:
    """Refuse a source that is given for neither a built-in benchmark nor one of these tasks."""
    if _is_per_benchmark(data):
        known = dict.fromkeys(name.partition("-")[0] for name in _BUILT_IN)
        known |= dict.fromkeys(task.benchmark for task in tasks)
        for name in data.keys() - known.keys():
            raise unknown_name(f"benchmark in {option('data')}", name, known)


def _is_per_benchmark(data: Any) -> bool:
    """Tell whether ``data`` maps benchmarks to sources. A ``DatasetDict`` is one source."""
    return isinstance(data, Mapping) and not is_rows(data)


def is_named(task: Task, specs: TaskSpec | Sequence[TaskSpec]) -> bool:
    """Tell whether the user named a task itself, and not only a group that has it."""
    return task.name not in _BUILT_IN or task.name in map(_key, _listed(specs))


def _listed(specs: TaskSpec | Sequence[TaskSpec]) -> list[TaskSpec]:
    return [specs] if isinstance(specs, str | os.PathLike | Task) else list(specs)


def _key(spec: object) -> str:
    return spec.lower() if isinstance(spec, str) else ""


def _members(specs: TaskSpec | Sequence[TaskSpec]) -> Iterator[TaskSpec]:
    if not (listed := _listed(specs)):
        raise InputError(f"Name a task: {', '.join(_BUILT_IN)}, or a task file.")
    seen: list[TaskSpec] = []
    for spec in listed:
        name = _key(spec)
        for member in _GROUPS.get(name, [name if name in _BUILT_IN else spec]):
            if member not in seen:
                seen.append(member)
                yield member


def _checked(options: Options) -> dict[str, Any]:
    """Drop the options that are unset or at their default, and make paths absolute."""
    defaults = {name: o.option.choices[:1] for name, o in declared(TaskOptions).items()}
    found = checked(TaskOptions, factories.given(options))
    return {k: _plain(v) for k, v in found.items() if v not in defaults.get(k, ())}


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return str(Path(value).expanduser().resolve()) if isinstance(value, os.PathLike) else value


def _create(spec: TaskSpec, options: Options, data: Any, split: str | None) -> Task:
    if isinstance(spec, str) and spec in _BUILT_IN:
        return _registered(spec, options)
    if isinstance(spec, str | os.PathLike) and task_files.is_task_file(spec):
        definition = task_files.read_task_file(Path(spec).expanduser())
        task = own_task.defined_on(definition, _source(definition.name, data), split)
    elif _key(spec) in ready_tasks.names() and spec not in registered_names():
        task = _ready(_key(spec), _source(_key(spec), data), split)
    else:
        task = spec if isinstance(spec, Task) else _registered(str(spec), options)
        task = own_task.on_data(task, data_for(task, data), split)
    if task.name.lower() in (*_BUILT_IN, *_GROUPS) and task.info.definition:
        raise InputError(f"{task.name!r} is the name of a built-in task. Choose another name.")
    return task


def _ready(name: str, data: Any, split: str | None) -> Task:
    if data is None:
        raise InputError(ready_tasks.where_to_get(name))
    return own_task.defined_on(ready_tasks.definition_of(name), data, split)


def _registered(name: str, options: Options) -> Task:
    factory = _factory(name)
    own = {k: v for k, v in options.items() if k not in (*custom_prompts.OPTIONS, "condition")}
    taken = factories.accepted(factory, own)
    task = factory(**taken) if name in _BUILT_IN else factories.call_plugin(name, factory, **taken)
    if not isinstance(task, Task):
        raise InputError(
            f"The plug-in {name!r} returned {type(task).__name__}. Its entry point must name a "
            "function that returns vocaleval.choice_task(...)."
        )
    used = {key: value for key, value in taken.items() if key not in task.info.ignored_options}
    task = replace(task, info=replace(task.info, options=used))
    return given_rows.taking_rows(task, factory) if name in _BUILT_IN else task


def _factory(name: str) -> Factory:
    if name in _BUILT_IN:
        factory: Factory = factories.load_object(_BUILT_IN[name])
        return factory
    plugin = load_plugin(ENTRY_POINTS, name)
    if plugin is None:
        error = unknown_name("task", name, [*registered_names(), *_GROUPS, *ready_tasks.names()])
        raise InputError(f"{error} Or give the path of a task file, such as my_task.yaml.")
    return plugin if callable(plugin) else lambda: plugin


def _configured(task: Task, options: Options) -> Task:
    """Apply the user's wording and condition, and ``--answer choices`` where choices are fixed."""
    wording = {name: options[name] for name in custom_prompts.OPTIONS if name in options}
    if wording and wording.keys().isdisjoint(task.info.options):
        task = custom_prompts.reworded(task, **wording)
    if "condition" in options:
        task = under(task, options["condition"])
    prompt = task.prompt
    if not (options.get("answer") and prompt.answers.choices and prompt.allows_choice_scoring):
        return task
    info = replace(task.info, options={**task.info.options, "answer": options["answer"]})
    return replace(task.with_choice_scoring(), info=info)
