"""The listening audit: the same questions with the real audio, and under several controls."""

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
    MaterialOptions,
    ModelSpec,
    Out,
    PartialConditions,
    SampleSize,
    TaskArgument,
    TaskOptions,
    as_path,
)

if TYPE_CHECKING:
    from vocaleval.evaluation.experiments.audit.result import Audit


class AuditOptions(MaterialOptions, AskingOptions):
    """The options that an audit shares with a run."""


@takes_options
def audit(
    task: TaskArgument,
    model: ModelSpec,
    *,
    data: Data = None,
    out: Out = None,
    limit: SampleSize = 216,
    category: Category = None,
    seed: Annotated[int, Option("Decides whose audio each item is given.", least=0)] = 0,
    asr: Annotated[
        Any,
        Option(
            "Test tone against words, with this speech recogniser's transcripts, or with "
            "column:NAME. Default: a column named transcript, if every item has one.",
            "SPEC",
        ),
    ] = None,
    partial: PartialConditions = False,
    **options: Unpack[AuditOptions],
) -> "Audit":
    """Test whether a model listens: ask again with silence, with other audio, and in reverse order.

    With transcripts, also test whether it goes by the voice or by the words.

    Args:
        task: As for ``load_dataset``. A task that needs a judge has a control of its own.
        model: As for ``run``.
        data: As for ``run``.
        **options: Each is described where it is declared.

    Raises:
        InputError: An argument, the data or the model cannot be used as given.
        RunError: The audit could not finish.

    Examples:
        >>> found = vocaleval.audit("vocalgrad", "baseline:majority", data="demo/data", limit=18)
        >>> found.uses_audio, found.finding
        (False, 'changes_nothing')
    """
    from vocaleval.evaluation.experiments.audit.run import run_audit
    from vocaleval.evaluation.experiments.audit.transcripts import column_named
    from vocaleval.evaluation.models.cascade.specs import get_model_and_transcriber
    from vocaleval.evaluation.models.registry import get_model
    from vocaleval.evaluation.runs.plan import Plan
    from vocaleval.evaluation.tasks.registry import data_for, get_task

    budget, model_options = split_decoding(options, BudgetOption)
    chosen = get_task(task, data, **only(TaskOptions, options))
    if chosen.judge:
        raise InputError(
            f"{chosen.name} needs a judge, and has a control of its own. Run it with "
            f"{option('judge', 'SPEC')} and {option('mismatched', True)}."
        )
    plan = Plan.of(chosen, chosen.dataset.load(data_for(chosen, data), True), category, limit)
    source: Any = column_named(asr, plan)
    if source or asr is None:
        resolved = get_model(model, **model_options)
    else:
        resolved, source = get_model_and_transcriber(model, asr, model_options)
    plan = plan.for_model(resolved, **budget)
    return run_audit(plan, resolved, as_path(out), seed, source, partial=partial)
