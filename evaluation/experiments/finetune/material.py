"""What to train on and what to test on: clips made from speech, or the splits of a task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.dataset_scripts.vocalgrad.attributes import chosen_attributes
from vocaleval.evaluation.core.options import Place, as_names, as_path
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.conditions import with_audio
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.tasks.registry import TaskSpec, data_for, get_task
from vocaleval.evaluation.tasks.splits import load_split
from vocaleval.evaluation.training.examples import Examples, split_examples
from vocaleval.evaluation.training.recipe import Recipe
from vocaleval.evaluation.training.speech import SpeechSplit
from vocaleval.loaders.dataset import Dataset
from vocaleval.loaders.labelled.splits import SplitError

SPEECH_OPTIONS = ("max_seconds", "synthetic_voices", "metadata")
_VOCALGRAD = "vocalgrad"


@dataclass(frozen=True)
class Material:
    """The examples, and the test that shares no speaker with them.

    Attributes:
        examples: What to train on.
        task: The task, as it is tested.
        categories: Those to test, or none for all.
        tested: The test set, unless it is still to be generated.
        generate: Writes it in a folder, in that case.
        training_speakers: Their names, if the examples are made from speech.
    """

    examples: Examples
    task: Task
    categories: list[str]
    tested: Dataset | None
    generate: Callable[[Path], object] = field(default=lambda _: None)
    training_speakers: list[str] | None = None


def from_speech(
    spec: TaskSpec,
    speech: Path,
    metadata: Place | None,
    data: Any,
    category: Any,
    recipe: Recipe,
    wording: Mapping[str, Any],
    out: Path,
) -> Material:
    """Train on VocalGrad clips of some speakers. Test on ``data``, or else on the others."""
    task, attributes = get_task(spec, data, **wording), chosen_attributes(category)
    if task.name != _VOCALGRAD:
        raise InputError(
            f"{option('speech')} makes VocalGrad clips. Leave it out to train on the train split "
            f"of {task.name}."
        )
    names = [attribute.name for attribute in attributes]
    tested = None if data is None else load_split(task, data_for(task, data), None)[0]
    split = SpeechSplit.of(speech, as_path(metadata), out, tested)

    def generate(folder: Path) -> object:
        return None if tested else split.write_test_set(folder, attributes)

    examples = split.examples(task, attributes, recipe)
    return Material(examples, task, names, tested, generate, split.training_speakers)


def from_splits(
    spec: TaskSpec, data: Any, category: Any, recipe: Recipe, wording: Mapping[str, Any]
) -> Material:
    """Train on the split ``train``. Test on the split that ``run`` would, or else on ``test``."""
    task = get_task(spec, data, **wording)
    if task.name == _VOCALGRAD and data is None:
        raise InputError(f"Give {option('speech')} a folder of recordings to make the clips from.")
    if not (task.info.definition or task.name == _VOCALGRAD):
        raise InputError(
            f"{task.name} is a test set, with nothing to train on. Fine-tune on vocalgrad, or on "
            "a task of your own."
        )
    if task.name == _VOCALGRAD and category is not None:
        category = [attribute.name for attribute in chosen_attributes(category)]

    def plan(own: Task, split: str | None) -> Plan:
        dataset, items, _ = load_split(own, data_for(own, data), split)
        chosen = {item.id for item in dataset.in_categories(as_names(category))}
        items = [item for item in items if item.id in chosen]
        return with_audio(Plan(own, dataset, items, (), None, own.decoding, None), "A split")

    try:
        train = plan(get_task(spec, data, "train", **wording), "train")
    except SplitError as error:
        raise InputError(
            f"{error} Fine-tuning needs a train and a test split, as values of a column `split` "
            "or as folders."
        ) from None
    test = plan(task, None)
    examples = split_examples(train, test, recipe.seed)
    return Material(examples, task, as_names(category), test.dataset)


def refuse_speech_options(options: Mapping[str, Any]) -> None:
    """Refuse the options that would do nothing without ``speech``."""
    for name in SPEECH_OPTIONS:
        if name in options:
            raise InputError(f"{option(name)} applies only with {option('speech')}. Leave it out.")
