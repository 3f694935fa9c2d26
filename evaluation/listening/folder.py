"""A study's folder: a run's own files, with its settings and a table of its listeners."""

import random
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util.files import write_atomically
from vocaleval._util.progress import with_progress
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.inference.jobs import load_job
from vocaleval.evaluation.listening.design import item_lists
from vocaleval.evaluation.listening.listeners import ACCEPTED, Listener
from vocaleval.evaluation.runs.load import TaskRun
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.runs.release_audio import with_audio_checked
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.evaluation.storage.items import items_document
from vocaleval.evaluation.storage.results import write_summary
from vocaleval.loaders.tables import csv_bytes

PROLIFIC_PARAMETERS = ("PROLIFIC_PID", "STUDY_ID", "SESSION_ID")


@dataclass(frozen=True)
class StudyFolder:
    """A folder that this process holds.

    Attributes:
        path: The task's folder.
        run: Its record and its journal.
        rows: By item, what a row of answers records about the audio.
        settings: ``study.json``: the link's secret, the port, the code, any instructions, and the
            lists of items.
    """

    path: Path
    run: RunFolder
    rows: Mapping[str, Response]
    settings: dict[str, Any]

    def save(self, **changes: Any) -> None:
        """Store the settings, with any that are given in place of the earlier ones."""
        self.settings.update({name: value for name, value in changes.items() if value})
        layout.write_document(self.path / layout.STUDY, self.settings)

    def score(self, listeners: Iterable[Listener]) -> ScoredRun | None:
        """Rewrite the run from the accepted listeners' answers, and return it if there are any."""
        table, answers = [], []
        for own in listeners:
            row = {"listener": own.name, "status": own.status, "answers": len(own.answers)}
            row["catch_failures"] = own.catch_failures
            row["minutes"] = round((own.times[-1] - own.times[0]) / 60, 1)
            table.append(row | {name: own.prolific.get(name) for name in PROLIFIC_PARAMETERS})
            if own.status != ACCEPTED:
                continue
            for item, reply in own.answers.items():
                heard = self.rows[item].supplied_seconds
                answers.append(
                    replace(self.rows[item], response=reply, heard_seconds=heard, listener=own.name)
                )
        if table:
            write_atomically(self.path / layout.LISTENERS, csv_bytes(table))
        if not answers:
            return None
        self.run.journal.rewrite(answers)
        scored = TaskRun(self.path, self.run.record).open()
        write_summary(self.path, scored.summary)
        return scored


@contextmanager
def study_folder(
    plan: Plan, out: Path, name: str, design: Mapping[str, int]
) -> Iterator[StudyFolder]:
    """Check all the audio, and hold the folder. One that has listeners must be of this study."""
    task, work = plan.task, plan.workload
    loaded = (load_job(question, work).row for question in work.questions)
    rows = {row.id: row for row in with_progress("Checking audio", loaded, len(work.questions))}
    plan = replace(plan, dataset=with_audio_checked(task, plan.dataset, plan.items))

    record = plan.record({"name": name, "revision": None, "content": None})
    record["study"] = dict(design)
    record["selection"]["ids"] = task.sampling.ids(plan.items)
    heard = sorted((r.id, r.audio_hash, str(r.spans), r.condition_hash) for r in rows.values())
    identity = {"model": "none (people)", **plan.request_settings, **design}
    identity["sample of audio"] = f"{digest(heard)[:16]} ({len(rows)} items)"
    path = out / task.folder_name
    folder = RunFolder(path, record, Signature(task.name, {k: str(v) for k, v in identity.items()}))
    with folder.held():
        if folder.earlier and not (path / layout.TRIALS).exists():
            raise InputError(
                f"{path} has answers, but no {layout.TRIALS} to go on from. Restore the file, or "
                f"choose another {option('out')}."
            )
        settings = {"link": secrets.token_urlsafe(12), "code": secrets.token_hex(4).upper()}
        if folder.earlier or (path / layout.STUDY).exists():
            settings |= layout.read_document(path / layout.STUDY)
        study = StudyFolder(path, folder, rows, settings)
        if not folder.earlier:
            sizes = design["per_item"], design["trials"]
            study.save(lists=item_lists(task.sampling, plan.items, *sizes, random.Random()))
        kept = None if task.info.definition else rows.keys()
        folder.attachments[layout.ITEMS] = items_document(plan.dataset, kept)
        folder.begin(None, {})
        yield study
