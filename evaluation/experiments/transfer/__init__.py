"""Transfer: an adapter for each category of VocalGrad, each tested on every category."""

from typing import TYPE_CHECKING, Annotated, Any, Unpack

from vocaleval.evaluation.core.declaration import Option, takes_options
from vocaleval.evaluation.core.options import Attributes, Place, a_path
from vocaleval.evaluation.training.recipe import Recipe, Scope, Steps, TrainingOptions

if TYPE_CHECKING:
    from vocaleval.evaluation.experiments.transfer.result import Transfer


@takes_options
def transfer(
    model: Annotated[
        Any, Option("The Hub id or folder of a Transformers audio language model.", "SPEC")
    ],
    speech: Annotated[
        Place, Option("A folder of recordings, whose speakers are known.", "DIR", check=a_path)
    ],
    *,
    out: Annotated[
        Place, Option("Store the adapters and runs here. Repeat to resume.", "DIR", check=a_path)
    ],
    data: Annotated[
        Any,
        Option(
            "VocalGrad clips to test on, whose speakers are never trained on. Default: clips made "
            "from held-out speakers.",
            "SRC",
        ),
    ] = None,
    category: Attributes = None,
    scope: Scope = "all",
    steps: Steps = None,
    also: Annotated[
        Any,
        Option(
            "Score each adapter on this task too, with its data after any equals sign.",
            "TASK[=SRC]",
            is_repeated=True,
        ),
    ] = None,
    limit: Annotated[
        int | None, Option("Test on this many items of each category and task.", "N", least=2)
    ] = None,
    answer: Annotated[
        str,
        Option(
            "'choices' takes the likeliest allowed answer, so that no reply is unparsed.",
            choices=("generate", "choices"),
        ),
    ] = "generate",
    **options: Unpack[TrainingOptions],
) -> "Transfer | None":
    """Train an adapter for each VocalGrad category, and test each on every category.

    Args:
        category: The attributes to train and test on. By default, the benchmark's nine, or those
            of them that ``data`` has.
        **options: Each is described where it is declared.

    Returns:
        The matrix. Under a launcher, all ranks but the first get None.

    Raises:
        InputError: The model cannot be trained, no speaker is left to train on, ``out`` holds
            other work, or another argument cannot be used as given.
        RunError: The work could not finish. What is done has been stored.

    Examples:
        >>> found = vocaleval.transfer(
        ...     "Qwen/Qwen2-Audio-7B-Instruct", "speech", out="runs/t", category=["volume", "echo"]
        ... )  # doctest: +SKIP
        >>> found.to_pandas().pivot(
        ...     index="trained_on", columns="tested_on", values="accuracy"
        ... )  # doctest: +SKIP
        >>> vocaleval.transfer("baseline:majority", "speech", out="runs/t")  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        vocaleval._errors.InputError: baseline:majority cannot be trained. Give the Hub id ...
    """
    from vocaleval.evaluation.experiments.transfer.run import Tests, run_transfer

    tests = Tests(data, also, limit, answer, options.get("max_new_tokens"))
    folders = a_path("speech", speech), a_path("out", out)
    return run_transfer(model, *folders, category, tests, Recipe.of(scope, steps, options), options)
