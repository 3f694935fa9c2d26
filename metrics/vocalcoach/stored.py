"""Reading the verdicts that a judge stored, which a published metric does without the package."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util import files
from vocaleval._util.judge_files import FORMAT_VERSION, JUDGE_RECORD, JUDGES, VERDICTS
from vocaleval.metrics.vocalcoach.claims import Review, read_claims
from vocaleval.metrics.vocalcoach.verdicts import review_faults

VERDICT_KEYS = (
    *("id", "subset", "expert_claims", "reply", "claims"),
    *("diagnosis", "correction", "mismatched", "mismatched_id"),
)


def _judge_record(folder: Path) -> dict[str, Any]:
    """Return a judge's ``judge.json``, or nothing if it has none yet."""
    if not (path := folder / JUDGE_RECORD).is_file():
        return {}
    record = files.read_json(path)
    files.check_format(record, FORMAT_VERSION, path)
    if not {"started", "judge"} <= record.keys():
        raise InputError(f"{path} does not describe a judge. Restore the file.")
    return record


def finished_records(place: Path) -> dict[Path, dict[str, Any]]:
    """Return the judges in a run's folder, a task's or a judge's own, in the order they began."""
    place = place.parent if place.name == VERDICTS else place
    patterns = (f"{JUDGES}/*/{VERDICTS}", f"*/{JUDGES}/*/{VERDICTS}", VERDICTS)
    folders = [path.parent for pattern in patterns for path in place.glob(pattern)]
    records = [(folder, _judge_record(folder)) for folder in folders]
    finished = [(folder, record) for folder, record in records if "finished" in record]
    return dict(sorted(finished, key=lambda judge: judge[1]["started"]))


def read_verdicts(folder: Path) -> dict[str, Review]:
    """Return a judge's verdicts by recording, checked as when they arrived."""
    reviews, path = {}, folder / VERDICTS
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            review = Review(**{key: row[key] for key in VERDICT_KEYS})
            review = replace(review, claims=read_claims(review.claims))
            faults = review_faults(review)
        except (ValueError, RecursionError):
            faults = ["it is not JSON"]
        except (KeyError, TypeError):
            faults = ["a field is missing"]
        if faults:
            raise InputError(
                f"{path}, line {number}: this is not a valid verdict ({', '.join(faults)}). Score "
                f"again with the same {option('judge')}, which rewrites the file and asks "
                "nothing twice."
            )
        reviews[review.id] = review
    return reviews


def latest_verdicts(
    reviews: Sequence[Review], place: Path
) -> tuple[dict[str, Review], dict[str, Any]] | None:
    """Return the verdicts and description of the last judge to have finished these very replies.

    One that scored them comes before one that was only asked for a second opinion.
    """
    records = finished_records(place)

    def precedence(folder: Path) -> tuple[bool, str]:
        return (folder / "results.json").is_file(), records[folder]["finished"]

    for folder in sorted(records, key=precedence, reverse=True):
        stored = read_verdicts(folder)
        if all(r.id in stored and _is_about(stored[r.id], r) for r in reviews):
            return stored, records[folder]["judge"]
    return None


def _is_about(stored: Review, review: Review) -> bool:
    """Tell whether a stored verdict is on the same feedback, against the same experts."""
    if review.claims is None:
        same = stored.reply == review.reply
    else:  # As text, since a model's category may be NaN.
        same = json.dumps(stored.said.document()) == json.dumps(review.claims.document())
    return same and stored.expert_claims == review.expert_claims
