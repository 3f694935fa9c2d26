"""``listen``."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from vocaleval._errors import InputError, RunError
from vocaleval.evaluation.core.declaration import only, takes_options
from vocaleval.evaluation.core.options import ListenOptions, Place, TaskOptions, a_path
from vocaleval.evaluation.listening.folder import study_folder
from vocaleval.evaluation.listening.server import serving
from vocaleval.evaluation.listening.study import Study
from vocaleval.evaluation.result import Result, result_of
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.tasks.custom_prompts import text_of
from vocaleval.evaluation.tasks.predictions.listeners import PEOPLE
from vocaleval.evaluation.tasks.registry import TaskSpec, data_for, get_task

_log = logging.getLogger("vocaleval")


class ListeningTest:
    """A study that is being served.

    Attributes:
        link: What to send to the listeners.
        completion_code: What each of them gets at the end.
    """

    def __init__(self, study: Study, link: str) -> None:
        self._study, self.link = study, link
        self.completion_code: str = study.folder.settings["code"]

    @property
    def progress(self) -> str:
        """A sentence on how many listeners the study has, and how many it needs."""
        return self._study.progress

    def result(self) -> Result | None:
        """Return the mean listener's result so far, or None until one has been accepted."""
        scored = self._study.score()
        return result_of(scored) if scored else None


@takes_options
def listen(
    task: TaskSpec, *, out: Place, **options: Unpack[ListenOptions]
) -> AbstractContextManager[ListeningTest]:
    """Serve a listening test to people, for as long as a ``with`` block lasts.

    Args:
        task: As for ``run``. Its answers must be labels, options or ratings.
        out: Where the study is stored, as a run. Repeating the call continues it, at the same link.
        **options: Each is described where ``ListenOptions`` declares it.

    Returns:
        A context manager. Its value has the ``link``, the ``completion_code``, the ``progress``
        and the ``result()`` so far.

    Raises:
        InputError: People cannot answer the task, a clip is damaged, or ``out`` has another study.
        RunError: None of the items has audio.

    Examples:
        >>> with vocaleval.listen("vocalgrad", data="demo/data", limit=36, out="people") as test:
        ...     print(test.progress)
        Listeners: 0 of 3 accepted.
    """
    data = options.get("data")
    chosen = get_task(task, data, **only(TaskOptions, options))
    if chosen.prompt.form is None:
        raise InputError(
            f"{chosen.folder_name} has no listening test. Choose a task that scores every item, "
            "and whose answers are labels, options or ratings, and not free text."
        )
    selection = options.get("category"), options.get("limit"), options.get("subset")
    plan = Plan.of(chosen, chosen.dataset.load(data_for(chosen, data), True), *selection)
    notice, items = plan.missing_notice("are left out"), chosen.sampling.complete(plan.playable)
    if not items:
        raise RunError(f"No audio was found for the selected items. {notice}")
    if notice:
        _log.warning("%s", notice)
    return _served(replace(plan, items=items), a_path("out", out), options)


@contextmanager
def _served(plan: Plan, out: Path, options: ListenOptions) -> Iterator[ListeningTest]:
    instructions = text_of("instructions", options.get("instructions"))
    design = {"per_item": options.get("per_item") or 3, "trials": options.get("trials") or 50}
    with study_folder(plan, out, options.get("name") or PEOPLE, design) as folder:
        folder.save(code=options.get("completion_code"), instructions=instructions)
        study = Study(plan, folder)
        study.score()
        try:
            with serving(study, options.get("host") or "127.0.0.1", options.get("port")) as link:
                yield ListeningTest(study, link)
        finally:
            study.score()
