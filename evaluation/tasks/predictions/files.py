"""Predictions that come as several files, or as a folder of them."""

import mimetypes
from collections.abc import Sequence
from pathlib import Path

from vocaleval._errors import InputError
from vocaleval._util.files import walk_files
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.record import read_record
from vocaleval.loaders.suffixes import is_audio, preferred_tables
from vocaleval.loaders.tables import Row, read_table, require_table

# Where other harnesses keep run settings and summaries, beside their replies.
_NOT_REPLIES = {"_runs", "analysis", "agreement_summary.json"}


def export_folder(task: Task) -> str:
    """Return the folder that ``export`` writes a task's files to, within its ``--out``."""
    _, at, variant = task.folder_name.partition("@")
    return f"{task.benchmark}{at}{variant}"


def find_files(task: Task, places: Sequence[Path]) -> list[Path]:
    """List the files that are named, and the tables at any depth in the folders that are."""
    files = []
    for place in places:
        files += _tables_in(task, place) if place.is_dir() else [place]
    for file in files:
        if file.name == layout.RESPONSES and read_record(file.parent):
            raise InputError(
                f"{file.parent} is a stored run, which has its own data and options. Give that "
                "folder alone."
            )
    if task.judge and len(files) > 1:
        raise InputError(
            f"{task.name} keeps verdicts for one file, but {files[0]} and {files[1]} were both "
            "given. Name one file, or join them."
        )
    return files


def read_files(task: Task, files: Sequence[Path]) -> list[Row]:
    """Read files as one table. A reader picks its columns once, so the files must agree on them."""
    known = {name for names in task.formats.columns for name in names}
    rows: list[Row] = []
    expected: set[str] = set()
    for file in files:
        own = _read_replies(task, file)
        used = known & {name for row in own for name in row.values}
        if rows and used != expected:
            raise InputError(
                f"{file} has the columns {sorted(used)}, but {files[0]} has {sorted(expected)}. "
                "Give them the same columns, or score them separately."
            )
        rows += own
        expected = used
    return rows


def _read_replies(task: Task, file: Path) -> list[Row]:
    """Read one file. If it is the wrong file, changing its encoding or its columns is no remedy."""
    try:
        rows = read_table(file, task.formats.columns, free_object=True)
    except InputError:
        kind = mimetypes.guess_type(file.name)[0] or ""
        if not (is_audio(file.name) or kind.startswith(("image/", "application/pdf"))):
            raise
        raise InputError(
            f"{file} is not a table. Give a model's replies as JSON Lines, CSV, xlsx or Parquet, "
            "with the columns id and response."
        ) from None
    if len(rows) == 1 and "format_version" in rows[0].values and "id" not in rows[0].values:
        raise InputError(
            f"{file} describes a run or its result, and holds no replies. Give the run's "
            f"{layout.RESPONSES}, which is in the same folder."
        )
    require_table(rows, task.formats.columns, file)
    return rows


def _tables_in(task: Task, folder: Path) -> list[Path]:
    exported = folder / export_folder(task)
    top = exported if exported.is_dir() else folder
    files = preferred_tables(
        path for path in walk_files(top) if _NOT_REPLIES.isdisjoint(path.relative_to(top).parts)
    )
    if not files or layout.find(top, layout.RECORD):
        raise InputError(
            f"{folder} holds no run of {task.name}. Give a run folder, a file, or a folder of "
            "JSON Lines, CSV, xlsx or Parquet files."
        )
    return files
