"""The public functions that ask why a model fails: ``probe`` and ``threshold``."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, unknown_name, whole_number
from vocaleval.dataset_scripts.vocalgrad.strengths import SCALES
from vocaleval.evaluation.core.controls import split_decoding
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.probe.recipes import RECIPES
from vocaleval.evaluation.experiments.probe.run import Settings, require_probeable, run_probe
from vocaleval.evaluation.experiments.threshold.run import plan_of, run_threshold, usable_sources
from vocaleval.evaluation.experiments.threshold.schedule import ROUND_PAIRS
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.result import Probes, Thresholds
from vocaleval.evaluation.runs.plan import Names, Plan, listed
from vocaleval.evaluation.tasks.registry import TaskSpec, data_for, get_task
from vocaleval.loaders.tables import normalise_name

Place = str | os.PathLike[str]


def probe(
    task: TaskSpec,
    model: Any,
    *,
    data: Any = None,
    train_data: Any = None,
    out: Place | None = None,
    limit: int | None = None,
    category: Names = None,
    recipe: str = "logistic",
    segments: int = 16,
    seed: int = 0,
    partial: bool = False,
    answer: str | None = None,
    max_new_tokens: int | None = None,
    prompt_template: Place | None = None,
    system_prompt: Place | None = None,
    generation_args: Mapping[str, Any] | None = None,
    **model_options: Any,
) -> Probes:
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
        category: As for ``run``.
        recipe: ``logistic`` regression, or the ``authors`` of VocalGrad's own training.
        segments: The number of stretches of time that each layer's frames are pooled into.
        seed: Shuffles the labels of the control.
        partial: Leave out the clips that cannot be read or answered.
        answer: As for ``run``, for the model's own answers.
        max_new_tokens: As for ``run``, for the model's own answers.
        prompt_template: As for ``run``.
        system_prompt: As for ``run``.
        generation_args: As for ``run``, without those that sample.
        **model_options: Any of ``run``'s options for the model, such as ``processor`` or ``dtype``.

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
    if recipe not in RECIPES:
        raise unknown_name("--recipe", recipe, RECIPES)
    settings = Settings(
        whole_number("segments", segments) or 16, recipe, _seed(seed), bool(partial)
    )
    budget, generation_args = split_decoding(generation_args, max_new_tokens=max_new_tokens)
    wording = {"prompt_template": prompt_template, "system_prompt": system_prompt}
    chosen = get_task(task, data, answer=answer, **wording)  # type: ignore[arg-type]
    resolved = get_model(model, probed=True, generation_args=generation_args, **model_options)
    require_probeable(chosen, resolved)
    if not resolved.reads_text and any([chosen.scores_choices, max_new_tokens, *wording.values()]):
        raise InputError(
            f"{resolved.name} is an encoder, which takes no prompt and gives no answer. Leave out "
            "--answer, --max-new-tokens, --prompt-template and --system-prompt."
        )
    test = Plan.of(chosen, chosen.dataset.load(data_for(chosen, data), True), category, limit)
    train = None if train_data is None else _training_plan(chosen, train_data, test)
    document = run_probe(test.for_model(resolved, **budget), train, resolved, _path(out), settings)
    return Probes(**document)


def threshold(
    model: Any,
    speech: Place,
    *,
    category: Names = None,
    trials: int = 240,
    out: Place | None = None,
    seed: int = 0,
    partial: bool = False,
    metadata: Place | None = None,
    answer: str | None = None,
    max_new_tokens: int | None = None,
    prompt_template: Place | None = None,
    system_prompt: Place | None = None,
    generation_args: Mapping[str, Any] | None = None,
    **model_options: Any,
) -> Thresholds:
    """Find the smallest change in each attribute that a model gets right 75% of the time.

    Args:
        model: As for ``run``.
        speech: A folder of recordings. A threshold takes five speakers or more.
        category: One of VocalGrad's attributes, or several. By default, all nine.
        trials: The number of clips to play for each category, 24 or more.
        out: Where to store the replies and the result. Repeating a call resumes it, and more
            trials or categories extend it.
        seed: Decides the order of speakers and strengths, and the noise.
        partial: Leave out the trials that get no reply.
        metadata: A table of each file's speaker. By default, the file's name gives it.
        answer: As for ``run``.
        max_new_tokens: As for ``run``.
        prompt_template: As for ``run``.
        system_prompt: As for ``run``.
        generation_args: As for ``run``, without those that sample.
        **model_options: Any of ``run``'s options for the model, such as ``processor`` or ``dtype``.

    Raises:
        InputError: An argument, the speech or the model cannot be used as given.
        RunError: The trials could not finish.

    Examples:
        >>> speech = "demo/probe-data/sources"
        >>> found = vocaleval.threshold("baseline:majority", speech, category="volume")
        >>> found.to_pandas()[["category", "threshold", "unit", "status"]].values.tolist()
        [['volume', None, 'dB', 'above_strongest']]
    """
    wanted = [normalise_name(str(name)) for name in listed(category)] or list(SCALES)
    for name in wanted:
        if name not in SCALES:
            raise unknown_name("category", name, SCALES)
    trials = whole_number("trials", trials, least=2 * ROUND_PAIRS) or 240
    if (folder := _path(speech)) is None:
        raise InputError("There is no speech. Give --speech a folder of recordings.")
    budget, generation_args = split_decoding(generation_args, max_new_tokens=max_new_tokens)
    wording = {"prompt_template": prompt_template, "system_prompt": system_prompt}
    task = get_task("vocalgrad", answer=answer, **wording)  # type: ignore[arg-type]
    resolved = get_model(model, generation_args=generation_args, **model_options)
    sources = usable_sources(folder, _path(metadata), _path(out))
    plan = plan_of(task, folder, sources, _seed(seed)).for_model(resolved, **budget)
    categories = [name for name in SCALES if name in wanted]
    document = run_threshold(
        plan, resolved, sources, categories, trials, _seed(seed), _path(out), partial=bool(partial)
    )
    return Thresholds(**document)


def _training_plan(task: Task, data: Any, test: Plan) -> Plan:
    """Select training clips in the test's categories. They are asked the test's own question."""
    dataset = task.dataset.load(data, True)
    categories = {item.columns.get("category") for item in test.items}
    items = dataset.items
    if task.info.has_categories:
        items = [item for item in items if item.columns["category"] in categories]
    chosen = task.sampling.select(items, test.limit)
    return Plan(task, dataset, chosen, test.categories, test.limit, task.decoding, task.retry)


def _seed(seed: object) -> int:
    return whole_number("seed", seed, least=0) or 0


def _path(place: Any) -> Path | None:
    if not isinstance(place, str | os.PathLike | None):
        raise InputError(f"{place!r:.80} is not a path. Give a folder or a file.")
    return None if place is None else Path(place).expanduser()
