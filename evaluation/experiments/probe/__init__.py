"""Linear probes along a model, which show where it loses what a task asks about."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.declaration import Option, only, takes_options
from vocaleval.evaluation.core.decoding import split_decoding
from vocaleval.evaluation.core.options import (
    BudgetOption,
    Category,
    Data,
    DistributedOption,
    Limit,
    LocalModelOptions,
    Out,
    TaskOptions,
    WordingOptions,
    as_path,
)

if TYPE_CHECKING:
    from vocaleval.evaluation.core.task import Task
    from vocaleval.evaluation.experiments.probe.result import Probes
    from vocaleval.evaluation.runs.plan import Plan


class ProbeOptions(WordingOptions, BudgetOption, LocalModelOptions, DistributedOption):
    """The options that a probe shares with a run. They shape the model's own answers."""


@takes_options
def probe(
    task: Annotated[
        Any, Option("vocalgrad, vocalaffect or a task's YAML file.", "TASK", is_argument=True)
    ],
    model: Annotated[
        Any,
        Option(
            "The Hub id or folder of an audio language model, or of a bare encoder such as "
            "openai/whisper-tiny.",
            "SPEC",
        ),
    ],
    *,
    data: Data = None,
    train_data: Annotated[
        Any, Option("Train on these other speakers. Default: cross-validate.", "SRC")
    ] = None,
    out: Out = None,
    limit: Limit = None,
    category: Category = None,
    recipe: Annotated[
        str,
        Option(
            "How each probe is fitted: by logistic regression, or as VocalGrad's authors do.",
            choices=("logistic", "authors"),
        ),
    ] = "logistic",
    segments: Annotated[
        int, Option("Pool each layer's frames into this many stretches of time.", "N", least=1)
    ] = 16,
    seed: Annotated[int, Option("Shuffles the labels of the control.", least=0)] = 0,
    partial: Annotated[
        bool, Option("Leave out the clips that cannot be read or answered.")
    ] = False,
    **options: Unpack[ProbeOptions],
) -> "Probes | None":
    """Fit linear probes along a model, and say for each category where the answer is lost.

    Args:
        task: ``vocalgrad``, ``vocalaffect`` or your own task.
        model: A Transformers audio language model or a bare encoder, as a spec or loaded.
        data: The clips to test on, as for ``run``.
        train_data: The clips to train on, with no speaker of ``data``. By default, ``data`` is
            cross-validated in folds that share no speaker and no source recording.
        out: Where to store the features and the result. Repeating a call resumes it. By default
            the features go to a temporary folder, which is then removed.
        limit: Take a sample of this many clips, of each set.
        **options: Each is described where it is declared.

    Returns:
        The probes and their verdicts. Of ranks that share the work, all but rank 0 get None.

    Raises:
        InputError: The model has no layers to read, the two sets share a speaker, the disk is too
            small, or another argument cannot be used as given.
        RunError: The work could not finish.

    Examples:
        >>> found = vocaleval.probe(
        ...     "vocalgrad", "openai/whisper-tiny", data="demo/data", category="volume", limit=16
        ... )
        >>> found.to_pandas().feature.value_counts().to_dict()
        {'encoder': 5, 'log_mel': 1}
        >>> found.verdicts[0]["verdict"]
        'Too little data to tell: a paired test needs 6 speakers or more, and there are 2.'
    """
    from vocaleval.evaluation.experiments.probe.run import (
        ProbeSettings,
        require_probeable,
        run_probe,
    )
    from vocaleval.evaluation.inference.ranks.launched import launched_ranks
    from vocaleval.evaluation.models.registry import get_model
    from vocaleval.evaluation.runs.plan import Plan
    from vocaleval.evaluation.tasks.registry import data_for, get_task

    settings = ProbeSettings(segments, recipe, seed, partial)
    budget, model_options = split_decoding(options, BudgetOption)
    chosen = get_task(task, data, **only(TaskOptions, options))
    resolved = get_model(model, probed=True, **model_options)
    require_probeable(chosen, resolved)
    unused = [*chosen.info.options, *only(BudgetOption, options)]
    if unused and not resolved.reads_text:
        raise InputError(
            f"{resolved.name} is an encoder, which takes no prompt and gives no answer. Leave out "
            f"{', '.join(map(option, unused))}."
        )
    folder = as_path(out)
    with launched_ranks(options.get("distributed"), folder, options.get("device_map")) as ranks:
        test = Plan.of(chosen, chosen.dataset.load(data_for(chosen, data), True), category, limit)
        train = None if train_data is None else _training_plan(chosen, train_data, test)
        test = test.for_model(resolved, **budget)
        return run_probe(test, train, resolved, folder, settings, ranks)


def _training_plan(task: "Task", data: Any, test: "Plan") -> "Plan":
    """Select training clips in the test's categories. They are asked the test's own question."""
    dataset = task.dataset.load(data, True)
    categories = {item.columns.get("category") for item in test.items}
    items = dataset.items
    if task.info.has_categories:
        items = [item for item in items if item.columns["category"] in categories]
    chosen = task.sampling.select(items, test.limit)
    return replace(test, dataset=dataset, items=chosen)
