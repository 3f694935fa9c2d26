"""A whole experiment in one file: how short can a silence be before a model stops answering?"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Unpack

import numpy as np

from vocaleval.evaluation.core.declaration import Option, takes_options
from vocaleval.evaluation.core.display import Bars, Table
from vocaleval.evaluation.core.options import ModelOptions, ModelSpec, Out
from vocaleval.evaluation.core.requests import Question
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.experiments.driver import Procedure, QuestionGroup, ask_in_rounds
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.report.value import Report, Topic
from vocaleval.evaluation.result import ExperimentResult
from vocaleval.evaluation.tasks.registry import get_task
from vocaleval.loaders.audio import Clip
from vocaleval.loaders.dataset import AudioFile, Dataset, Item
from vocaleval.loaders.sources import Source


@dataclass(frozen=True, kw_only=True)
class Shortest(ExperimentResult):
    topic = Topic("shortest", "Shortest clips", "how little is enough?")

    model: str
    signature: str
    seconds: float
    warnings: list[str]

    def as_report(self):
        return Report(
            f"The shortest clip for {self.model}",
            self.to_dict(),
            Signature.parse(self.signature),
            [Table(["seconds"], [[[f"{self.seconds:g} s"]]])],
            [Bars("share of a second", [("refused", self.seconds, None)])],
            warnings=self.warnings,
        )


class Halving(Procedure):
    def __init__(self, most):
        self.task, self.made_from, self.most = get_task("vocalgrad"), {"first": 1}, most
        example = Item("volume", (AudioFile("silence"),), {"category": "volume"})
        self.examples = Dataset(Source("silence"), [example], "", "it is silence")

    def rounds(self, rows):
        for number in range(self.most):
            self.seconds = 0.5**number
            yield [QuestionGroup([str(number)], partial(self.questions, number))]
            if rows[str(number)].response == "too short":
                return

    def questions(self, number):
        clip = Clip(np.zeros(16_000 >> number, np.float32), 16_000)
        return [Question(str(number), (clip, "What do you hear?"))]

    def result(self, rows, record):
        return Shortest(
            model=record["model"]["name"],
            signature=str(Signature.of("vocalgrad@toy", {"most": self.most})),
            seconds=self.seconds,
            warnings=["It is a toy."],
        )


@takes_options
def toy(
    model: ModelSpec,
    *,
    most: Annotated[int, Option("The most rounds.", "N", least=1)] = 3,
    out: Out = None,
    **options: Unpack[ModelOptions],
):
    """Halve a silence until a model finds it too short."""
    return ask_in_rounds("toy", Halving(most), get_model(model, **options), out)


def impatient(request):
    return "too short" if request.audio[0].duration_seconds < 0.1 else "nothing"
