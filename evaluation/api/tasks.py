"""``choice_task`` and ``load_dataset``."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

from vocaleval.evaluation.core.declaration import takes_options
from vocaleval.evaluation.core.options import Category, ItemOptions, Limit, as_names
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.tasks import choice
from vocaleval.evaluation.tasks.definition import Definition
from vocaleval.evaluation.tasks.registry import (
    TaskSpec,
    data_for,
    get_task,
)
from vocaleval.evaluation.tasks.splits import load_split
from vocaleval.loaders.origin import Origin


def choice_task(
    name: str,
    data: Any,
    *,
    prompt: str,
    label: str = "label",
    choices: Sequence[str] | None = None,
    audio: str | None = None,
    cluster_by: str | Literal[False] | None = None,
    breakdowns: Sequence[str] = (),
    split: str | None = None,
) -> Task:
    """Define a task on your own recordings, each of which has one label.

    The task can be passed wherever a task's name is taken. A YAML file with the same keys makes
    the same task.

    Args:
        name: The task's name, and its folder's in a run.
        data: A table, a folder with a subfolder per label, an ``audiofolder``, a Hub dataset as
            ``owner/name[@revision]``, or a ``datasets.Dataset``.
        prompt: The text before each recording. ``{choices}`` lists the choices, and ``{column}``
            is the row's value in any column but the label's.
        label: The column of labels.
        choices: The allowed labels. By default a ``ClassLabel``'s names, or the labels found.
        audio: The column of audio, if more than one column has audio.
        cluster_by: The column whose rows are not independent, which intervals, tests and probes
            take as the unit. By default it is the speaker, where a column or the files' names
            give one, and otherwise the recording. ``"none"`` makes it the recording in any case.
        breakdowns: Columns to get the metrics for each value of.
        split: The split to take. By default the only one, or else ``test``.

    Raises:
        InputError: An argument or the data cannot be used as given.

    Examples:
        >>> task = vocaleval.choice_task(
        ...     "direction",
        ...     "demo/data/metadata.csv",
        ...     label="direction",
        ...     audio="file_name",
        ...     prompt="Which way does the {category} go? Answer with one of: {choices}.",
        ... )
        >>> vocaleval.run(task, lambda request: "Up.", limit=10)["direction"].metrics["accuracy"]
        0.5
    """
    return choice.task_of(Definition.checked(locals()))  # Each argument is a key.


@takes_options
def load_dataset(
    task: TaskSpec,
    data: Any = None,
    streaming: bool = False,
    *,
    split: str | None = None,
    category: Category = None,
    limit: Limit = None,
    **options: Unpack[ItemOptions],
) -> Any:
    """Return a task's items as a ``datasets.Dataset``, or an ``IterableDataset``.

    Each row has ``id``, ``audio``, ``prompt``, ``label`` where there is a single one, and the
    release's own columns. Decode ``audio`` with ``vocaleval.read_audio``.

    Args:
        task: A task's name, a task file, or what ``choice_task`` returns.
        data: A folder in the release's layout, or a Hub dataset with an optional
            ``@revision``. By default, the official release at its pinned revision, or the data
            that your own task names.
        streaming: Fetch audio as rows are read, not all at once.
        split: ``test``, which is all that a benchmark has, or a split of a generated folder or
            of your own task's data.
        category: Keep one of VocalGrad's categories, or several.
        limit: Keep the same sample that ``run`` takes.
        **options: Each is described where ``ItemOptions`` declares it.

    Raises:
        InputError: The task, the data or an option is wrong.
        RunError: The Hub cannot be reached.

    Examples:
        >>> rows = vocaleval.load_dataset("vocalgrad", "demo/data", category="echo")
        >>> len(rows), rows[0]["label"]
        (48, 'increase')
    """
    from vocaleval.loaders import hf_datasets

    if not isinstance(split, str | None):
        split = str(split)  # Such as `datasets.Split.TEST`.
    chosen = get_task(task, data, split, **options)
    dataset, items, split = load_split(chosen, data_for(chosen, data), split)
    items = replace(dataset, items=items).in_categories(as_names(category))
    rows = list(map(chosen.row, chosen.sampling.select(items, limit) if limit else items))
    credit = f"A custom set: {dataset.difference}." if dataset.difference else chosen.info.credit
    choices = list(chosen.prompt.answers.choices)
    origin = Origin(chosen.name, chosen.info.protocol, str(dataset.source), choices)
    return hf_datasets.build(
        dataset.source,
        rows,
        chosen.dataset.clips,
        streaming,
        description=credit,
        split=split,
        origin=origin,
    )
