"""Finding the user's speech, and choosing the sources to make clips from."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util.files import name_key, walk_files
from vocaleval._util.prefetch import prefetch
from vocaleval.dataset_scripts.vocalgrad.span import SpeechSpan, usable_span
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE
from vocaleval.loaders.audio import Samples, audio_hash, decode_frames, read_bytes, resample
from vocaleval.loaders.speakers import SPEAKER_COLUMNS, connected, speaker_in_corpus, speaker_key
from vocaleval.loaders.suffixes import (
    AUDIO_FORMATS,
    COMMON_SUFFIXES,
    RECORDER_SUFFIXES,
    UNREADABLE_SUFFIXES,
    without_originals,
)
from vocaleval.loaders.tables import read_table
from vocaleval.loaders.vocalgrad import TEST_SPEAKERS

_SUFFIXES = (*COMMON_SUFFIXES, *RECORDER_SUFFIXES, *UNREADABLE_SUFFIXES, ".caf")
_LONGEST_ID_BYTES = 160  # Speaker and stem together, leaving room in a 255-byte file name.

_ID_COLUMNS = ("source_clip_id", "file_name", "filename", "file", "path", "source", "stem", "id")
_TEST_KEYS = frozenset(map(speaker_key, TEST_SPEAKERS))
_TEXT_COLUMNS = ("source_text", "transcript", "transcription", "text", "sentence")


@dataclass(frozen=True)
class SpeechFile:
    """A speech file, and what the user says about it. ``speaker`` is empty if it is unknown."""

    path: Path
    speaker: str
    text: str

    @property
    def voice(self) -> str:
        """Its speaker, or its own name if that is unknown."""
        return self.speaker or self.path.stem


@dataclass(frozen=True)
class SpeechSource:
    """A recording that clips are made from. ``item`` numbers it among its speaker's."""

    recording: SpeechFile
    item: str
    span: SpeechSpan
    sample_rate: int
    sha256: str

    @property
    def id(self) -> str:
        """The file's stem."""
        return self.recording.path.stem


def read_frames(data: bytes, name: str) -> tuple[Samples, int]:
    """Decode a source to 48 kHz, which the tiers presume. Also return its own rate."""
    frames, rate = decode_frames(data, name)
    return resample(frames, rate, RATE), rate


def find_recordings(
    folder: Path, metadata: Path | None, exclude: Path | None = None
) -> list[SpeechFile]:
    """List the speech in a folder, without reading any."""
    return _describe(_find_files(folder, exclude), metadata)


def is_test_speaker(speaker: str, stem: str) -> bool:
    """Tell whether a speaker's name, or a file's, is that of one of VocalGrad's VCTK speakers."""
    return not _TEST_KEYS.isdisjoint(map(speaker_key, (speaker, stem.partition("_")[0])))


def with_copies_joined(recordings: Sequence[SpeechFile]) -> list[SpeechFile]:
    """Give one name to the speakers who have a copy of one file between them."""
    sizes = [recording.path.stat().st_size for recording in recordings]
    counts, links = Counter(sizes), []
    for recording, size in zip(recordings, sizes, strict=True):
        content = audio_hash([read_bytes(recording.path)]) if counts[size] > 1 else recording.path
        links.append([("speaker", recording.voice), ("audio", content)])
    numbered = list(zip(recordings, connected(links), strict=True))
    names = {number: one.speaker for one, number in reversed(numbered) if one.speaker}
    return [replace(one, speaker=names.get(number, "")) for one, number in numbered]


def unknown_speakers(recordings: Sequence[SpeechFile]) -> str | None:
    """Say which recordings have no known speaker, and how to name them."""
    if not (unknown := [recording for recording in recordings if not recording.speaker]):
        return None
    return (
        f"The speakers of {len(unknown)} recordings, such as {unknown[0].path.name}, are unknown. "
        "Start each file's name with its speaker and an underscore, or list them in "
        f"{option('metadata')}."
    )


def held_out_notice(speakers: Sequence[str]) -> str:
    """Say whose recordings are kept from training, given a speaker for each."""
    names = sorted(set(speakers))
    shown = ", ".join(names[:5]) + ", ..." * (len(names) > 5)
    return f"Training leaves out {len(speakers)} recordings of VocalGrad's test speakers ({shown})."


def choose_sources(
    given: Sequence[SpeechFile], most: int | None
) -> tuple[list[SpeechSource], list[str]]:
    """Return the usable sources, and a reason for each file that was skipped.

    Speakers take turns, so ``most`` covers as many of them as it can, and raising it keeps
    the sources that were chosen before.
    """
    turn: Counter[str] = Counter()
    ranked = []
    for recording in given:
        turn[recording.voice] += 1
        ranked.append((turn[recording.voice], recording.voice, recording))
    recordings = [recording for *_, recording in sorted(ranked, key=lambda entry: entry[:2])]

    sources: list[SpeechSource] = []
    skipped: list[str] = []
    numbers: Counter[str] = Counter()
    with closing(prefetch(_measure, recordings)) as measured:
        for recording, found in zip(recordings, measured, strict=True):
            if isinstance(found, str):
                skipped.append(found)
                continue
            prefix = _file_safe(recording.voice)
            numbers[prefix] += 1
            sources.append(SpeechSource(recording, f"{prefix}_{numbers[prefix]:02d}", *found))
            if len(sources) == most:
                break
    return sources, skipped


def _measure(recording: SpeechFile) -> tuple[SpeechSpan, int, str] | str:
    path = recording.path
    name = _file_safe(recording.voice) + path.stem
    if not name.isprintable() or "\\" in name or len(name.encode()) > _LONGEST_ID_BYTES:
        return f"{str(path)!r} has a name that is too long or odd for a clip's id. Rename it."
    try:
        data = read_bytes(path)
        frames, rate = read_frames(data, str(path))
        return usable_span(frames, RATE, str(path)), rate, hashlib.sha256(data).hexdigest()
    except InputError as error:
        return str(error)


def _file_safe(speaker: str) -> str:
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]', "-", speaker)[:48]


def _find_files(folder: Path, exclude: Path | None) -> list[Path]:
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder. Give {option('speech')} a folder of speech files."
        )
    found: dict[str, Path] = {}
    paths = (path for path in walk_files(folder, exclude) if path.suffix.lower() in _SUFFIXES)
    for path in without_originals(paths, lambda path: name_key(path.stem)):
        if (first := found.setdefault(name_key(path.stem), path)) != path:
            raise InputError(
                f"{first} and {path} would share the id {path.stem!r}. Rename one of them."
            )
    if not found:
        raise InputError(f"{folder} holds no audio. Give a folder with {AUDIO_FORMATS}.")
    return sorted(found.values(), key=lambda path: path.stem)


def _describe(paths: list[Path], metadata: Path | None) -> list[SpeechFile]:
    listed = _read_metadata(metadata) if metadata else {}
    absent = [path for path in paths if name_key(path.stem) not in listed]
    if metadata and len(absent) == len(paths):
        raise InputError(
            f"{metadata} names none of the speech files. Its id column must hold file names "
            f"or stems, such as {paths[0].stem!r}."
        )
    known = {speaker_key(speaker) for speaker, _ in listed.values() if speaker}
    prefixes = Counter(path.stem.partition("_")[0] for path in paths)
    recordings, spellings = [], dict[str, str]()
    for path in paths:
        speaker, text = listed.get(name_key(path.stem), ("", ""))
        if not speaker:
            named = speaker_in_corpus(str(path)) or _prefix(path.stem, prefixes)
            # A name that the table lacks may be an alias of a listed speaker, so it is unknown.
            speaker = named if not known or speaker_key(named) in known else ""
        recordings.append(
            SpeechFile(path, spellings.setdefault(speaker_key(speaker), speaker), text)
        )
    return recordings


def _prefix(stem: str, prefixes: Counter[str]) -> str:
    """Read a name of the form speaker_take. A prefix of one file alone may be a take's."""
    prefix, underscore, take = stem.partition("_")
    is_name_and_number = take[:1].isdecimal() and not prefix.isdecimal()
    return prefix if underscore and (prefixes[prefix] > 1 or is_name_and_number) else ""


def _read_metadata(path: Path) -> dict[str, tuple[str, str]]:
    listed: dict[str, tuple[str, str]] = {}
    for row in read_table(path, [_ID_COLUMNS, SPEAKER_COLUMNS + _TEXT_COLUMNS]):
        name = name_key(row.text(*_ID_COLUMNS).replace("\\", "/").rpartition("/")[2])
        stem, suffix = os.path.splitext(name)
        stem = stem if suffix in _SUFFIXES else name
        if not stem:
            raise InputError(f"{row.where}: no file is named. Fill it in or remove the row.")
        if stem in listed:
            raise InputError(f"{row.where}: {stem!r} is listed twice. Remove one row.")
        listed[stem] = (row.text(*SPEAKER_COLUMNS), row.text(*_TEXT_COLUMNS))
    return listed
