"""``audit``."""

from collections.abc import Mapping
from typing import Any

from vocaleval._errors import InputError, whole_number
from vocaleval.evaluation.core.controls import split_decoding
from vocaleval.evaluation.core.options import Place, Places, as_path, as_paths
from vocaleval.evaluation.experiments.audit import run_audit
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.result import (
    Audit,
    audit_of,
)
from vocaleval.evaluation.runs.plan import Names, Plan
from vocaleval.evaluation.tasks.registry import (
    TaskSpec,
    data_for,
    get_task,
)


def audit(
    task: TaskSpec,
    model: Any,
    *,
    data: Any = None,
    out: Place | None = None,
    limit: int | None = 216,
    category: Names = None,
    seed: int = 0,
    partial: bool = False,
    protocol: str | None = None,
    prompts: Place | None = None,
    audio_dir: Places = None,
    answer: str | None = None,
    max_new_tokens: int | None = None,
    prompt_template: Place | None = None,
    system_prompt: Place | None = None,
    generation_args: Mapping[str, Any] | None = None,
    **model_options: Any,
) -> Audit:
    """Test whether a model listens: ask again with silence, with other audio, and in reverse order.

    Args:
        task: As for ``load_dataset``. A task that needs a judge has a control of its own.
        model: As for ``run``.
        data: As for ``run``.
        out: Where to store the audit. Repeating a call resumes it.
        limit: The size of the sample.
        category: As for ``run``.
        seed: Decides whose audio each item is given.
        partial: Leave out the items that get no reply under some condition.
        protocol: As for ``run``.
        prompts: As for ``run``.
        audio_dir: As for ``run``.
        answer: As for ``run``.
        max_new_tokens: As for ``run``.
        prompt_template: As for ``run``.
        system_prompt: As for ``run``.
        generation_args: As for ``run``, without those that sample.
        **model_options: Any of ``run``'s options for the model, such as ``processor`` or ``dtype``.

    Raises:
        InputError: An argument, the data or the model cannot be used as given.
        RunError: The audit could not finish.

    Examples:
        >>> found = vocaleval.audit("vocalgrad", "baseline:majority", data="demo/data", limit=18)
        >>> found.uses_audio, found.finding
        (False, 'changes_nothing')
    """
    options: dict[str, Any] = {"protocol": protocol, "prompts": prompts, "answer": answer}
    options |= {"prompt_template": prompt_template, "system_prompt": system_prompt}
    budget, generation_args = split_decoding(generation_args, max_new_tokens=max_new_tokens)
    chosen = get_task(task, data, audio_dir=as_paths(audio_dir), **options)
    if chosen.judge:
        raise InputError(
            f"{chosen.name} needs a judge, and has a control of its own. Run it with "
            "--judge SPEC and --mismatched."
        )
    seed = whole_number("seed", seed, least=0) or 0
    plan = Plan.of(chosen, chosen.dataset.load(data_for(chosen, data), True), category, limit)
    resolved = get_model(model, generation_args=generation_args, **model_options)
    plan = plan.for_model(resolved, **budget)
    return audit_of(*run_audit(plan, resolved, as_path(out), seed, partial=bool(partial)))
