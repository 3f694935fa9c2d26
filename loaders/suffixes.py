"""Telling recordings and tables by their names, among the files of a folder."""

from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import TypeVar

_Name = TypeVar("_Name", bound=str | PurePath)

#: The formats, as messages list them.
AUDIO_FORMATS = "WAV, FLAC, OGG, MP3, M4A or WebM"
#: Audio that we cannot decode. It is recognised, so that the error can say so.
UNREADABLE_SUFFIXES = (".wma",)
#: What people convert their recordings to.
COMMON_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff")
#: What phones and browsers record, with or without a picture.
RECORDER_SUFFIXES = (
    *(".m4a", ".m4b", ".aac", ".amr", ".awb", ".3gp", ".3gpp", ".3ga", ".3g2", ".weba", ".mka"),
    *(".webm", ".mp4", ".m4v", ".mov", ".mkv"),
)
AUDIO_SUFFIXES = (
    *COMMON_SUFFIXES,
    *RECORDER_SUFFIXES,
    *UNREADABLE_SUFFIXES,
    *(".wave", ".aifc", ".au", ".caf", ".w64", ".sph"),
)
_TEXT_TABLES = (".csv", ".tsv", ".jsonl", ".json")
_BINARY_TABLES = (".xlsx", ".xlsm", ".parquet")


def is_audio(name: object) -> bool:
    """Tell whether a value is the name of an audio file."""
    return isinstance(name, str) and name.rstrip().lower().endswith(AUDIO_SUFFIXES)


def without_originals(names: Iterable[_Name], key: Callable[[PurePath], object]) -> list[_Name]:
    """Leave out a recording or a video that was converted: one whose key a common file has too."""
    paths = {name: PurePath(name) for name in names}
    converted = {key(path) for path in paths.values() if path.suffix.lower() in COMMON_SUFFIXES}
    return [
        name
        for name, path in paths.items()
        if path.suffix.lower() not in RECORDER_SUFFIXES or key(path) not in converted
    ]


def table_name(name: str | PurePath) -> tuple[str, str] | None:
    """Return a table's stem and suffix, without any ``.gz``, or None if it is no table."""
    path = PurePath(name)
    if path.suffix.lower() == ".gz":
        path = PurePath(path.stem)
    is_lock = path.name.startswith("~$")  # Excel keeps it beside an open workbook.
    if is_lock or path.suffix.lower() not in _TEXT_TABLES + _BINARY_TABLES:
        return None
    return path.stem, path.suffix.lower()


def preferred_tables(names: Iterable[_Name]) -> list[_Name]:
    """Return the tables among some files, without copies of them.

    A gzipped table yields to the same one unpacked. Workbooks and Parquet files count only where
    no table is text, since beside those they are usually their sources or their summaries.
    """
    suffixes = {name: table[1] for name in names if (table := table_name(name))}
    packed = {f"{name}.gz" for name in suffixes}
    tables = [name for name in suffixes if str(name) not in packed]
    return [name for name in tables if suffixes[name] in _TEXT_TABLES] or tables
