"""From an audio file's bytes to all of its samples, or to the reason that they cannot be had."""

import io
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from vocaleval._errors import InputError
from vocaleval.loaders.containers import container_fault
from vocaleval.loaders.ffmpeg import OtherFormatError, ffmpeg_frames, ffmpeg_seconds, ffmpeg_start
from vocaleval.loaders.mp3 import whole_mp3
from vocaleval.loaders.suffixes import AUDIO_FORMATS

MAX_AUDIO_BYTES = 2**30
MAX_AUDIO_SECONDS = 7200
MAX_AUDIO_SAMPLES = 3600 * 48_000 * 2  # In all channels together.

_UNKNOWN_FRAMES = 2**63 - 1  # libsndfile's length for a FLAC that was written to a pipe.
_BLOCK_FRAMES = 1 << 18
# How much of its stated length a healthy file gives. That is an estimate in some codecs.
_LEAST_SHARE = {"FLAC": 1.0, "MP3": 0.0}
_USUAL_SHARE = 0.99


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    """A file that is only read forwards. soundfile would otherwise seek after every read."""

    def seekable(self) -> bool:
        return False


class TooLongError(InputError):
    """A recording is past the limit on its length."""


class Limit(NamedTuple):
    """The most audio that a file may unpack into."""

    seconds: int = MAX_AUDIO_SECONDS
    samples: int = MAX_AUDIO_SAMPLES

    def frames(self, rate: int, channels: int) -> int:
        """Return the most samples that each channel may have."""
        return min(self.seconds * rate, self.samples // channels)

    def check(self, name: str, count: int, rate: int, channels: int, qualifier: str = "") -> None:
        """Refuse before decoding more, since a small file can unpack into hours."""
        most = self.frames(rate, channels)
        if count > most:
            raise TooLongError(
                f"{name} lasts {qualifier}{count / rate:,.1f} s, and the limit is "
                f"{most / rate:,.0f} s for {channels}-channel audio at {rate:,} Hz. Split it into "
                "shorter files."
            )


def all_frames(
    data: bytes, name: str, limit: Limit | None = None
) -> tuple[NDArray[np.float32], int]:
    """Return a file's samples, in an array of shape (samples, channels), and its rate.

    libsndfile decodes every file that it can open, and FFmpeg the rest.
    """
    limit = limit or Limit()
    if fault := container_fault(data):
        raise InputError(f"{name} {fault}")
    try:
        try:
            file = _Stream(io.BytesIO(data))
        except soundfile.SoundFileError as error:
            with suppress(OtherFormatError):
                return ffmpeg_frames(data, name, partial(limit.check, name, qualifier="at least "))
            raise InputError(
                f"{name} is unreadable as audio ({_cause(error)}). Replace it with {AUDIO_FORMATS}."
            ) from None
        with file:
            return _decode(file, data, name, limit), int(file.samplerate)
    except soundfile.SoundFileError as error:
        raise InputError(
            f"{name} is truncated or damaged ({_cause(error)}). Fetch it again."
        ) from None
    except MemoryError:
        raise InputError(f"{name} does not fit in memory. Split it into shorter files.") from None


def first_frames(data: bytes, name: str, limit: Limit) -> tuple[NDArray[np.float32], int, bool]:
    """Return as much of a file as a limit allows, its rate, and whether the rest was left out."""
    with suppress(TooLongError):
        return *all_frames(data, name, limit), False
    try:
        with _Stream(io.BytesIO(data)) as file:
            count = limit.frames(file.samplerate, file.channels)
            return file.read(count, "float32", always_2d=True), int(file.samplerate), True
    except soundfile.SoundFileError as error:
        with suppress(OtherFormatError):
            return *ffmpeg_start(data, name, limit.frames), True
        raise InputError(f"{name} is truncated or damaged ({_cause(error)}).") from None


def stated_seconds(audio: Path | bytes) -> float | None:
    """Return a file's length without decoding it, or None if it cannot be read."""
    with suppress(soundfile.SoundFileError):
        file = io.BytesIO(audio) if isinstance(audio, bytes) else audio
        return float(soundfile.info(file).duration)
    with suppress(OtherFormatError, InputError):
        return ffmpeg_seconds(audio)
    return None


def _decode(file: Any, data: bytes, name: str, limit: Limit) -> Any:
    is_mp3 = (file.format, file.subtype) == ("MP3", "MPEG_LAYER_III")
    if is_mp3 and (mp3 := whole_mp3(data, name, file.frames)):
        with _Stream(io.BytesIO(mp3.data)) as whole:
            return _read(whole, mp3.least_samples, mp3.most_samples, name, limit)
    count = _counted_frames(data, name, limit) if file.frames == _UNKNOWN_FRAMES else file.frames
    return _read(file, count * _LEAST_SHARE.get(file.format, _USUAL_SHARE), count, name, limit)


def _read(file: Any, least: float, most: int, name: str, limit: Limit) -> Any:
    limit.check(name, min(most, file.frames), file.samplerate, file.channels)
    if file.subtype == "PCM_16":
        # The same values, in one read. libsndfile would take the GIL for every 8 kB it converts.
        frames = file.read(most, "int16", always_2d=True) * np.float32(1 / 32768)
    else:
        frames = file.read(most, "float32", always_2d=True)
    if len(frames) < least:
        raise InputError(f"{name} is truncated: it ends before its header says. Fetch it again.")
    return frames


def _counted_frames(data: bytes, name: str, limit: Limit) -> int:
    """Measure a file whose header has no length, without keeping its samples."""
    count = 0
    with _Stream(io.BytesIO(data)) as file:
        while more := len(file.read(_BLOCK_FRAMES, "int16")):
            count += more
            limit.check(name, count, file.samplerate, file.channels, "at least ")
    return count


def _cause(error: Exception) -> str:
    return str(getattr(error, "error_string", error)).removeprefix("Error : ").rstrip(".")
