"""The commands that repeat a run or an experiment, or resume a run."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vocaleval._keywords import flag
from vocaleval.evaluation.core.options import as_names
from vocaleval.evaluation.core.scores import Summary
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.runs.load import TaskRun
from vocaleval.evaluation.storage.record import RunRecord, stored_source
from vocaleval.evaluation.tasks.definition import Definition
from vocaleval.evaluation.tasks.task_files import task_file_text


@dataclass(frozen=True)
class Command:
    """A run's settings as a command. Keys are never stored, so it has none.

    Attributes:
        task: The task.
        record: The run's record.
        options: Further options, and those that replace the record's.
        verb: ``run``, or an experiment's name.
    """

    task: Task
    record: RunRecord
    options: Mapping[str, Any]
    verb: str = "run"

    @property
    def obstacle(self) -> str | None:
        """Why no command can repeat the run, if it was given something that only Python has."""
        model = self.record["model"]
        spec = model.get("spec", model["name"])
        conditions = as_names({**self.task.info.options, **self.options}.get("condition"))
        if _is_local_function(spec) or str(model.get("content")).startswith("weights "):
            return "Its model was an object in Python, so only the same Python call repeats it."
        if _is_local_function(self.options.get("asr") or ""):
            return "Its recogniser was a function in Python, so only the same call repeats it."
        if any(step.startswith("own-") for name in conditions for step in name.split("+")):
            return "Its condition was a function in Python, so only the same call repeats it."
        if stored_source(self.record).is_in_memory and "data" not in self.options:
            return "Its data was in memory, so only the same Python call repeats it."
        return None

    @property
    def _needs_file(self) -> bool:
        """True for a user's own task. A ready task is named, as a built-in one is."""
        definition = self.task.info.definition
        return definition is not None and definition.get("within") is None

    @property
    def task_file(self) -> str | None:
        """The task file that a user's own task needs beside the command."""
        if not self._needs_file:
            return None
        return task_file_text(Definition.from_stored(self.task.info.definition or {}))

    def introduced_by(self, purpose: str) -> str:
        """Lead up to the command. A run does not record where its task file was."""
        if not self._needs_file:
            return f"{purpose}:"
        return f"{purpose}, with your task file in place of {self.task.name}.yaml:"

    def line(self, out: str | Path = "DIR") -> str:
        """Return the command, to be run in a shell."""
        name = self.task.name
        words = ["vocaleval", self.verb, f"{name}.yaml" if self._needs_file else name]
        for option, given in {**self._recorded(), **self.options, "out": out}.items():
            for value in given if isinstance(given, list) else [given]:
                if value is True:
                    words.append(flag(option))
                elif value is not None:
                    words += [flag(option), str(value)]
        return shlex.join(words)

    def _recorded(self) -> dict[str, Any]:
        task, record = self.task, self.record
        model, decoding, selection = record["model"], record["decoding"], record["selection"]
        options: dict[str, Any] = {"model": model.get("spec", model["name"])}
        options |= {"name": model["name"] if "spec" in model else None, **model.get("options", {})}
        for control, arguments in model.get("controls", {}).items():
            options[control] = [f"{key}={json.dumps(value)}" for key, value in arguments.items()]
        options["revision"] = model.get("revision")
        if not self._needs_file:
            options["data"] = str(stored_source(record))
        options |= {"category": selection["categories"], "subset": selection.get("subset")}
        options["limit"] = selection["limit"]
        options["partial"] = selection.get("partial") or None
        options |= task.info.options
        has_lost_retry = task.retry and decoding["retry_max_new_tokens"] is None
        if has_lost_retry or decoding["max_new_tokens"] != task.decoding.max_new_tokens:
            options["max_new_tokens"] = decoding["max_new_tokens"]
        if decoding["do_sample"]:
            options |= {name: decoding[name] for name in ("temperature", "top_p", "seed")}
        return options


def command_of(run: TaskRun) -> Command | None:
    """Return the command that made a run, if it has a record."""
    return run.record and run_command(run.task, run.record, run.summary, run.data)


def run_command(task: Task, record: RunRecord, summary: Summary | None, data: Any) -> Command:
    """Return the command behind a result. ``data`` is where its data is now, if it has moved."""
    options: dict[str, Any] = moved_option(data)
    if design := record.get("study"):
        options |= {"model": None, "name": record["model"]["name"], **design}
        return Command(task, record, options, "listen")
    judge = summary.details.get("judge") if summary else None
    if judge and "content" in judge:  # Verdicts that were replayed from a file have none.
        options |= {"judge": judge["name"], "judge_max_tokens": judge.get("max_tokens")}
        if judge["messages"] == "official":
            options["judge_prompts"] = "official"
        options |= judge.get("options", {})
    if summary and "listening_gap" in summary.metrics:
        options["mismatched"] = True
    return Command(task, record, options)


def experiment_command(name: str, run: TaskRun | None, **options: Any) -> Command | None:
    """Return the command of an experiment on a sample, given its run of the unchanged task."""
    if run is None or run.record is None:
        return None
    limit = run.record["selection"]["limit"] or run.record["data"]["items"]
    return Command(
        run.task, run.record, {**moved_option(run.data), "limit": limit, **options}, name
    )


def moved_option(data: Any) -> dict[str, Any]:
    """Return the option that names data in its new place, if it has one."""
    if not isinstance(data, str | Path):
        return {}
    path = Path(data).expanduser()
    return {"data": str(path.resolve() if path.exists() else data)}


def _is_local_function(spec: str) -> bool:
    return spec.startswith("python:") and ("<" in spec or ":__main__:" in spec)
