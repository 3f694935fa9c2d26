"""``RunFolder``: the only owner of locking a folder, and of whether its work may be continued."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util import files
from vocaleval.evaluation.core.controls import CONTROLS
from vocaleval.evaluation.core.signature import CLUES, Signature
from vocaleval.evaluation.storage import layout, migrate
from vocaleval.evaluation.storage.journal import Journal
from vocaleval.evaluation.storage.record import invocation

_NAMES = {
    "model": "the model's fingerprint",
    "source": "the hash of your code's source",
    "address": "the server's address",
    "prompt": "the prompt's hash",
}
_UNCHECKED = (
    "--accept-changes kept replies from an earlier launch, without proof that the same model gave "
    "them."
)


class RunFolder:
    """The stored work of a run, an audit's condition, a threshold, a judge or a probe's features.

    Args:
        path: The folder. With None, the work is kept in memory alone.
        record: What to store about the work. The folder adds its identity and its launches.
        identity: Everything that decides a reply, the model included. It must match to resume.
        name: The record's file.
        accept_changes: The user vouches that the model is the one that gave the stored replies.

    Attributes:
        journal: The replies.
        earlier: The record of the work that this launch continues, if there is any.
        inherited: The ids of an earlier launch's replies, until the model has been checked.
        attachments: Further documents by their file's name, to be stored with the record.
    """

    def __init__(
        self,
        path: Path | None = None,
        record: Mapping[str, Any] | None = None,
        identity: Signature | None = None,
        *,
        name: str = layout.RECORD,
        accept_changes: bool = False,
    ) -> None:
        self.path, self.identity = path, identity or Signature("", {})
        self.record: Any = {"precision": None, **(record or {}), "invocations": []}
        self.record["identity"] = {"task": self.identity.name, **self.identity.fields}
        self._name, self._accept_changes = name, accept_changes
        self.journal = Journal()
        self.earlier: dict[str, Any] | None = None
        self.inherited: set[str] = set()
        self.attachments: dict[str, dict[str, Any]] = {}
        self._launch: dict[str, Any] | None = None
        self._started = 0.0

    def check(self) -> None:
        """Refuse a folder whose work was done in another way. This takes no lock, and is quick."""
        if self.path is None:
            return
        if not (self.path / self._name).is_file():
            if self._holds_work() or (self.path / layout.RESULTS).exists():
                raise InputError(
                    f"{self.path} holds results, but no {self._name} of ours to say how they were "
                    f"made. Choose another {option('out')}."
                )
            return
        stored = layout.read_document(self.path / self._name)
        if (refusal := self._refusal(stored)) and self._holds_work():
            raise InputError(refusal)

    @contextmanager
    def held(self) -> Iterator["RunFolder"]:
        """Lock the folder, check it, and take up the work in it."""
        if self.path is None:
            yield self
            return
        self.check()  # So that a refused folder does not even get a lock.
        with files.exclusive(self.path), closing(Journal(self.path / layout.RESPONSES)) as journal:
            self.check()
            self.journal = journal
            if (self.path / self._name).is_file():
                self._take_up(layout.read_document(self.path / self._name))
            yield self

    def differences(self, other: Mapping[str, str]) -> list[str]:
        """Describe how another record's ``identity`` differs from this one's."""
        return [
            f"{_described(name)} was {other.get(name) or 'unset'} and is now "
            f"{self.record['identity'].get(name) or 'unset'}"
            for name in self._changed(other)
            if not (self._accept_changes and name in CLUES)
        ]

    @property
    def true_precision(self) -> str | None:
        """The precision that the weights were found to compute in, once that is known."""
        return self.record["precision"] if "requested_precision" in self.record else None

    def begin(self, precision: str | None, settings: Mapping[str, Any], processes: int = 1) -> None:
        """Record this launch before it stores any work, given the true precision of that work."""
        if precision and self.true_precision not in (None, precision):
            raise InputError(
                f"{self.path} holds replies made in {self.true_precision}, but the model now "
                f"computes in {precision}. Use the same libraries and kind of device, or choose "
                f"another {option('out')}."
            )
        if precision:
            self.record.setdefault("requested_precision", self.record["precision"])
            self.record["precision"] = precision
        if self._launch is None:
            self._launch, self._started = invocation(processes), time.perf_counter()
            self.record["invocations"].append(self._launch)
        self._launch.update(settings)
        if self._accept_changes and self.inherited:
            self._note_unchecked()
        self.withdraw_results()
        self.save()

    def note(self, settings: Mapping[str, Any]) -> None:
        """Add to what is recorded about this launch, if it has begun."""
        if self._launch is not None:
            self._launch.update(settings, seconds=round(time.perf_counter() - self._started, 3))

    def withdraw_results(self) -> None:
        """Remove a result that is about to be out of date. The replies behind it stay."""
        if self.path:
            (self.path / layout.RESULTS).unlink(missing_ok=True)

    def save(self) -> None:
        """Store the record."""
        if self.path is None:
            return
        while self.attachments:
            name, document = self.attachments.popitem()
            layout.write_document(self.path / name, document)
        layout.write_document(self.path / self._name, self.record)

    def _holds_work(self) -> bool:
        """Tell whether there is a reply, a listener or a probe's features. Failures are no work."""
        assert self.path
        if self._name == layout.FEATURES:
            return any(self.path.glob("*/*.npz"))
        if (self.path / layout.TRIALS).exists():
            return True
        return bool(self.journal.replies or Journal(self.path / layout.RESPONSES).replies)

    def _refusal(self, stored: Mapping[str, Any]) -> str | None:
        if not migrate.can_resume(stored):
            return (
                f"{self.path} is from an earlier release, which recorded too little to resume it "
                "safely. It can still be scored and reported. To run again, choose another "
                f"{option('out')}."
            )
        if "precision" in stored["identity"] and stored["precision"] == self.identity.get(
            "precision"
        ):
            # Asking by name for the precision that `auto` gave is the same request.
            self.record["identity"]["precision"] = stored["identity"]["precision"]
        if not (found := self.differences(stored["identity"])):
            return None
        remedy = f"Choose another {option('out')}, or repeat the first command to resume it."
        if set(self._changed(stored["identity"])) <= set(CLUES):
            remedy += f" If it is still the same model, pass {option('accept_changes', True)}."
        return f"{self.path} holds another run: {'; '.join(found)}. {remedy}"

    def _changed(self, other: Mapping[str, str]) -> list[str]:
        own = self.record["identity"]
        return [name for name in {**own, **other} if own.get(name) != other.get(name)]

    def _take_up(self, stored: dict[str, Any]) -> None:
        if self._refusal(stored):
            self.journal.forget(list(self.journal.rows))  # They are all failures.
            return
        self.record["invocations"] = stored.get("invocations", [])
        if not self._holds_work():
            return
        self.earlier, self.inherited = stored, {row.id for row in self.journal.replies}
        if "requested_precision" in stored:
            self.record |= {key: stored[key] for key in ("precision", "requested_precision")}
        if stored.get("resume_caveats") or self._changed(stored["identity"]):
            self._note_unchecked()

    def _note_unchecked(self) -> None:
        self.record["resume_caveats"] = [_UNCHECKED]


def _described(name: str) -> str:
    """Name a field of an identity for a message."""
    if name == "precision":
        return f"the precision ({option('dtype')})"
    if name in (*CONTROLS, "per_item", "trials"):
        return option(name)
    return _NAMES.get(name, f"the {name}")


def repeat_refused(place: os.PathLike[str] | str, model: str, to_see: str) -> InputError:
    """Build the error for finished work of a model that nothing identifies."""
    return InputError(
        f"{place} already holds this work, finished. Nothing can show that {model} is still the "
        f"model that did it. To see its result, run `{to_see}`. To ask again, choose another "
        f"{option('out')}. To take the stored replies as this model's, pass "
        f"{option('accept_changes', True)}."
    )
