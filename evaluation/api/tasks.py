"""A user's own tasks, and ``load_dataset``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack

from vocaleval.evaluation.core.declaration import takes_options
from vocaleval.evaluation.core.options import Category, ItemOptions, Limit, as_names
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.tasks import own_task
from vocaleval.evaluation.tasks.definition import Definition
from vocaleval.evaluation.tasks.registry import (
    TaskSpec,
    data_for,
    get_task,
)
from vocaleval.evaluation.tasks.splits import load_split
from vocaleval.loaders.origin import Origin


class RecordingKeys(TypedDict, total=False):
    """The keywords that all of a user's own tasks take. ``choice_task`` describes them."""

    metric: str | None
    audio: str | Sequence[str] | None
    start: str | None
    end: str | None
    duration: str | None
    channel: int | str | None
    fields: str | None
    cluster_by: str | Literal[False] | None
    breakdowns: Sequence[str]
    split: str | None


def choice_task(
    name: str,
    data: Any,
    *,
    prompt: str,
    label: str = "label",
    words_label: str | None = None,
    choices: Sequence[str] | None = None,
    options: str | Sequence[str] | None = None,
    aliases: Mapping[str, str | Sequence[str]] | None = None,
    metric: str | None = None,
    audio: str | Sequence[str] | None = None,
    start: str | None = None,
    end: str | None = None,
    duration: str | None = None,
    channel: int | str | None = None,
    fields: str | None = None,
    cluster_by: str | Literal[False] | None = None,
    breakdowns: Sequence[str] = (),
    split: str | None = None,
) -> Task:
    """Define a task on your own recordings, in which the answer is one of some choices.

    The task can be passed wherever a task's name is taken. A YAML file with the same keys makes
    the same task.

    Args:
        name: The task's name, and its folder's in a run.
        data: A table, a folder with a subfolder per label, an ``audiofolder``, a Hub dataset as
            ``owner/name[@revision]``, or a ``datasets.Dataset``.
        prompt: The text before each recording. ``{choices}`` lists the choices, and ``{column}``
            is the row's value in any column but the label's.
        label: The column of labels. A row that lists several accepts any of them.
        words_label: A second column, of the label that the words alone imply. ``audit`` reports
            which of the two the model follows where they conflict.
        choices: The allowed labels. By default a ``ClassLabel``'s names, or the labels found.
        options: If each row has options of its own, their column of lists, or a list of columns.
            By default, a column of lists that is named ``choices`` or ``options``.
        aliases: Other names of labels, in the data and in replies, as ``{"excited": "happy"}``.
        metric: The primary metric, which runs are ranked and compared by.
        audio: The column of audio, a list of columns for several clips, or a pattern such as
            ``"dia{Dialogue_ID}_utt{Utterance_ID}.mp4"``. By default, the only column of audio.
        start: The column of each segment's start. Usual names are found unasked, and ``"none"``
            plays recordings whole.
        end: The column of each segment's end.
        duration: The column of each segment's length, in place of ``end``.
        channel: The channel to play, counted from 0, or the column that has it. ``"none"``
            plays all of them, mixed.
        fields: A pattern that reads columns out of file names, such as ``"{speaker}_{label}"``.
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
    return own_task.task_of(Definition.checked(locals()))  # Each argument is a key.


def rating_task(
    name: str,
    data: Any,
    *,
    prompt: str,
    scale: Sequence[float],
    label: str = "label",
    system: str | None = None,
    **keys: Unpack[RecordingKeys],
) -> Task:
    """Define a task on your own recordings, in which the answer is a number on a scale.

    Args:
        name: As for ``choice_task``.
        data: As for ``choice_task``.
        prompt: The text before each recording. It should state the scale.
        scale: The lowest rating and the highest.
        label: The column of ratings, which may be means such as 3.25.
        system: The column that says which system made a recording, for metrics by system. By
            default, one that is named ``system`` or ``system_id``.
        **keys: ``metric``, and the keywords of ``choice_task`` from ``audio`` on.

    Raises:
        InputError: An argument or the data cannot be used as given.

    Examples:
        >>> rows = vocaleval.load_dataset("vocalgrad", "demo/data", limit=4)
        >>> rows = rows.select_columns("audio").add_column("mos", [1.5, 3, 4, 4.5])
        >>> task = vocaleval.rating_task(
        ...     "quality", rows, label="mos", scale=(1, 5), prompt="Rate it from 1 to 5."
        ... )
        >>> vocaleval.run(task, lambda request: "4 out of 5")["quality"].metrics["mae"]
        1.0
    """
    own = {"prompt": prompt, "scale": scale, "label": label, "system": system}
    return _task_of_type("rating", name, data, {**keys, **own})


def multilabel_task(
    name: str,
    data: Any,
    *,
    prompt: str,
    label: str = "label",
    choices: Sequence[str] | None = None,
    aliases: Mapping[str, str | Sequence[str]] | None = None,
    **keys: Unpack[RecordingKeys],
) -> Task:
    """Define a task on your own recordings, in which the answer is any number of the choices.

    Args:
        name: As for ``choice_task``.
        data: As for ``choice_task``.
        prompt: As for ``choice_task``.
        label: The column of labels: lists, or text with ``,``, ``;`` or ``|`` between labels.
        choices: As for ``choice_task``.
        aliases: As for ``choice_task``.
        **keys: ``metric``, and the keywords of ``choice_task`` from ``audio`` on.

    Raises:
        InputError: An argument or the data cannot be used as given.

    Examples:
        >>> rows = vocaleval.load_dataset("vocalgrad", "demo/data", limit=2)
        >>> rows = rows.select_columns("audio").add_column("label", ["echo; hum", "echo"])
        >>> task = vocaleval.multilabel_task("faults", rows, prompt="List any of: {choices}.")
        >>> vocaleval.run(task, lambda request: "Echo and hum.")["faults"].metrics["exact_match"]
        0.5
    """
    own = {"prompt": prompt, "label": label, "choices": choices, "aliases": aliases}
    return _task_of_type("multilabel", name, data, {**keys, **own})


def _task_of_type(kind: str, name: str, data: Any, keys: Mapping[str, Any]) -> Task:
    return own_task.task_of(Definition.checked({**keys, "type": kind, "name": name, "data": data}))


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
    if own := chosen.info.definition:  # The letters of options are no labels.
        choices = [] if own["options"] else own["found_choices"]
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
