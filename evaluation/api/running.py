"""``run``."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal, overload

from vocaleval._errors import InputError
from vocaleval._util import launch
from vocaleval.evaluation.core.controls import split_decoding
from vocaleval.evaluation.core.options import Place, Places, as_path, as_paths
from vocaleval.evaluation.inference.ranks.group import joined, require_own_devices
from vocaleval.evaluation.models.label_maps import LabelMap
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.result import (
    Results,
    result_of,
)
from vocaleval.evaluation.runs.execute import Estimate, Execution, execute
from vocaleval.evaluation.runs.judging import judge_steps
from vocaleval.evaluation.runs.plan import Names, Plan, load_datasets
from vocaleval.evaluation.tasks.registry import (
    TaskSpec,
    get_tasks,
)


@overload
def run(
    task: TaskSpec | Sequence[TaskSpec],
    model: Any,
    *,
    dry_run: Literal[False] = False,
    **options: Any,
) -> Results: ...


@overload
def run(
    task: TaskSpec | Sequence[TaskSpec], model: Any, *, dry_run: Literal[True], **options: Any
) -> dict[str, Estimate]: ...


@overload
def run(
    task: TaskSpec | Sequence[TaskSpec], model: Any, *, dry_run: bool, **options: Any
) -> Results | dict[str, Estimate]: ...


def run(
    task: TaskSpec | Sequence[TaskSpec],
    model: Any,
    *,
    data: Any = None,
    out: Place | None = None,
    limit: int | None = None,
    category: Names = None,
    dry_run: bool = False,
    partial: bool = False,
    protocol: str | None = None,
    prompts: Place | None = None,
    audio_dir: Places = None,
    variant: str | None = None,
    examples: Place | None = None,
    answer: str | None = None,
    interval: str | None = None,
    max_new_tokens: int | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    processor: Any = None,
    batch_size: int | None = None,
    fast_path: bool = True,
    dtype: Any = None,
    device_map: str | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
    label_map: LabelMap = None,
    base_url: str | None = None,
    concurrency: int | None = None,
    audio_part: str | None = None,
    stream: bool = False,
    reasoning_effort: str | None = None,
    judge: Any = None,
    judge_url: str | None = None,
    judge_max_tokens: int | None = None,
    judge_reasoning_effort: str | None = None,
    judge_concurrency: int | None = None,
    judge_prompts: str | Path | None = None,
    mismatched: bool = False,
    distributed: bool | None = None,
    name: str | None = None,
    prompt_template: Place | None = None,
    system_prompt: Place | None = None,
    chat_template_args: Mapping[str, Any] | None = None,
    model_args: Mapping[str, Any] | None = None,
    generation_args: Mapping[str, Any] | None = None,
    accept_changes: bool = False,
    **model_options: Any,
) -> Results | dict[str, Estimate]:
    """Ask a model every question of one task or several, and score its replies.

    Args:
        task: A task's name, a task file, what ``choice_task`` returns, or a list of those.
            ``vocalcoach`` and ``all`` stand for several built-in tasks.
        model: A spec (see ``vocaleval run --help``), a function from a request to a string, or
            a loaded Transformers model.
        data: As for ``load_dataset``, its rows as a ``Dataset`` or a finite stream, or a source
            for each benchmark by its name. Rows that were filtered or changed are custom data.
        out: Where to store the run. Repeating a call resumes it. Without it, replies are kept only
            if the model is hosted or the run fails, under ``~/.local/state/vocaleval``.
        limit: Take a sample of this many items of each task, in the data's own proportions.
        category: As for ``load_dataset``.
        dry_run: Send nothing, and return each task's ``requests`` and ``audio_minutes``.
        partial: If some requests get no reply, score the others as a sample.
        protocol: As for ``load_dataset``.
        prompts: As for ``load_dataset``.
        audio_dir: As for ``load_dataset``.
        variant: As for ``load_dataset``.
        examples: As for ``load_dataset``.
        answer: ``choices`` takes the likeliest allowed answer, in the tasks that have fixed ones.
        interval: ``clip`` gives VocalGrad its authors' interval, which ignores speakers.
        max_new_tokens: The budget of a whole reply, with any reasoning. It turns any retry off.
        temperature: Sample at this temperature; 0 is greedy.
        top_p: Sample from this share of the probability.
        seed: Sample with this seed.
        processor: The processor or feature extractor of a loaded model.
        batch_size: Clips per batch for an audio language model. By default, what memory allows.
        fast_path: False answers through the model's own ``generate``, with no shortcut.
        dtype: ``float32``, ``bfloat16`` or ``float16``. By default, the checkpoint's own.
        device_map: ``auto`` spreads a model over several GPUs.
        revision: The model's branch, tag or commit on the Hub.
        trust_remote_code: Run code that comes with the checkpoint.
        label_map: From a classifier's labels to the task's: a mapping, or a file.
        base_url: The address of a hosted model's server.
        concurrency: Requests in flight: 8 for a hosted model, and 1 for a function.
        audio_part: How an OpenAI-style server takes audio, if not as ``input_audio``.
        stream: Ask an OpenAI-style server for a streamed reply.
        reasoning_effort: A hosted model's reasoning effort or thinking level.
        judge: The judge of ``vocalcoach-claims``: a text model's spec, or a function.
        judge_url: The address of a hosted judge's server.
        judge_max_tokens: Replace the official budgets of the judge's replies.
        judge_reasoning_effort: ``low`` by default for ``openai:``. ``off`` sends none.
        judge_concurrency: The judge's requests in flight.
        judge_prompts: ``official``, or one of the authors' jobs files, for their judge's wording.
        mismatched: Also judge each reply against another recording's experts.
        distributed: Share the work with the launcher's other processes, which must all make
            this call. By default it is shared if there is ``out``, and no process group.
        name: What results call the model. By default, its spec.
        prompt_template: The text, or a file with it, that replaces the task's instruction.
            ``{prompt}`` is that instruction, ``{choices}`` lists the allowed answers, and
            ``{attribute}`` is what VocalGrad asks about.
        system_prompt: The text, or a file with it, to send in place of any that the task has.
        chat_template_args: Variables of the chat template, such as ``enable_thinking``.
        model_args: Arguments of ``from_pretrained``, or of a plug-in's factory.
        generation_args: Arguments of ``generate``, or fields of a hosted model's request.
        accept_changes: Use a function's or a server's stored replies without checking them.
        **model_options: Further options, for a model back end from another package.

    Returns:
        Each task's result, by its name. A task whose audio is all missing is left out.
        In a shared run, only rank 0 has any.

    Raises:
        InputError: An argument, the data or the model cannot be used as given.
        RunError: The run found no audio, or some request got no reply.

    Examples:
        >>> results = vocaleval.run("vocalgrad", "baseline:acoustic", data="demo/data", limit=36)
        >>> results["vocalgrad"].metrics["accuracy"]
        1.0
    """
    tasks = get_tasks(
        task,
        data,
        protocol=protocol,
        prompts=prompts,
        audio_dir=as_paths(audio_dir),
        variant=variant,
        examples=as_path(examples),
        answer=answer,
        interval=interval,
        prompt_template=prompt_template,
        system_prompt=system_prompt,
    )
    sampling, generation_args = split_decoding(
        generation_args,
        max_new_tokens=max_new_tokens,
        temperature=temperature,
        top_p=top_p,
        seed=seed,
    )
    max_new_tokens = sampling.pop("max_new_tokens")
    judges = judge_steps(
        tasks,
        bool(accept_changes),
        judge=judge,
        judge_url=judge_url,
        judge_max_tokens=judge_max_tokens,
        judge_reasoning_effort=judge_reasoning_effort,
        judge_concurrency=judge_concurrency,
        judge_prompts=judge_prompts,
        mismatched=bool(mismatched),
    )
    if not dry_run:
        for step in judges.values():
            step.check()
    folder = as_path(out)
    is_shared = not dry_run and _is_shared(distributed, folder)
    if is_shared:
        require_own_devices(device_map)
    with joined(folder) if is_shared and folder else nullcontext() as group:
        plans = [
            Plan.of(chosen, dataset, category, limit).with_sampling(**sampling)
            for chosen, dataset in load_datasets(tasks, data, task)
        ]
        resolved = get_model(
            model,
            processor=processor,
            batch_size=batch_size,
            fast_path=fast_path,
            dtype=dtype,
            device_map=device_map,
            revision=revision,
            trust_remote_code=bool(trust_remote_code),
            label_map=label_map,
            base_url=base_url,
            concurrency=concurrency,
            audio_part=audio_part,
            stream=bool(stream),
            reasoning_effort=reasoning_effort,
            name=name,
            chat_template_args=chat_template_args,
            model_args=model_args,
            generation_args=generation_args,
            accept_changes=bool(accept_changes),
            **model_options,
        )
        plans = [plan.for_model(resolved, max_new_tokens) for plan in plans]
        if dry_run:
            return Execution(plans, resolved, folder, partial=partial).estimates()
        runs = execute(plans, resolved, judges, folder, group, partial=bool(partial))
        return Results({scored.task.name: result_of(scored) for scored in runs})


def _is_shared(asked: bool | None, out: Path | None) -> bool:
    if asked is False or launch.world_size() == 1:
        return False
    if asked and out is None:
        raise InputError(
            f"{launch.world_size()} processes share a run through its folder. Pass --out DIR, on "
            "a file system that they all see."
        )
    return bool(asked) or (out is not None and not launch.has_process_group())
