"""One task's run, from the data to ``results.json``: the steps around the runner's loop."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.messages import Decoding, Retry
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.results import Result, decoding_settings, make_result
from vocaleval.evaluation.runner import Runner
from vocaleval.evaluation.store import record as store
from vocaleval.evaluation.store.journal import Journal
from vocaleval.evaluation.tasks.base import Submission, Task
from vocaleval.loaders import files
from vocaleval.loaders.release import Item, Release

_log = logging.getLogger("vocaleval")


@dataclass(frozen=True)
class Plan:
    """What to ask, and how. ``items`` are the selected ones, in the order in which to ask."""

    task: Task
    release: Release
    items: list[Item]
    categories: Sequence[str]
    limit: int | None
    decoding: Decoding
    retry: Retry | None


def run_plan(plan: Plan, model: Model, out: Path | None) -> Result:
    """Answer and score a plan. With ``out``, store it there, resuming what is there already."""
    if out is None:
        return _answer(plan, model, Journal(), None)
    folder = out / plan.task.name
    with files.exclusive(folder), closing(Journal(folder / store.RESPONSES)) as journal:
        record = _describe(plan, model)
        _join_earlier_run(record, plan, journal, folder)
        result = _answer(plan, model, journal, _Stored(folder, record))
        journal.sort(item.id for item in plan.release.items)
        files.write_json(folder / store.RECORD, record)
        files.write_json(folder / store.RESULTS, result.to_dict())
        return result


@dataclass(frozen=True)
class _Stored:
    folder: Path
    record: store.Record

    @contextmanager
    def invocation(self, model: Model, settings: dict[str, Any]) -> Iterator[None]:
        """Record this process's part in the run, before its first reply and after its last."""
        entry = store.invocation() | {"batch_size": model.batch_size, "model": settings}
        self.record["invocations"].append(entry)
        (self.folder / store.RESULTS).unlink(missing_ok=True)  # It is about to be out of date.
        files.write_json(self.folder / store.RECORD, self.record)
        started = time.perf_counter()
        yield
        entry |= {"seconds": round(time.perf_counter() - started, 3)}


def _answer(plan: Plan, model: Model, journal: Journal, stored: _Stored | None) -> Result:
    questions = [plan.task.question(item) for item in plan.items]
    done = sum(journal.has_reply(item.id) for item in plan.items)
    if done:
        _log.info("Resuming: %d of %d replies are stored already.", done, len(questions))
    if done < len(questions):
        runner = Runner(model, plan.release.source, plan.decoding, plan.retry)
        settings = runner.start(questions[0])
        with stored.invocation(model, settings) if stored else nullcontext():
            runner.run(questions, journal, plan.task.name)

    chosen = {item.id for item in plan.items}
    items = [item for item in plan.release.items if item.id in chosen]
    submission = Submission(items, journal.rows, prompt="official", model=model.name)
    decoding = decoding_settings(plan.decoding, plan.retry)
    return make_result(plan.task, plan.release, submission, decoding)


def _describe(plan: Plan, model: Model) -> store.Record:
    release, identity = plan.release, model.identity()
    return {
        "format_version": store.FORMAT_VERSION,
        "task": plan.task.name,
        "model": {
            "name": model.name,
            "revision": identity.get("revision"),
            "content": identity["content"],
        },
        "precision": identity.get("precision"),
        "data": {
            "location": release.source.location,
            "revision": release.source.revision,
            "fingerprint": release.fingerprint,
            "items": len(release.items),
            "official": release.difference is None,
        },
        "prompt": {"sha256": plan.task.prompt_hash(release)},
        "decoding": decoding_settings(plan.decoding, plan.retry),
        "invocations": [],
        "selection": {
            "categories": list(plan.categories),
            "limit": plan.limit,
            "ids": [item.id for item in plan.items] if plan.limit else None,
        },
    }


def _join_earlier_run(record: store.Record, plan: Plan, journal: Journal, folder: Path) -> None:
    """Check that the replies in a folder are this run's own. A folder with none is free."""
    earlier = store.read_record(folder)
    replies = [row for row in journal.rows.values() if not row.failed]
    if earlier is None:
        if journal.rows or any((folder / n).exists() for n in (store.RECORD, store.RESULTS)):
            raise InputError(
                f"{folder} holds results, but no {store.RECORD} of ours to say how they were "
                "made. Choose another --out."
            )
        return
    if not replies:
        journal.forget(list(journal.rows))
        return
    store.require_same_run(earlier, record, folder)
    store.require_same_audio(earlier, plan.release, replies, folder)
    record["invocations"] = earlier.get("invocations", [])
    if outside := len({row.id for row in replies}.difference(item.id for item in plan.items)):
        _log.warning(
            "%s also holds %d replies outside this selection. They are kept, but %s will now "
            "cover the %d selected clips alone.",
            folder,
            outside,
            store.RESULTS,
            len(plan.items),
        )
