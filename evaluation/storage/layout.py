"""The names and format versions of the files in a run's folder.

A field may be added freely. To change or remove one, raise the file's version and migrate.
"""

import json
from pathlib import Path
from typing import Any

from vocaleval._util import files, judge_files

RECORD, RESPONSES, RESULTS, ITEMS = "run.json", "responses.jsonl", "results.json", "items.json"
FEATURES = "features.json"
STUDY, TRIALS, LISTENERS = "study.json", "trials.jsonl", "listeners.csv"
JUDGES, JUDGE_RECORD, VERDICTS = judge_files.JUDGES, judge_files.JUDGE_RECORD, judge_files.VERDICTS
#: How an adapter was trained. A model's fingerprint leaves out files with such a name.
TRAINING = "training_args.json"

# A result is also what `--json` prints for programs to read, and its fields have not changed.
FORMAT_VERSIONS = {
    TRAINING: 1,
    STUDY: 1,
    **dict.fromkeys((RECORD, ITEMS, FEATURES), 2),
    RESULTS: 1,
    JUDGE_RECORD: judge_files.FORMAT_VERSION,
}


def versioned(name: str, document: Any) -> dict[str, Any]:
    """Put the format version of one of these files at the start of its content."""
    return {"format_version": FORMAT_VERSIONS[name], **document}


def write_document(path: Path, document: Any) -> None:
    """Store one of these files, with its format version."""
    document = versioned(path.name, document)
    if path.name == ITEMS:  # It is long, and indenting JSON takes several times longer.
        files.write_atomically(path, json.dumps(document).encode() + b"\n")
    else:
        files.write_json(path, document)


def read_document(path: Path) -> dict[str, Any]:
    """Read one of these files, unless a later release wrote it."""
    document = files.read_json(path)
    files.check_format(document, FORMAT_VERSIONS[path.name], path)
    return document


def judge_folder(folder: Path, judge_id: str) -> Path:
    """Return where a task's folder keeps one judge's verdicts."""
    return folder / JUDGES / judge_id


def find(place: Path, name: str) -> list[Path]:
    """Find a file in a task's folder, or else in each task's folder of a run."""
    return [place / name] if (place / name).is_file() else sorted(place.glob(f"*/{name}"))
