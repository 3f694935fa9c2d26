"""Decoding audio with soundfile, PyAV and soxr, so that torchcodec is not needed."""

import io
import os
import wave
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
import xxhash
from numpy.typing import NDArray

from vocaleval._errors import InputError
from vocaleval.loaders.decoding import all_frames
from vocaleval.metrics.limits import MAX_AUDIO_BYTES

Samples = NDArray[np.float32]

# Averaging two unrelated channels keeps half of their power. Opposite ones keep only a lossy
# codec's noise, which reaches 6% in Vorbis.
_CANCELLED_POWER = 0.1


@dataclass(frozen=True, eq=False)
class Clip:
    """Mono float32 samples and their rate. It says nothing of where they came from."""

    samples: Samples
    sample_rate: int

    @property
    def duration_seconds(self) -> float:
        """The clip's length."""
        return len(self.samples) / self.sample_rate

    def at_rate(self, sample_rate: int) -> "Clip":
        """Return the clip at another sample rate."""
        return Clip(resample(self.samples, self.sample_rate, sample_rate), sample_rate)

    def between(self, start: float, end: float | None) -> "Clip":
        """Return a stretch of the clip, in seconds. It does not keep the rest in memory."""
        rate = self.sample_rate
        part = self.samples[round(start * rate) : None if end is None else round(end * rate)]
        return self if len(part) == len(self.samples) else Clip(part.copy(), rate)

    def wav(self) -> bytes:
        """Encode the clip without loss."""
        file = io.BytesIO()
        soundfile.write(file, self.samples, self.sample_rate, "FLOAT", format="WAV")
        return file.getvalue()

    def wav_16_bit(self) -> bytes:
        """Encode the clip as servers expect. A 16-bit mono file gets its very samples back."""
        scaled = self.samples * 32768
        np.clip(np.rint(scaled, out=scaled), -32768, 32767, out=scaled)
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:  # Several times faster here than soundfile.
            writer.setparams((1, 2, self.sample_rate, len(scaled), "NONE", ""))
            writer.writeframes(scaled.astype(np.int16).data)
        return file.getvalue()


def read_audio(
    audio: Mapping[str, Any] | str | os.PathLike[str] | bytes, sample_rate: int | None = None
) -> Samples:
    """Decode WAV, FLAC, OGG, MP3, M4A, WebM or a video's sound to a mono float32 array.

    Args:
        audio: The ``audio`` value of a dataset row, a path, or a file's bytes.
        sample_rate: The rate to resample to. By default the file's own is kept.

    Raises:
        InputError: The file is missing, cut short, too long or not audio, or its channels cancel.

    Examples:
        >>> row = vocaleval.load_dataset("vocalgrad", "demo/data")[0]
        >>> samples = vocaleval.read_audio(row["audio"], sample_rate=16000)
        >>> samples.ndim, samples.dtype.name
        (1, 'float32')
    """
    if sample_rate is not None and sample_rate <= 0:
        raise InputError(f"sample_rate is {sample_rate}. Give a rate in Hz, such as 16000.")
    given: Any = audio
    if isinstance(audio, Mapping):
        given = audio.get("bytes") or audio.get("path")
    if isinstance(given, bytes):
        clip = decode_clip(given, "The audio")
    elif isinstance(given, str | os.PathLike):
        clip = decode_clip(read_bytes(Path(given)), str(given))
    else:
        raise InputError(
            f"Cannot read audio from {given!r:.60}. Give a path, bytes or row['audio'], which is "
            "None if the recording is missing, and for a pair is a list to read one by one."
        )
    return clip.at_rate(sample_rate or clip.sample_rate).samples


def read_bytes(path: Path) -> bytes:
    """Read an audio file, with a message that names it if that fails."""
    try:
        if (size := path.stat().st_size) > MAX_AUDIO_BYTES:
            raise InputError(
                f"{path} takes {size / 2**30:.2f} GiB, and the limit for audio is "
                f"{MAX_AUDIO_BYTES >> 30} GiB. Split it into shorter files."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Restore the file.") from None


def audio_hash(contents: Iterable[bytes]) -> str:
    """Hash the bytes of an item's audio files, to notice later that one has changed."""
    return xxhash.xxh3_64_hexdigest(b"".join(contents))


def decode_clip(data: bytes, name: str) -> Clip:
    """Decode a file's bytes, averaging its channels."""
    frames, rate = decode_frames(data, name)
    if frames.shape[1] == 1:
        return Clip(frames[:, 0], rate)
    mono = reduce(np.add, frames.T)  # Many times faster than a mean along the short axis.
    mono /= frames.shape[1]
    if mono.var() < _CANCELLED_POWER * np.mean([channel.var() for channel in frames.T]):
        raise InputError(
            f"{name} has channels in opposite phase, which cancel when mixed to mono. Keep one "
            "channel, or invert one."
        )
    return Clip(mono, rate)


def decode_frames(data: bytes, name: str) -> tuple[Samples, int]:
    """Decode a file's bytes to an array of shape (samples, channels), and its rate."""
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, not audio. Run `git lfs pull`.")
    frames, rate = all_frames(data, name)
    if not len(frames):
        raise InputError(f"{name} holds no samples. Replace it.")
    if not np.isfinite(frames).all():
        raise InputError(f"{name} holds samples that are NaN or infinite. Replace it.")
    return frames, rate


def resample(samples: Samples, rate: int, target: int) -> Samples:
    """Resample along the first axis."""
    return samples if rate == target else np.asarray(soxr.resample(samples, rate, target))
