"""Fine-tuning: train a LoRA adapter, and test it against its base on voices that it never heard."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from vocaleval.evaluation.core.declaration import Option, only, takes_options
from vocaleval.evaluation.core.options import Attributes, Place, WordingOptions, a_path
from vocaleval.evaluation.training.recipe import (
    LoadingOptions,
    Recipe,
    Scope,
    Steps,
    TrainingOptions,
)

if TYPE_CHECKING:
    from vocaleval.evaluation.experiments.finetune.result import Finetuning


class FinetuneOptions(TrainingOptions, WordingOptions):
    """The recipe, and how the model is loaded and asked."""


@takes_options
def finetune(
    task: Annotated[
        Any, Option("vocalgrad, or a task whose data has a train split.", "TASK", is_argument=True)
    ],
    model: Annotated[Any, Option("An audio language model's Hub id or folder.", "SPEC")],
    *,
    out: Annotated[
        Place,
        Option("The adapter's folder. Repeat the command to resume it.", "DIR", check=a_path),
    ],
    data: Annotated[
        Any,
        Option(
            "Data with train and test splits. With speech, the set to test on; by default that is "
            "made from held-out speakers.",
            "SRC",
        ),
    ] = None,
    speech: Annotated[
        Place | None, Option("Recordings to make VocalGrad clips from.", "DIR", check=a_path)
    ] = None,
    category: Attributes = None,
    scope: Scope = "all",
    steps: Steps = None,
    limit: Annotated[
        int | None, Option("Test on a sample of this many items.", "N", least=2)
    ] = None,
    **options: Unpack[FinetuneOptions],
) -> "Finetuning | None":
    """Train a LoRA adapter, and test it against its base on speakers that it never heard.

    Args:
        **options: Each is described where it is declared.

    Returns:
        Both scores and their paired test. Under a launcher, only rank 0 has them.

    Raises:
        InputError: An argument, the data or the model cannot be used as given.
        RunError: Training or testing could not finish.

    Examples:
        >>> found = vocaleval.finetune(  # doctest: +SKIP
        ...     "vocalgrad", "Qwen/Qwen2-Audio-7B-Instruct", speech="speech", out="adapter"
        ... )
        >>> found.to_pandas()[["category", "base", "adapter", "p_value"]]  # doctest: +SKIP
        >>> try:
        ...     vocaleval.finetune("vocalgrad", "baseline:majority", speech="speech", out="adapter")
        ... except vocaleval.InputError as error:
        ...     print(str(error).partition(".")[0])
        baseline:majority cannot be trained
    """
    from vocaleval.evaluation.experiments.finetune import material
    from vocaleval.evaluation.experiments.finetune.run import run_finetune
    from vocaleval.evaluation.training.adapter import Base

    recipe, wording, folder = (
        Recipe.of(scope, steps, options),
        only(WordingOptions, options),
        Path(out),
    )
    base = Base(model, only(LoadingOptions, options))
    if speech is None:
        material.refuse_speech_options(options)
        found = material.from_splits(task, data, category, recipe, wording)
    else:
        recordings = Path(speech), options.get("metadata")
        found = material.from_speech(task, *recordings, data, category, recipe, wording, folder)
    return run_finetune(base, found, recipe, folder, limit, options)
