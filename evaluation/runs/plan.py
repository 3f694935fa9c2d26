"""What a run of one task will ask, settled before any model is loaded."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.options import Names, as_names
from vocaleval.evaluation.core.requests import (
    MISSING_AUDIO,
    REASONING_BUDGET,
    Decoding,
    Response,
    Retry,
)
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.inference.workload import Workload
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.evaluation.storage.record import ModelRecord, RunRecord
from vocaleval.evaluation.tasks.registry import TaskSpec, data_for, is_named
from vocaleval.loaders.dataset import AbsentSetError, Dataset, Item
from vocaleval.loaders.inventory import missing_remedy
from vocaleval.loaders.playback import by_recording

_log = logging.getLogger("vocaleval")


def load_datasets(
    tasks: Sequence[Task], data: Any, specs: TaskSpec | Sequence[TaskSpec]
) -> Iterator[tuple[Task, Dataset]]:
    """Load each task's data. A member of a group is skipped if custom data lacks its tables."""
    for task in tasks:
        try:
            dataset = task.dataset.load(data_for(task, data), True)
        except AbsentSetError as error:
            if is_named(task, specs):
                raise
            _log.warning("%s is skipped: %s", task.name, error)
        else:
            yield task, dataset


@dataclass(frozen=True, eq=False)
class Plan:
    """A task's selected items, in the order in which to ask them, and their decoding.

    ``place`` is its folder within the ``--out``, if that is not simply the task's. ``made_from``
    is what decides data that is made as it is needed, so that a refusal can name what changed.
    """

    task: Task
    dataset: Dataset
    items: list[Item]
    categories: Sequence[str]
    limit: int | None
    decoding: Decoding
    retry: Retry | None
    reasoning_budget: int = REASONING_BUDGET
    place: str | None = None
    made_from: Mapping[str, object] | None = None
    subset: str | None = None

    @classmethod
    def of(
        cls,
        task: Task,
        dataset: Dataset,
        category: Names,
        limit: int | None,
        subset: str | None = None,
    ) -> "Plan":
        """Select the items, to be asked under the task's own decoding."""
        categories = as_names(category)
        items = task.sampling.in_subset(dataset.in_categories(categories), subset)
        items = task.sampling.select(items, limit)
        return cls(
            task, dataset, items, categories, limit, task.decoding, task.retry, subset=subset
        )

    @cached_property
    def playable(self) -> list[Item]:
        """The items whose audio is available."""
        return [item for item in self.items if not item.missing]

    @cached_property
    def workload(self) -> Workload:
        """The questions about the playable items."""
        task, items = self.task, by_recording(self.playable)
        questions = [task.prompt.question(item) for item in items]
        return Workload(
            task.name,
            questions,
            self.decoding,
            self.retry,
            self.dataset.source,
            task.dataset.prefetch,
            items,
            self.reasoning_budget,
        )

    def with_sampling(
        self, temperature: float | None, top_p: float | None, seed: int | None
    ) -> "Plan":
        """Apply the user's sampling options. Any of them turns sampling on."""
        if top_p is None and seed is None and not temperature:
            return self
        if temperature == 0:
            raise InputError(
                f"{option('temperature', 0)} is greedy, so {option('top_p')} and {option('seed')} "
                "do not apply. Drop one."
            )
        decoding = replace(
            self.decoding,
            temperature=float(temperature or 1),
            top_p=float(top_p or 1),
            seed=seed or 0,
        )
        return replace(self, decoding=decoding)

    def for_model(self, model: Backend, max_new_tokens: int | None) -> "Plan":
        """Settle the decoding, given the model and any token budget that the user has set."""
        budget = max_new_tokens or model.max_new_tokens
        if not self.task.scores_choices:
            if not budget:
                return self
            decoding = replace(self.decoding, max_new_tokens=budget)  # It is for the whole reply.
            return replace(self, decoding=decoding, retry=None, reasoning_budget=0)
        if not model.scores_choices:
            raise InputError(
                f"{option('answer', 'choices')} needs likelihoods, which {model.name} does not "
                "give. Use a Transformers audio language model, or leave it out."
            )
        if self.decoding.temperature or model.controls.get("generation_args"):
            raise InputError(
                f"{option('answer', 'choices')} generates nothing. Drop {option('temperature')}, "
                f"{option('top_p')}, {option('seed')} and {option('generation_args')}."
            )
        return self

    def missing_notice(self, consequence: str) -> str | None:
        """Say which audio is missing, and how to get it."""
        if len(self.playable) == len(self.items):
            return None
        lacking, noun = len(self.items) - len(self.playable), self.task.info.noun
        state = f"is skipped, since the audio of all {lacking} {noun} is missing"
        if self.playable:
            state = (
                f"has missing audio for {lacking} of {len(self.items)} {noun}, which {consequence}"
            )
        return f"{self.task.name} {state}. {missing_remedy(self.items)}"

    def unplayed_rows(self) -> list[Response]:
        """Return a failed row for each item whose audio is missing."""
        rows = []
        for item in self.items:
            if item.missing:
                files = ", ".join(f"{part.name} of {part.source}" for part in item.missing)
                rows.append(
                    Response(item.id, None, f"Missing audio: {files}", finish_reason=MISSING_AUDIO)
                )
        return rows

    @cached_property
    def request_settings(self) -> dict[str, object]:
        """Everything about the questions that can change a reply."""
        decoding = self.decoding.recorded(self.retry)
        data = f"{self.dataset.fingerprint[:16]} ({len(self.dataset.items)} items)"
        condition = self.task.condition
        return {
            **(self.made_from or {"data": data}),
            **({"condition": condition.name} if condition else {}),
            "prompt": self._prompt_hash[:16],
            **{f"decoding's {name}": str(value) for name, value in decoding.items()},
        }

    @property
    def shares_replies(self) -> bool:
        """False for an experiment's condition, which must be asked for itself."""
        return self.place is None

    @property
    def key(self) -> tuple[object, ...]:
        """What tells this plan from another, for work that has no ``--out``."""
        selection = (list(self.categories), self.limit, *filter(None, [self.subset]))
        return self.task.folder_name, str(self.dataset.source), self.request_settings, selection

    def folder(self, model: Backend, out: Path | None) -> RunFolder:
        """Return where the model's replies go. Only a stored run needs a hash of its weights."""
        if out is None:
            return RunFolder(None, self._record(model, {}))
        settings = {**model.identity, **self.request_settings}
        return RunFolder(
            out / (self.place or self.task.folder_name),
            self._record(model, model.known_fingerprint),
            Signature(self.task.name, {name: str(value) for name, value in settings.items()}),
            accept_changes=model.is_vouched_for,
        )

    @cached_property
    def _prompt_hash(self) -> str:
        return self.task.prompt.hash(self.dataset)

    def _record(self, model: Backend, fingerprint: Mapping[str, Any]) -> RunRecord:
        caveats = model.caveats(self.workload.questions[0].example(self.decoding))
        record = self.record(_model_record(model, fingerprint), caveats)
        record["training"], record["precision"] = model.training, fingerprint.get("precision")
        return record

    def record(self, model: ModelRecord, caveats: Sequence[str] = ()) -> RunRecord:
        """Return what ``run.json`` says of this plan, given who answers."""
        task, dataset, options = self.task, self.dataset, self.task.info.options
        if task.dataset.caveats:
            caveats = [*caveats, *task.dataset.caveats(self.playable)]
        return {
            "task": task.name,
            "protocol": task.info.protocol,
            "task_options": dict(options),
            "task_definition": task.info.definition,
            "model": model,
            "training": None,
            "precision": None,
            "data": {
                "location": dataset.source.location,
                "revision": dataset.source.revision,
                "fingerprint": dataset.fingerprint,
                "items": len(dataset.items),
                "official": dataset.difference is None,
                "difference": dataset.difference,
            },
            "prompt": {"name": task.prompt.name, "sha256": self._prompt_hash},
            "decoding": self.decoding.recorded(self.retry),
            "caveats": list(caveats),
            "invocations": [],
            "selection": {
                "categories": list(self.categories),
                "limit": self.limit,
                "subset": self.subset,
                "ids": task.sampling.ids(self.items) if self.limit or self.subset else None,
            },
        }


def _model_record(model: Backend, fingerprint: Mapping[str, Any]) -> ModelRecord:
    record = {
        "name": model.label or model.name,
        "revision": fingerprint.get("revision"),
        "content": fingerprint.get("content"),
        "options": dict(model.options),
    }
    optional = {
        "spec": model.label and model.name,
        "controls": dict(model.controls),
    }
    return cast(ModelRecord, record | {key: value for key, value in optional.items() if value})
