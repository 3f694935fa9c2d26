"""Several models in one command: finding them, giving each a folder, and outliving a bad one."""

import copy
import glob
import logging
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from vocaleval._errors import InputError, RunError
from vocaleval._keywords import option
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.spending import Budget, BudgetSpentError
from vocaleval.evaluation.core.steps import is_being_saved, training_of
from vocaleval.evaluation.inference.ranks.group import RankLostError, Ranks
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.pricing import share_budget
from vocaleval.evaluation.models.registry import get_model

_log = logging.getLogger("vocaleval")

T = TypeVar("T")


def is_several(model: Any) -> bool:
    """Tell a list or a pattern from one model, however many models it stands for today."""
    return isinstance(model, list | tuple) or _is_pattern(model)


class Models:
    """The models of a list or a pattern. Those that are named outright are checked at once.

    Attributes:
        folders: By each model's name, its folder within ``--out``. A training run's checkpoints
            are in the order of their steps.
        failures: By name, why a model has no score.
    """

    def __init__(self, given: Any, options: Mapping[str, Any], ranks: Ranks) -> None:
        if options.get("name"):
            raise InputError(f"{option('name')} would give several models one name. Leave it out.")
        self._options, self._ranks = options, ranks
        self._opened: dict[str, Backend] = {}
        names = []
        for spec in given if isinstance(given, list | tuple) else [given]:
            if _is_pattern(spec):
                names += ranks.on_first(lambda: _matches(os.fspath(spec)))  # noqa: B023
                continue
            model = get_model(spec, **options)
            if (name := model.label or model.name) in self._opened:
                raise InputError(
                    f"Two of the models are called {name}. Drop one, or run each on its own."
                )
            self._opened[name] = model
            names.append(name)
        if not names:
            raise InputError(f"{option('model')} is an empty list. Give at least one model.")
        self.folders = ranks.on_first(lambda: _folders(names))
        self.failures: dict[str, Exception] = {}

    def each(self, work: Callable[[Backend, str], T], *, keeps_base: bool) -> dict[str, T]:
        """Call ``work`` with each model and its folder. A model that fails is passed over."""
        budget, kept, done = Budget(self._options.get("max_cost")), dict[str, Any](), {}
        for number, (name, folder) in enumerate(self.folders.items(), 1):
            if not self._ranks.rank:
                _log.info("Model %d of %d: %s", number, len(self.folders), name)
            model = None
            try:
                with copy.copy(self._ranks).together():  # The ranks go on after a shared failure.
                    model = self._opened.pop(name, None) or get_model(name, **self._options)
                    share_budget(budget, model)
                    if keeps_base:
                        model.reuse(kept)
                    outcome = work(model, folder)
                done[name] = outcome
            except RankLostError:
                raise
            except (InputError, RunError, FileNotFoundError) as error:  # Old ones get deleted.
                self.failures[name] = error.with_traceback(None)  # Its frames hold the weights.
                error.__context__ = None
                if any(self._ranks.gather(isinstance(error, BudgetSpentError))):
                    break
                if not self._ranks.rank:
                    _log.warning("%s has no score: %s", name, error)
            finally:
                if model:
                    model.release()
        return done

    def require_all(self, done: int, out: Path | None) -> None:
        """Raise an error that names the models which failed, if any did."""
        if not self.failures:
            return
        *_, (name, last) = self.failures.items()
        is_input = all(isinstance(error, InputError) for error in self.failures.values())
        others = ", ".join(list(self.failures)[:-1])
        raise (InputError if is_input else RunError)(
            f"{done} of {len(self.folders)} models are done{f', in {out}' if out else ''}. "
            + (f"These failed: {others}. " if others else "")
            + f"{name} failed: {last}"
        )


def _is_pattern(spec: Any) -> bool:
    if not isinstance(spec, str | os.PathLike) or os.path.exists(os.path.expanduser(spec)):
        return False
    text = os.fspath(spec)
    return bool(re.search(r"[*?[]", text)) and not re.match(r"[\w-]{2,}:", text)


def _matches(pattern: str) -> list[str]:
    found = []
    for path in sorted(filter(Path.is_dir, map(Path, glob.glob(os.path.expanduser(pattern))))):
        if is_being_saved(path):
            _log.warning(
                "%s is left out: it has no trainer_state.json, so it may still be being written. "
                "Rerun later, or name it outright.",
                path,
            )
        else:
            found.append(str(path))
    if not found:
        raise InputError(f"No saved model matches {pattern}. Check it against {Path.cwd()}.")
    return found


def _folders(names: list[str]) -> dict[str, str]:
    """Name each folder by its model alone, so that it stays when more models are added."""
    places: dict[str, tuple[int, int, str]] = {}
    trainings: dict[str, int] = {}
    for name in names:
        path, words = Path(os.path.expanduser(name)), name
        if path.is_dir():
            path = path.resolve()
            words = f"{path.parent.name}-{digest([str(path.parent)])[:6]}-{path.name}"
        training = training_of(path)
        first = trainings.setdefault(training["id"] if training else name, len(trainings))
        folder = re.sub(r"[^\w.]+", "-", words).strip("-.")
        places.setdefault(folder, (first, training["step"] if training else 0, name))
        if places[folder][2] != name and not path.is_dir():
            raise InputError(
                f"{places[folder][2]} and {name} would share a folder. Run each on its own."
            )
    return {place[2]: folder for folder, place in sorted(places.items(), key=lambda p: p[1])}
