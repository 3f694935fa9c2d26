"""Speech to train on, wherever it is kept, as one endless sequence of recordings."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import datasets
import numpy as np

from vocaleval._errors import InputError
from vocaleval.dataset_scripts.babble import babble
from vocaleval.dataset_scripts.vocalgrad import speech
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE
from vocaleval.loaders.audio import Clip, decode_clip, read_bytes
from vocaleval.loaders.hf_audio import undecoded
from vocaleval.loaders.hf_cells import content_of
from vocaleval.loaders.speakers import SPEAKER_COLUMNS, speaker_in_corpus
from vocaleval.loaders.tables import normalise_name

_log = logging.getLogger("vocaleval")

_NAME_COLUMNS = ("file", "file_name", "path", "id")


@dataclass(frozen=True)
class Utterance:
    """A recording that has not been decoded yet."""

    name: str
    speaker: str
    read: Callable[[], Clip]

    @property
    def is_held_out(self) -> bool:
        """Its speaker is one of the benchmark's."""
        return speech.is_test_speaker(self.speaker, self.name)


#: How many times the corpus has been gone through, a recording's place in it, and the recording.
CorpusTurn = tuple[int, int, Utterance]


class Corpus(ABC):
    """Gives every recording once in each pass."""

    @abstractmethod
    def turns(self, seed: int, start: int, step: int) -> Iterator[CorpusTurn]:
        """Yield every ``step``-th turn from ``start`` on, for ever."""


@dataclass(frozen=True)
class _Listed(Corpus):
    """Each pass has an order of its own, and any turn is reached at once."""

    parts: Sequence[Sequence[Utterance]]

    def turns(self, seed: int, start: int, step: int) -> Iterator[CorpusTurn]:
        total, shuffled, order = sum(map(len, self.parts)), -1, np.arange(0)
        for turn in count(start, step):
            if (lap := turn // total) != shuffled:
                shuffled, order = lap, np.random.default_rng([seed, lap]).permutation(total)
            place = index = int(order[turn % total])
            for part in self.parts:
                if index < len(part):
                    yield lap, place, part[index]
                    break
                index -= len(part)


@dataclass(frozen=True)
class _DatasetUtterances(Sequence[Utterance]):
    dataset: Any
    kept: Sequence[int]
    column: str

    def __len__(self) -> int:
        return len(self.kept)

    def __getitem__(self, index: Any) -> Any:
        return _utterance(self.dataset[self.kept[index]], self.column, self.kept[index])


@dataclass(frozen=True)
class _Streamed(Corpus):
    """Is read in its own order, so reaching a turn means reading all that come before it."""

    stream: Any
    column: str
    keeps_all: bool

    def turns(self, seed: int, start: int, step: int) -> Iterator[CorpusTurn]:
        return islice(self._all_turns(), start, None, step)

    def _all_turns(self) -> Iterator[CorpusTurn]:
        for lap in count():
            kept = 0
            # Unlike iteration, this does not split the stream again among a DataLoader's workers.
            for place, batch in enumerate(self.stream.iter(batch_size=1)):
                found = _utterance(
                    {k: values[0] for k, values in batch.items()}, self.column, place
                )
                if self.keeps_all or not found.is_held_out:
                    kept += 1
                    yield lap, place, found
            if not kept:
                raise _nothing_left()


def corpus_of(
    given: Any, voices: int, column: str, metadata: Path | None, keeps_all: bool
) -> Corpus:
    """Open a folder or a ``datasets`` object, add synthetic voices, and hold test speakers out."""
    synthetic = _synthetic(voices)
    if isinstance(given, datasets.IterableDataset):
        if voices:
            raise InputError("synthetic_voices cannot be mixed into a stream. Leave it out.")
        if not keeps_all:
            _log.warning("Any of VocalGrad's 50 test speakers in this stream will be left out.")
        return _Streamed(_undecoded(given, column), column, keeps_all)

    real: Sequence[Utterance] = ()
    held: list[str] = []
    if isinstance(given, datasets.Dataset):
        dataset = _undecoded(given, column)
        named = [_utterance(row, column, at) for at, row in enumerate(_names(dataset, column))]
        kept = [at for at, found in enumerate(named) if keeps_all or not found.is_held_out]
        real, held = (
            _DatasetUtterances(dataset, kept, column),
            [u.speaker for u in named if u.is_held_out],
        )
    elif isinstance(given, str | os.PathLike):
        listed = _recorded(speech.find_recordings(Path(given).expanduser(), metadata))
        real = [found for found in listed if keeps_all or not found.is_held_out]
        held = [found.speaker for found in listed if found.is_held_out]
    elif given is not None:
        raise InputError(
            f"speech is a {type(given).__name__}. Give a folder, or one split of a dataset."
        )
    if held and not keeps_all:
        _log.warning(
            "%s Pass include_test_speakers=True to keep them.", speech.held_out_notice(held)
        )
    if not (real or synthetic):
        raise _nothing_left()
    return _Listed((real, synthetic))


def corpus_of_files(recordings: Sequence[speech.SpeechFile], voices: int) -> Corpus:
    """Take all of these recordings, and add synthetic voices."""
    return _Listed((_recorded(recordings), _synthetic(voices)))


def _recorded(recordings: Sequence[speech.SpeechFile]) -> list[Utterance]:
    return [Utterance(r.path.stem, r.voice, partial(_file, r.path)) for r in recordings]


def _synthetic(voices: int) -> list[Utterance]:
    return [Utterance(f"voice{n}", f"voice{n}", partial(_voice, n)) for n in range(1, voices + 1)]


def _nothing_left() -> InputError:
    return InputError(
        "There is no speech to train on, outside VocalGrad's test speakers. Give other speech, "
        "or set synthetic_voices."
    )


def _undecoded(dataset: Any, column: str) -> Any:
    """Keep audio as its bytes, since ``datasets`` would need torchcodec to decode it."""
    if dataset.features is not None and column not in dataset.features:
        raise InputError(
            f"The dataset has no {column!r}. Give audio_column one of {[*dataset.features]}."
        )
    return undecoded(dataset)


def _names(dataset: Any, column: str) -> Iterator[dict[str, Any]]:
    """Yield each row's speaker and file name, without bringing its audio into memory."""
    wanted = (*SPEAKER_COLUMNS, *_NAME_COLUMNS)
    others = [
        name for name in dataset.column_names if normalise_name(name) in wanted and name != column
    ]
    for table in dataset.with_format("arrow").iter(batch_size=1000):
        flat = table.select([column]).flatten()
        place = next((n for n in (f"{column}.path", column) if n in flat.column_names), None)
        paths = flat[place].to_pylist() if place and "string" in str(flat[place].type) else None
        cells = {name: table[name].to_pylist() for name in others}
        for at in range(len(table)):
            yield {n: values[at] for n, values in cells.items()} | {column: paths and paths[at]}


def _utterance(row: Mapping[str, Any], column: str, place: int) -> Utterance:
    if column not in row:
        raise InputError(f"The dataset has no {column!r}. Give audio_column one of {[*row]}.")
    audio, cells = row[column], {normalise_name(name): value for name, value in row.items()}
    paths = (
        audio.get("path") if isinstance(audio, Mapping) else audio,
        *map(cells.get, _NAME_COLUMNS),
    )
    name = next((Path(p).stem for p in paths if isinstance(p, str) and p), f"row{place}")
    speakers = (cells.get(name) for name in SPEAKER_COLUMNS)
    named = speaker_in_corpus(f"{name}.wav") or name.partition("_")[0]
    speaker = next((str(s) for s in speakers if s not in (None, "")), named)
    return Utterance(name, speaker, partial(_value, audio, name))


def _value(audio: Any, name: str) -> Clip:
    return decode_clip(content_of(audio, name), name)


def _file(path: Path) -> Clip:
    return decode_clip(read_bytes(path), str(path))


def _voice(number: int) -> Clip:
    return Clip(babble(number, syllables=10 + number % 8), RATE)
