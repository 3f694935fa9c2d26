"""What a report shows of one run, on its page and as figures."""

from dataclasses import dataclass
from functools import cached_property

from vocaleval.evaluation.analysis.presentation import tables_of
from vocaleval.evaluation.core.display import Plot, Table
from vocaleval.evaluation.core.scores import Summary
from vocaleval.evaluation.report.listed import ListedRun
from vocaleval.evaluation.report.plots import plots_of


@dataclass(frozen=True)
class Section:
    """One task of one run."""

    run: ListedRun
    anchor: str

    @property
    def title(self) -> str:
        """The task with its protocol, and the run's name."""
        return f"{self.run.task.folder_name}: {self.run.name}"

    @property
    def summary(self) -> Summary | None:
        """The scores to show, unless the run has none yet."""
        return None if self.run.is_unfinished else self.run.summary

    @cached_property
    def tables(self) -> list[Table]:
        """The summary's tables."""
        return tables_of(self.run.task.scorer, self.summary) if self.summary else []

    @cached_property
    def plots(self) -> list[Plot]:
        """The summary's plots, and those of the replies if they can be read."""
        scores = self.run.scored.scores if self.run.scored else None
        return plots_of(self.run.task, self.summary, scores) if self.summary else []
