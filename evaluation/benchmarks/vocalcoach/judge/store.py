"""``judges/<hash>/``: one judge's settings and finished verdicts, beside its journal."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vocaleval._util import files
from vocaleval.evaluation.core.scores import Judgement
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.evaluation.storage.layout import VERDICTS
from vocaleval.metrics.vocalcoach.claims import Review
from vocaleval.metrics.vocalcoach.stored import (
    VERDICT_KEYS,
    finished_records,
    latest_verdicts,
    read_verdicts,
)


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


def finish(folder: RunFolder, judgement: Judgement) -> None:
    """Store the verdicts by recording, with the claims that they are about."""
    if folder.path is None:
        return
    rows = (
        {key: getattr(review, key) for key in VERDICT_KEYS} | {"claims": review.said.document()}
        for review in judgement.verdicts.values()
    )
    files.write_atomically(
        folder.path / VERDICTS, "".join(json.dumps(r) + "\n" for r in rows).encode()
    )
    folder.record |= {"finished": now(), "judge": judgement.judge}
    folder.save()


def finished_judges(place: Path) -> list[StoredJudge]:
    """Return the judges in a run's folder, a task's or a judge's own, in the order they began."""
    return [StoredJudge(*found) for found in finished_records(place).items()]


def latest_judgement(reviews: Sequence[Review], place: Path | None) -> Judgement | None:
    """Return the verdicts of the last judge to have finished these very replies."""
    found = latest_verdicts(reviews, place) if place else None
    return Judgement(*found) if found else None


def now() -> str:
    """Return the time, finely enough to put judges in order."""
    return datetime.now(UTC).isoformat(timespec="microseconds")
