"""Asking the questions that an experiment makes up round by round, so that it resumes."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from vocaleval._errors import RunError
from vocaleval._keywords import option
from vocaleval._util.prefetch import prefetch
from vocaleval.evaluation.core.requests import Question, Response
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.registry import EXPERIMENTS
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.result import ExperimentResult
from vocaleval.evaluation.runs.execute import place_for
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.storage.folder import RunFolder, repeat_refused
from vocaleval.evaluation.storage.record import RunRecord
from vocaleval.loaders.dataset import Dataset

Found = TypeVar("Found", bound=ExperimentResult)
#: The replies so far, and any failures, by their questions' ids.
Rows = Mapping[str, Response]


@dataclass(frozen=True)
class QuestionGroup:
    """Questions whose clips are made together, and only if someone must hear them."""

    ids: Sequence[str]
    make: Callable[[], Sequence[Question]]


class Procedure(ABC, Generic[Found]):
    """Chooses questions round by round. It asks nobody, so a model or a person can answer.

    Attributes:
        task: The task whose prompt and decoding the questions have.
        examples: An item for each prompt that may be sent. A folder records the prompts' hash.
        made_from: Whatever else decides what a question's id stands for. It must match to resume.
    """

    task: Task
    examples: Dataset
    made_from: Mapping[str, object]

    @abstractmethod
    def rounds(self, rows: Rows) -> Iterator[Sequence[QuestionGroup]]:
        """Yield each round. Its replies are added to ``rows``, which may start with stored ones."""

    @abstractmethod
    def result(self, rows: Rows, record: RunRecord) -> Found:
        """Say what the rounds showed, given the record of who answered."""

    def is_covered_by(self, stored: Found) -> bool:
        """Tell whether a result in its folder already has all that it would find."""
        return True


def ask_in_rounds(
    name: str,
    procedure: Procedure[Found],
    model: Backend,
    out: Path | None,
    *,
    max_new_tokens: int | None = None,
    partial: bool = False,
) -> Found:
    """Put a procedure's questions to a model. ``name`` is the experiment's, in the registry."""
    experiment, task, examples = EXPERIMENTS[name], procedure.task, procedure.examples
    plan = Plan(task, examples, examples.items, (), None, task.decoding, task.retry)
    # Two levels down, so that nothing takes the replies for a run of the task.
    plan = replace(plan, place=f"replies/{task.name}", made_from=procedure.made_from)
    plan, session = plan.for_model(model, max_new_tokens), Session(model)
    with place_for(out, model, name, plan.key) as top:
        place = top and experiment.folder(top, task.folder_name)
        with plan.folder(model, place).held() as folder:
            if place and _is_repeat(procedure, model, folder, name, place):
                raise repeat_refused(place, model.name, command_to_see(place))
            rows = dict(folder.journal.rows)
            for groups in procedure.rounds(rows):
                questions = _questions(groups, model, folder)
                work = replace(plan.workload, name=name, questions=questions, items=())
                failed = [row for row in session.ask(work, folder) if row.failed]
                rows.update(folder.journal.rows)
                # The next round depends on these answers.
                if failed and not (partial and folder.journal.replies):
                    raise RunError(
                        f"There is no result, since {len(failed)} of the requests failed. Fix the "
                        f"cause and rerun to ask those again, or pass {option('partial', True)} to "
                        f"leave them out. The first error: {failed[0].error}"
                    )
            folder.save()
            result = procedure.result(rows, folder.record)
            if place:
                result.write(place / experiment.file)
    return result


def _questions(
    groups: Sequence[QuestionGroup], model: Backend, folder: RunFolder
) -> list[Question]:
    """Make the questions that lack a reply. An opaque model's spot check needs the others too."""
    if not (folder.inherited and model.is_opaque):
        groups = [group for group in groups if not all(map(folder.journal.has_reply, group.ids))]
    with closing(prefetch(lambda group: group.make(), groups, workers=4)) as made:
        return [question for questions in made for question in questions]


def _is_repeat(
    procedure: Procedure[Any], model: Backend, folder: RunFolder, name: str, place: Path
) -> bool:
    """Tell whether a model that nothing identifies would get a result without being asked."""
    experiment = EXPERIMENTS[name]
    if not model.is_opaque or model.is_vouched_for or not folder.earlier:
        return False
    path = place / experiment.file
    if not path.is_file() or any(row.failed for row in folder.journal.rows.values()):
        return False
    return procedure.is_covered_by(experiment.result_class.read(path))


def command_to_see(place: Path) -> str:
    """Return the command that shows a stored experiment."""
    return f"vocaleval report {shlex.quote(str(place))} --out report.html"
