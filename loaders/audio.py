"""Audio in any form, as mono float32 samples. torchcodec is not needed."""

import os
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import soxr
import xxhash
from numpy.typing import NDArray

from vocaleval._errors import InputError, describe
from vocaleval.loaders.decoding import Limit, decode

Samples = NDArray[np.float32]

# Averaging two unrelated channels keeps half of their power. Opposite ones keep only a lossy
# codec's noise, which reaches 6% in Vorbis.
_CANCELLED_POWER = 0.1
_BLOCK = 1 << 16  # So many samples stay in the processor's cache, and need no fresh memory.
_MAX_CHANNELS = 32
_MAX_FILE_BYTES = 2**30
_MAX_FLOAT = 100  # Anything louder is integer samples that were never scaled.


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
        """Encode the clip without loss. soundfile would add the time, and so change its hash."""
        data, rate = self.samples.astype("<f4").tobytes(), self.sample_rate
        start = struct.pack("<4sI4s", b"RIFF", 48 + len(data), b"WAVE")
        layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 3, 1, rate, 4 * rate, 4, 32)
        sizes = struct.pack("<4sII4sI", b"fact", 4, len(self.samples), b"data", len(data))
        return start + layout + sizes + data

    def wav_16_bit(self) -> bytes:
        """Encode the clip as servers expect. A 16-bit mono file gets its very samples back."""
        size, rate = 2 * len(self.samples), self.sample_rate
        start = struct.pack("<4sI4s", b"RIFF", 36 + size, b"WAVE")
        layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, 2 * rate, 2, 16)
        return b"".join([start, layout, struct.pack("<4sI", b"data", size), self.pcm_16_bit()])

    def pcm_16_bit(self) -> memoryview:
        """Return the samples alone, as little-endian 16-bit integers."""
        integers = np.empty(len(self.samples), "<i2")
        for start in range(0, len(integers), _BLOCK):
            scaled = np.rint(self.samples[start : start + _BLOCK] * 32768)
            integers[start : start + _BLOCK] = scaled.clip(-32768, 32767, out=scaled)
        return integers.data


def read_audio(audio: Any, sample_rate: int | None = None) -> Samples:
    """Decode WAV, FLAC, OGG, MP3, M4A, WebM or a video's sound to a mono float32 array.

    Args:
        audio: The ``audio`` value of a dataset row, a path, a file's bytes or a torchcodec
            decoder. A row's ``array`` and ``sampling_rate`` win over its ``bytes`` and ``path``.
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
    clip = clip_of(audio)
    return clip.at_rate(sample_rate or clip.sample_rate).samples


def clip_of(audio: Any, name: str = "The audio") -> Clip:
    """Read audio in any form that a dataset's row may have it."""
    if hasattr(audio, "get_all_samples"):  # A torchcodec decoder.
        try:
            decoded = audio.get_all_samples()
        except RuntimeError as error:
            raise InputError(f"{name} cannot be decoded ({describe(error)}). Replace it.") from None
        return _from_array(decoded.data, decoded.sample_rate, name)
    if is_decoded(audio):
        return _from_array(audio["array"], audio.get("sampling_rate"), name)
    given = (audio.get("bytes") or audio.get("path")) if isinstance(audio, Mapping) else audio
    if isinstance(given, bytes | bytearray):
        return decode_clip(bytes(given), name)
    if isinstance(given, str | os.PathLike):
        return decode_clip(read_bytes(Path(given)), str(given))
    raise InputError(
        f"Cannot read audio from {given!r:.60}. Give a path, bytes, a dict with array and "
        "sampling_rate, or row['audio'], which is None if the recording is missing, and for a "
        "pair is a list to read one by one."
    )


def is_decoded(audio: Any) -> bool:
    """Tell whether a row's audio has samples, which win over any file that it also names."""
    if isinstance(audio, Mapping):
        return audio.get("array") is not None
    return hasattr(audio, "get_all_samples")


def _from_array(array: Any, rate: Any, name: str) -> Clip:
    """Read a list, array or tensor. Of two axes, the shorter is the channels."""
    rate = rate.item() if getattr(rate, "shape", None) == () else rate
    if isinstance(rate, bool) or not (isinstance(rate, Real) and 1 <= float(rate) < 1e7):
        raise InputError(f"{name} has the sampling_rate {rate!r:.40}. Give its array's rate in Hz.")
    if hasattr(array, "detach"):  # A tensor may be on a GPU, or in a precision that NumPy lacks.
        array = (array.float() if array.is_floating_point() else array).detach().cpu()
    elif getattr(array, "dtype", None) == np.dtype(object):  # Arrow's form of several channels.
        array = list(array)
    try:
        samples = np.asarray(array)
    except ValueError:
        raise InputError(f"{name} has channels of unequal length. Cut them to one.") from None
    frames = np.atleast_2d(samples)
    if samples.ndim not in (1, 2) or min(frames.shape) > _MAX_CHANNELS:
        raise InputError(
            f"{name} is an array of shape {samples.shape}. Give the samples of one recording, "
            "with or without an axis of channels."
        )
    frames = _scaled(frames.T if frames.shape[0] < frames.shape[1] else frames, name)
    return _mono(_checked(frames, name), round(float(rate)), name)


def _scaled(samples: NDArray[Any], name: str) -> Samples:
    """Scale integers by their width. Lists and ``datasets`` widen 16-bit samples to 64 bits."""
    kind, size = samples.dtype.kind, samples.dtype.itemsize
    if kind in "fiu":
        floats = samples.astype(np.float32)
        peak = np.abs(floats[np.isfinite(floats)]).max(initial=0)
        full = 2.0 ** (15 if size == 8 else 8 * size - 1)
        if kind == "f" and peak <= _MAX_FLOAT:
            return floats
        if kind == "i" and peak <= full:
            return floats / np.float32(full)
        if kind == "u" and size == 1:
            return floats / np.float32(full) - np.float32(1)
    raise InputError(
        f"{name} has {samples.dtype} samples of unknown scale. Give floats from -1 to 1, or an "
        "array of int16 or int32."
    )


def read_bytes(path: Path) -> bytes:
    """Read an audio file, with a message that names it if that fails."""
    try:
        if (size := path.stat().st_size) > _MAX_FILE_BYTES:
            raise InputError(
                f"{path} takes {size / 2**30:.2f} GiB, and the limit for audio is "
                f"{_MAX_FILE_BYTES >> 30} GiB. Split it into shorter files."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Restore the file.") from None


def silent_second() -> Clip:
    """Return a clip for an example request."""
    return Clip(np.zeros(16_000, np.float32), 16_000)


def audio_hash(contents: Iterable[bytes]) -> str:
    """Hash the bytes of an item's audio files, to notice later that one has changed."""
    hashed = xxhash.xxh3_64()
    for content in contents:
        hashed.update(content)
    return hashed.hexdigest()


def decode_clip(data: bytes, name: str, channel: int | None = None) -> Clip:
    """Decode a file's bytes, taking one channel or else their average."""
    frames, rate = decode_frames(data, name)
    if channel is None:
        return _mono(frames, rate, name)
    if channel >= frames.shape[1]:
        raise InputError(
            f"{name} has no channel {channel}. Channels count from 0, and it has "
            f"{frames.shape[1]}. Correct the channel, or the file."
        )
    return Clip(np.ascontiguousarray(frames[:, channel]), rate)


def decode_start(data: bytes, name: str, limit: Limit) -> tuple[Clip, bool]:
    """Decode a file up to a limit, and tell whether it goes on."""
    frames, rate, is_cut = decode(data, name, limit)
    return _mono(_floats(frames, name), rate, name), is_cut


def _mono(frames: Samples, rate: int, name: str) -> Clip:
    if frames.shape[1] == 1:
        return Clip(frames[:, 0], rate)
    mono = reduce(np.add, frames.T)  # Many times faster than a mean along the short axis.
    mono /= frames.shape[1]
    power = np.mean([channel.var() for channel in frames.T])
    if mono.var() < _CANCELLED_POWER * power * 2 / frames.shape[1]:  # Six keep only a sixth.
        raise InputError(
            f"{name} has channels in opposite phase, which cancel when mixed to mono. Keep one "
            "channel, or invert one."
        )
    return Clip(mono, rate)


def decode_frames(data: bytes, name: str) -> tuple[Samples, int]:
    """Decode a file's bytes to an array of shape (samples, channels), and its rate."""
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, not audio. Run `git lfs pull`.")
    frames, rate, _ = decode(data, name)
    return _floats(frames, name), rate


def _floats(samples: NDArray[Any], name: str) -> Samples:
    """Scale integers by their width, to the range from -1 to 1."""
    if samples.dtype.kind == "f":
        return _checked(samples.astype(np.float32, copy=False), name)
    floats: Samples = np.multiply(samples, 2.0 ** (1 - 8 * samples.itemsize), dtype=np.float32)
    return floats - np.float32(1) if samples.dtype.kind == "u" else floats


def _checked(frames: Samples, name: str) -> Samples:
    if not frames.size:
        raise InputError(f"{name} holds no samples. Replace it.")
    if not np.isfinite(frames).all():
        raise InputError(f"{name} holds samples that are NaN or infinite. Replace it.")
    return frames


def resample(samples: Samples, rate: int, target: int) -> Samples:
    """Resample along the first axis."""
    return samples if rate == target else np.asarray(soxr.resample(samples, rate, target))
