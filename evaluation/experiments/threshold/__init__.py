"""Perceptual thresholds: the smallest change that a model gets right three times in four."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from vocaleval.evaluation.core.declaration import Option, only, takes_options
from vocaleval.evaluation.core.decoding import split_decoding
from vocaleval.evaluation.core.options import (
    AskingOptions,
    Attributes,
    BudgetOption,
    ModelSpec,
    Out,
    Place,
    TaskOptions,
    a_path,
    as_path,
)

if TYPE_CHECKING:
    from vocaleval.evaluation.experiments.threshold.result import Thresholds


@takes_options
def threshold(
    model: ModelSpec,
    speech: Annotated[
        Place, Option("A folder of recordings, of five speakers or more.", "DIR", check=a_path)
    ],
    *,
    category: Attributes = None,
    trials: Annotated[int, Option("The clips to play for each category.", "N", least=24)] = 240,
    out: Out = None,
    seed: Annotated[
        int, Option("Decides the order of speakers and strengths, and the noise.", least=0)
    ] = 0,
    partial: Annotated[bool, Option("Leave out the trials that get no reply.")] = False,
    metadata: Annotated[
        Place | None,
        Option("A table of each file's speaker. Default: from its name.", "FILE", check=a_path),
    ] = None,
    **options: Unpack[AskingOptions],
) -> "Thresholds":
    """Find the smallest change in each attribute that a model gets right 75% of the time.

    Args:
        model: As for ``run``.
        out: Where to store the replies and the result. Repeating a call resumes it, and more
            trials or categories extend it.
        **options: Each is described where it is declared.

    Raises:
        InputError: An argument, the speech or the model cannot be used as given.
        RunError: The trials could not finish.

    Examples:
        >>> speech = "demo/probe-data/sources"
        >>> found = vocaleval.threshold("baseline:majority", speech, category="volume")
        >>> found.to_pandas()[["category", "threshold", "unit", "status"]].values.tolist()
        [['volume', None, 'dB', 'above_strongest']]
    """
    from vocaleval.dataset_scripts.vocalgrad.attributes import chosen_attributes
    from vocaleval.evaluation.experiments.driver import ask_in_rounds
    from vocaleval.evaluation.experiments.threshold import procedure
    from vocaleval.evaluation.models.registry import get_model
    from vocaleval.evaluation.tasks.registry import get_task

    attributes, folder, place = chosen_attributes(category), Path(speech), as_path(out)
    budget, model_options = split_decoding(options, BudgetOption)
    task = get_task("vocalgrad", **only(TaskOptions, options))
    resolved = get_model(model, **model_options)
    sources = procedure.usable_sources(folder, as_path(metadata), place)
    search = procedure.ThresholdSearch(task, folder, sources, attributes, trials, seed)
    return ask_in_rounds("threshold", search, resolved, place, partial=partial, **budget)
