"""What a page, a set of figures or the Space has to show."""

from dataclasses import dataclass, field

from vocaleval.evaluation.report.value import Report, Topic
from vocaleval.evaluation.runs.load import TaskRun
from vocaleval.evaluation.tasks.registry import get_tasks


@dataclass(frozen=True)
class Contents:
    """Runs, and experiments by topic. ``notes`` say what was skipped, or is shown only in part.

    ``about`` opens a page, in place of the benchmarks' own descriptions.
    """

    runs: list[TaskRun] = field(default_factory=list)
    experiments: dict[Topic, list[Report]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    about: str = ""

    @property
    def task_names(self) -> list[str]:
        """The tasks of the runs, and then any others that the experiments were done on."""
        reports = (report for reports in self.experiments.values() for report in reports)
        names = [run.task.name for run in self.runs] + [report.task for report in reports]
        return list(dict.fromkeys(names))

    @property
    def bibliography(self) -> str:
        """The BibTeX entries of the benchmarks that the runs and the experiments use."""
        named = [task for task in get_tasks("all") if task.name in self.task_names]
        tasks = [*(run.task for run in self.runs), *named]
        return "\n\n".join(dict.fromkeys(filter(None, (task.info.citation for task in tasks))))
