"""Robustness: the same questions with clean audio, and under each of several conditions."""

from typing import TYPE_CHECKING, Annotated, Any, Unpack

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.declaration import Option, only, takes_options
from vocaleval.evaluation.core.decoding import split_decoding
from vocaleval.evaluation.core.options import (
    AskingOptions,
    BudgetOption,
    Category,
    Data,
    ItemOptions,
    ModelSpec,
    Out,
    PartialConditions,
    SampleSize,
    TaskArgument,
    TaskOptions,
    as_path,
)

if TYPE_CHECKING:
    from vocaleval.evaluation.experiments.robustness.result import Robustness

STANDARD = (
    *("telephone", "opus:16", "opus:6", "noise:20", "noise:10", "noise:0"),
    *("reverb:0.6", "loss:5", "gain:-12"),
)


class RobustnessOptions(ItemOptions, AskingOptions):
    """The options that the experiment shares with a run."""


@takes_options
def robustness(
    task: TaskArgument,
    model: ModelSpec,
    *,
    conditions: Annotated[
        Any,
        Option(
            f"What to test, each as `run` takes it. Default: {', '.join(STANDARD)}.",
            "NAME[:AMOUNT]",
            is_repeated=True,
        ),
    ] = None,
    data: Data = None,
    out: Out = None,
    limit: SampleSize = 216,
    category: Category = None,
    partial: PartialConditions = False,
    **options: Unpack[RobustnessOptions],
) -> "Robustness":
    """Test whether a score holds on a telephone line, in noise, and under other conditions.

    Args:
        task: As for ``load_dataset``, but not one that needs a judge.
        model: As for ``run``.
        data: As for ``run``.
        **options: Each is described where it is declared.

    Raises:
        InputError: An argument, the data or the model cannot be used as given.
        RunError: The experiment could not finish.

    Examples:
        >>> found = vocaleval.robustness(
        ...     "vocalgrad", "baseline:majority", conditions="telephone", data="demo/data", limit=18
        ... )
        >>> found.to_pandas()[["condition", "difference", "unchanged"]].values.tolist()
        [['telephone', 0.0, 1.0]]
        >>> found.finding
        'no_score_to_lose'
    """
    from vocaleval.evaluation.experiments.robustness.run import conditions_of, run_robustness
    from vocaleval.evaluation.models.registry import get_model
    from vocaleval.evaluation.runs.plan import Plan
    from vocaleval.evaluation.tasks.registry import data_for, get_task

    named = conditions_of(STANDARD if conditions is None else conditions)
    budget, model_options = split_decoding(options, BudgetOption)
    chosen = get_task(task, data, **only(TaskOptions, options))
    if chosen.judge or not chosen.scorer.is_ranked:
        reason = "needs a judge" if chosen.judge else "has no better or worse score"
        raise InputError(f"{chosen.folder_name} {reason}. Use `run` with {option('condition')}.")
    plan = Plan.of(chosen, chosen.dataset.load(data_for(chosen, data), True), category, limit)
    resolved = get_model(model, **model_options)
    plan = plan.for_model(resolved, **budget)
    return run_robustness(plan, named, resolved, as_path(out), partial=partial)
