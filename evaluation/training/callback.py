"""Scoring the model in memory whenever a ``Trainer`` evaluates."""

import copy
import functools
import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import torch
import transformers
from accelerate.utils import gather_object

from vocaleval._errors import InputError, RunError, describe, whole_number
from vocaleval.evaluation.analysis.outcomes import Outcomes, scorable
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.options import Place, a_path
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.inference.ranks.group import Ranks
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.report.trackers import headline_figures
from vocaleval.evaluation.result import Result, result_of
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.runs.release_audio import with_audio_checked
from vocaleval.evaluation.tasks.registry import TaskSpec, data_for, get_task
from vocaleval.evaluation.training.checkpoints import patch_trainer
from vocaleval.evaluation.training.evaluations import Evaluations
from vocaleval.metrics.measures import measure_of

_log = logging.getLogger("vocaleval")


class EvaluationCallback(transformers.TrainerCallback):  # type: ignore[misc]
    """Scores a fixed sample at each of a ``Trainer``'s evaluations.

    Add it with ``trainer.add_callback``. It logs ``eval_vocalgrad_accuracy``, or the like for
    another task, with that metric's interval and its value in each category, and the other
    metrics of the task's table. If ``metric_for_best_model`` names an error, such as MAE, it sets
    ``greater_is_better`` to False. Every process answers its shard, and gets the same figures.
    Training is not disturbed in any way.
    If a request fails, that evaluation has no score, and its figures are NaN.

    A ``metric_key_prefix`` replaces ``eval``, and a dict of evaluation sets is one evaluation. To
    see both, the callback wraps this trainer's ``evaluate``. Like ``AnswerCollator``, it also
    patches ``Trainer`` to restore checkpoints that were saved under older key names.

    Args:
        trainer: The ``Trainer``, through which the figures reach its trackers.
        task: Any task that needs no judge: a name, a task file, or what ``choice_task`` returns.
        data: As for ``vocaleval.run``, so a ``Dataset`` or a stream too. To choose a checkpoint,
            give a validation set.
        limit: The size of the sample.
        category: As for ``vocaleval.run``.
        variant: One of VocalGrad's further protocols, such as ``order-swap``.
        name: What follows ``eval_`` in the keys. By default, the task and any variant. If an
            earlier callback has the same keys, ``_2`` is added, then ``_3``.
        processor: By default, the trainer's ``processing_class``.
        answer: ``choices`` also logs AUC, which moves before accuracy does.
        max_new_tokens: Replace the task's token budget.
        batch_size: By default, what memory allows.
        out: Store each evaluation as a run with its step, in a folder of its own within this one.

    Attributes:
        result: The latest result in full. Its ``details`` have the ``precision`` that was used,
            which includes the trainer's autocast.

    Examples:
        >>> import transformers
        >>> folder = vocaleval.small_audio_lm()
        >>> trainer = transformers.Trainer(
        ...     transformers.AutoModelForMultimodalLM.from_pretrained(folder),
        ...     transformers.TrainingArguments("checkpoints", report_to="none"),
        ...     processing_class=transformers.AutoProcessor.from_pretrained(folder),
        ... )
        >>> trainer.add_callback(vocaleval.EvaluationCallback(trainer, data="demo/data", limit=18))
    """

    def __init__(
        self,
        trainer: Any,
        task: TaskSpec = "vocalgrad",
        *,
        data: Any = None,
        limit: int | None = 216,
        category: str | Sequence[str] | None = None,
        variant: str | None = None,
        name: str | None = None,
        processor: Any = None,
        answer: str | None = None,
        max_new_tokens: int | None = None,
        batch_size: int | None = None,
        out: Place | None = None,
    ) -> None:
        if not isinstance(trainer, transformers.Trainer):
            raise InputError("Write trainer.add_callback(EvaluationCallback(trainer, ...)).")
        if trainer.is_fsdp_enabled or transformers.integrations.is_deepspeed_zero3_enabled():
            raise InputError(
                "No process has the whole model under FSDP or ZeRO-3. Score saved checkpoints "
                "with `vocaleval run` instead."
            )
        if (processor := processor or trainer.processing_class) is None:
            raise InputError("Give processor=..., or give the Trainer its processing_class.")
        chosen = get_task(task, data, answer=answer, variant=variant)
        if chosen.judge:
            raise InputError(f"{chosen.name} needs a judge. Score it on saved checkpoints.")
        # A tokenizer remembers how it last padded, and saves that with a checkpoint.
        self._trainer, self._processor = trainer, copy.deepcopy(processor)
        self._batch_size = batch_size
        limit = whole_number("limit", limit)
        max_new_tokens = whole_number("max_new_tokens", max_new_tokens)
        plan = Plan.of(chosen, chosen.dataset.load(data_for(chosen, data), True), category, limit)
        notice = plan.missing_notice("are left out of every evaluation")
        if not (items := chosen.sampling.complete(plan.playable)):
            raise InputError(f"No audio was found for the selected items. {notice}")
        if notice:
            _log.warning("%s", notice)
        dataset = with_audio_checked(chosen, plan.dataset, items)
        self._plan = replace(plan, items=items, dataset=dataset).for_model(
            self._model(), max_new_tokens
        )
        self.result: Result | None = None
        protocol = f"_{chosen.info.protocol}" if chosen.info.is_variant else ""
        self._name = re.sub(r"\W", "_", name or chosen.name + protocol)
        self._keys: set[str] = set()
        self._stored = None
        if out is not None:
            self._stored = Evaluations(a_path("out", out), trainer.args.output_dir)
        self._evaluation = _Evaluation(trainer)
        patch_trainer()

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Start a new curve, unless training resumes."""
        if stored := self._stored:
            is_first = not any(o._stored and o._stored.out == stored.out for o in self._earlier())
            stored.begin(counts=is_first and not (state.global_step or args.process_index))

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Note which step's weights later evaluations will be of."""
        if self._stored:
            self._stored.end(args, state)

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Log the figures, and add them to those that ``metric_for_best_model`` is looked up in."""
        if (prefix := self._evaluation.claim()) is None:
            return
        plan, task = self._plan, self._plan.task
        try:
            ranks = Ranks(args.process_index, args.world_size, lambda own: gather_object([own]))
            rows, session = self._answer(ranks)
        except Exception as error:
            raise RunError(f"The evaluation failed: {describe(error)}") from None
        if all(errors := [str(row.error or "") for row in rows.values()]):
            raise RunError(f"Every request of the evaluation failed: {errors[0]}")
        predictions = Predictions(
            plan.items,
            rows,
            prompt=task.prompt.name,
            decoding=plan.decoding.recorded(plan.retry),
            precision=session.precision,
        )
        self.result = result_of(ScoredRun(task, plan.dataset, scorable(task, predictions)))
        scores = headline_figures(task.scorer, self.result)
        if lacking := Outcomes(predictions).unanswered(task):
            _log.warning("This evaluation has no score, since %s", lacking)
            scores = dict.fromkeys(scores, math.nan)
        scores["failed"] = self.result.details["n_failed"]
        name = self._free_name(scores)
        figures = {f"{prefix}_{name}_{key}": value for key, value in scores.items()}
        if self._stored and not ranks.rank:
            with self._trainer.accelerator.autocast():  # It is part of the model's fingerprint.
                run = self._stored.store(name, state.global_step, plan, session, [*rows.values()])
            self.result = result_of(run) if run else self.result
        best = args.metric_for_best_model or ""
        is_ours = best in figures or f"eval_{best}" in figures
        if is_ours and measure_of(re.sub("_(low|high)$", "", best)).lower_is_better:
            args.greater_is_better = False  # Its default is True for any name but a loss.
        kwargs.get("metrics", {}).update(figures)
        self._trainer.log(dict(figures))

    def _earlier(self) -> list["EvaluationCallback"]:
        callbacks = takewhile(lambda c: c is not self, self._trainer.callback_handler.callbacks)
        return [other for other in callbacks if isinstance(other, EvaluationCallback)]

    def _free_name(self, figures: dict[str, float]) -> str:
        """Return a name that gives the figures keys which no earlier callback has."""
        taken = {key for other in self._earlier() for key in other._keys}
        name, number = self._name, 1
        while any(f"{name}_{key}" in taken for key in figures):
            number += 1
            name = f"{self._name}_{number}"
        self._keys = {f"{name}_{key}" for key in figures}
        return name

    def _model(self) -> Backend:
        model = self._trainer.model
        return get_model(model, processor=self._processor, batch_size=self._batch_size)

    def _answer(self, ranks: Ranks) -> tuple[dict[str, Response], Session]:
        """Answer this process's shard, and return the rows of all, and its session."""
        device = self._trainer.model.device
        with (
            ranks.together(),
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            self._trainer.accelerator.autocast(),
        ):
            session = Session(self._model(), ranks, quiet=True)
            try:
                rows = session.ask(self._plan.workload)
            finally:
                session.release()
            return ranks.on_first(lambda: {row.id: row for row in rows}), session


class _Evaluation:
    """Follows a trainer's outermost call of ``evaluate``, which callbacks are told nothing about.

    For a dict of evaluation sets, ``evaluate`` calls itself once a set, with a longer prefix.
    """

    def __init__(self, trainer: Any) -> None:
        self._prefix: str | None = None
        self._is_claimed = False
        evaluate = trainer.evaluate

        @functools.wraps(evaluate)
        def followed(*args: Any, **kwargs: Any) -> Any:
            if self._prefix is not None:
                return evaluate(*args, **kwargs)
            self._prefix = kwargs.get("metric_key_prefix", args[2] if len(args) > 2 else "eval")
            self._is_claimed = False
            try:
                return evaluate(*args, **kwargs)
            finally:
                self._prefix = None

        trainer.evaluate = followed

    def claim(self) -> str | None:
        """Return the call's ``metric_key_prefix`` the first time, and None for its other sets."""
        if self._prefix is None:
            return "eval"
        if self._is_claimed:
            return None
        self._is_claimed = True
        return self._prefix
