"""``judges/<hash>/``: one judge's settings and finished verdicts, beside its journal."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vocaleval.evaluation.core.scores import Judgement
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.endpoints import Endpoint, endpoint_caveats
from vocaleval.evaluation.storage.layout import JUDGE_RECORD, VERDICTS
from vocaleval.evaluation.storage.record import changed_entries
from vocaleval.loaders import files
from vocaleval.metrics.vocalcoach.claims import Review
from vocaleval.metrics.vocalcoach.stored import (
    VERDICT_KEYS,
    finished_records,
    latest_verdicts,
    read_record,
    read_verdicts,
)

_log = logging.getLogger("vocaleval")


@dataclass(frozen=True)
class StoredJudge:
    """A judge that has finished, and its ``judge.json``."""

    folder: Path
    record: dict[str, Any]

    @property
    def label(self) -> str:
        """Its name and its hash, and its wording unless that is ours."""
        judge = self.record["judge"]
        wording = f", {judge['messages']} wording" if self.wording else ""
        return f"{judge['name']} ({judge['id']}{wording})"

    @property
    def wording(self) -> str | None:
        """The hash of the wording that it was asked in, or None for ours."""
        wording: str | None = self.record["judge"].get("wording")
        return wording

    def is_called(self, name: str) -> bool:
        """Tell whether this is its spec, or the start of its hash."""
        return bool(name == self.record["judge"]["name"] or self.folder.name.startswith(name))

    def unjudged(self) -> list[Review]:
        """Return what it judged, for another judge. Prose stays split as it is."""
        reviews = self.judgement().verdicts.values()
        return [Review(r.id, r.subset, r.expert_claims, r.reply, r.claims) for r in reviews]

    def judgement(self) -> Judgement:
        """Read its verdicts, and check them as when they arrived."""
        return Judgement(read_verdicts(self.folder), self.record["judge"])


def has_other_source(folder: Path, source_files: Mapping[str, str]) -> bool:
    """Tell whether a function's source files have changed since it judged into this folder."""
    return bool(changed_entries(read_record(folder).get("source_files", {}), source_files))


def begin(folder: Path, about: dict[str, Any], source_files: Mapping[str, str]) -> dict[str, Any]:
    """Say whose journal a folder holds, before its first reply. Return what is stored of it."""
    stored = read_record(folder)
    record = stored or {"started": _now(), "judge": about}
    if source_files:
        record = {"source_files": dict(source_files), **record}
    if record != stored:
        layout.write_document(folder / JUDGE_RECORD, record)
    return dict(record["judge"])


def note_endpoint(folder: Path, endpoint: Endpoint, has_replies: bool) -> list[str]:
    """Record which server is asked, and return a caveat for each change since the first reply.

    Raises:
        InputError: The stored replies are another provider's.
    """
    stored = read_record(folder)
    earlier = stored.get("endpoint", {}) if has_replies else {}
    found = [f"The judge: {text}" for text in endpoint_caveats(earlier, endpoint, folder)]
    for caveat in found:
        _log.warning("%s", caveat)
    caveats = list(dict.fromkeys([*stored["judge"].get("caveats", ()), *found]))
    record = dict(stored)
    if endpoint:
        record["endpoint"] = {**endpoint, **earlier}
    if caveats:
        record["judge"] = stored["judge"] | {"caveats": caveats}
    if record != stored:
        layout.write_document(folder / JUDGE_RECORD, record)
    return caveats


def finish(folder: Path, judgement: Judgement) -> None:
    """Store the verdicts by recording, with the claims that they are about."""
    rows = (
        {key: getattr(review, key) for key in VERDICT_KEYS} | {"claims": review.said.document()}
        for review in judgement.verdicts.values()
    )
    files.write_atomically(folder / VERDICTS, "".join(json.dumps(r) + "\n" for r in rows).encode())
    update = {"finished": _now(), "judge": judgement.judge}
    layout.write_document(folder / JUDGE_RECORD, read_record(folder) | update)


def finished_judges(place: Path) -> list[StoredJudge]:
    """Return the judges in a run's folder, a task's or a judge's own, in the order they began."""
    return [StoredJudge(*found) for found in finished_records(place).items()]


def latest_judgement(reviews: Sequence[Review], place: Path | None) -> Judgement | None:
    """Return the verdicts of the last judge to have finished these very replies."""
    found = latest_verdicts(reviews, place) if place else None
    return Judgement(*found) if found else None


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
