"""Where a callback's evaluations are stored, and which training run each belongs to."""

import itertools
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, RunError, describe
from vocaleval._keywords import option
from vocaleval._util.files import read_json, write_json
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.core.steps import training_at, training_of
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.runs.execute import store_replies
from vocaleval.evaluation.runs.plan import Plan

_log = logging.getLogger("vocaleval")


class Evaluations:
    """A callback's ``out``, which counts how often training began afresh in each ``output_dir``."""

    def __init__(self, out: Path, output_dir: str) -> None:
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"{out} cannot hold runs: {error.strerror}. Give {option('out')} a folder."
            ) from None
        self.out, self._home = out.resolve(), Path(output_dir).resolve()
        self._counter = self.out / f".training-{training_at(self._home, 0)['id']}.json"
        self._has_begun = False
        self._restored_step: int | None = None

    def begin(self, *, counts: bool) -> None:
        """Note that training begins. One callback on one rank ``counts`` a fresh start."""
        self._has_begun, self._restored_step = True, None
        if counts:
            write_json(self._counter, {"started": self._started() + 1})

    def end(self, args: Any, state: Any) -> None:
        """Note if the model has gone back to an earlier step, which the state does not say."""
        if args.load_best_model_at_end and state.best_model_checkpoint:
            best = training_of(Path(state.best_model_checkpoint))
            self._restored_step = best["step"] if best else None

    def store(
        self, name: str, step: int, plan: Plan, session: Session, rows: Sequence[Response]
    ) -> ScoredRun | None:
        """Store an evaluation, beside any of other weights at that step, or else warn."""
        model, step = session.model, self._restored_step or step
        try:
            # An evaluation that comes first belongs to the training that follows it.
            attempt = self._started() + (0 if self._has_begun else 1)
            model.training = training = training_at(self._home, step, attempt)
            model.name = f"{training['name']}/step-{step}"
            stem = f"{training['name']}-{training['id']}-{name}-step-{step}"
            for number in itertools.count(1):
                place = self.out / (stem if number == 1 else f"{stem}-{number}")
                folder = plan.folder(model, place)
                with suppress(InputError):
                    folder.check()
                    break
            return store_replies(plan, session, rows, place)
        except (InputError, RunError, OSError) as error:
            _log.warning("This evaluation is not stored in %s: %s", self.out, describe(error))
            return None

    def _started(self) -> int:
        return int(read_json(self._counter)["started"]) if self._counter.is_file() else 0
