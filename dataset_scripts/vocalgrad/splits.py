"""Train, validation and test sets that share no speaker."""

import hashlib
import logging
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.dataset_scripts.vocalgrad import speech
from vocaleval.dataset_scripts.vocalgrad.attributes import chosen_attributes
from vocaleval.dataset_scripts.vocalgrad.generate import generate_from

_log = logging.getLogger("vocaleval")

SPLITS = ("train", "validation", "test")
_HELD_OUT_SHARE = 0.1


def generate_splits(
    folder: Path,
    out: Path,
    *,
    categories: Any = None,
    max_sources: int | None = None,
    metadata: Path | None = None,
    include_test_speakers: bool = False,
) -> dict[str, dict[str, Any]]:
    """Write a set for each split, in a folder of its name, and return their summaries."""
    chosen = chosen_attributes(categories)
    if other := next((p for p in out.glob("[!.]*") if p.name not in SPLITS), None):
        raise InputError(
            f"{out} already holds {other.name}. Give {option('out')} a new or empty folder."
        )
    recordings = speech.find_recordings(folder, metadata, out)
    if unknown := speech.unknown_speakers(recordings):
        raise InputError(f"Splitting keeps each voice in one split. {unknown}")
    recordings = speech.with_copies_joined(recordings)
    held = [r.speaker for r in recordings if speech.is_test_speaker(r.speaker, r.path.stem)]
    if held and not include_test_speakers:
        _log.warning(
            "%s They are the test split. %s treats them like any other.",
            speech.held_out_notice(held),
            option("include_test_speakers", True),
        )
    speakers = _assign({r.speaker for r in recordings}, set() if include_test_speakers else {*held})
    summaries = {}
    for split, names in speakers.items():
        own = [recording for recording in recordings if recording.speaker in names]
        summary = generate_from(own, out / split, chosen, max_sources, split)
        summaries[split] = summary | {"speakers": sorted(names)}
    return summaries


def _assign(speakers: set[str], test: set[str]) -> dict[str, set[str]]:
    """Hold out a tenth for validation, and a tenth for the test unless that has its speakers."""
    free = sorted(speakers - test, key=lambda name: hashlib.sha256(ascii(name).encode()).digest())
    if len(free) < (least := 2 if test else 3):
        besides = " besides the test speakers" if test else ""
        raise InputError(
            f"Splitting needs {least} speakers{besides}, and found {len(free)}. "
            f"Add speech, or name the speakers in {option('metadata')}."
        )
    count = max(1, round(_HELD_OUT_SHARE * len(free)))
    validation, test = set(free[:count]), test or set(free[count : 2 * count])
    return dict(zip(SPLITS, (speakers - validation - test, validation, test), strict=True))
