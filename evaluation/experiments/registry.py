"""The experiments. Other code finds them here, and loads one only when it is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from vocaleval.evaluation.core.factories import load_object

if TYPE_CHECKING:
    from vocaleval.evaluation.result import ExperimentResult


@dataclass(frozen=True)
class Experiment:
    """Where an experiment's code and stored results are.

    Attributes:
        name: Its command, its function's name, and the end of its folder's name.
        module: Has the function. It imports little, because the command's help is made from it.
        result: Its result's class, as ``.submodule:Class``, or ``:Class`` beside the function.
        file: The file in which it stores its result.
    """

    name: str
    module: str
    result: str
    file: str

    @property
    def function(self) -> Callable[..., "ExperimentResult"]:
        """What runs it. Its declared options are the command's flags."""
        function: Callable[..., ExperimentResult] = load_object(f"{self.module}:{self.name}")
        return function

    @property
    def result_class(self) -> type["ExperimentResult"]:
        """What its function returns."""
        kind: type[ExperimentResult] = load_object(self.module + self.result)
        return kind

    def folder(self, out: Path, task_folder_name: str) -> Path:
        """Return where it keeps its work on one task."""
        return out / f"{task_folder_name}{'-' if '@' in task_folder_name else '@'}{self.name}"

    def names(self, folder: Path) -> bool:
        """Tell whether a folder has such a name."""
        return "@" in folder.name and folder.name.endswith((f"@{self.name}", f"-{self.name}"))


_HERE = "vocaleval.evaluation.experiments"
EXPERIMENTS = {
    experiment.name: experiment
    for experiment in (
        Experiment("audit", f"{_HERE}.audit", ".result:Audit", "audit.json"),
        Experiment("finetune", f"{_HERE}.finetune", ".result:Finetuning", "finetune.json"),
        Experiment("probe", f"{_HERE}.probe", ".result:Probes", "probe.json"),
        Experiment("robustness", f"{_HERE}.robustness", ".result:Robustness", "robustness.json"),
        Experiment("threshold", f"{_HERE}.threshold", ".result:Thresholds", "thresholds.json"),
        Experiment("transfer", f"{_HERE}.transfer", ".result:Transfer", "transfer.json"),
    )
}
