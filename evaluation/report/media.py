"""Audio and spectrograms as ``data:`` addresses, so that a page needs no other file."""

import base64
import io
from dataclasses import dataclass

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageOps

from vocaleval.loaders.audio import Clip

# Compression would blur what VocalGrad asks about, such as faint noise. Its clips are this short.
_LOSSLESS_SECONDS = 10
_MP3_RATES = (16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_WIDTH, _HEIGHT, _WINDOW = 420, 112, 1024
_RANGE_DECIBELS = 80


@dataclass(frozen=True)
class Media:
    """A clip, ready to embed."""

    audio: str
    spectrogram: str
    seconds: float
    top_hertz: float

    def __len__(self) -> int:
        return len(self.audio) + len(self.spectrogram)


def media_of(clip: Clip) -> Media:
    """Encode a clip, as FLAC if it is short and otherwise as MP3."""
    clip = clip.at_rate(min(clip.sample_rate, 48_000))
    file, samples = io.BytesIO(), np.clip(clip.samples, -1, 1)
    if clip.duration_seconds <= _LOSSLESS_SECONDS:
        kind = "flac"
        soundfile.write(file, samples, clip.sample_rate, "PCM_16", format="FLAC")
    else:
        kind, rate = "mpeg", next(rate for rate in _MP3_RATES if rate >= clip.sample_rate)
        samples = Clip(samples, clip.sample_rate).at_rate(rate).samples
        soundfile.write(file, samples, rate, format="MP3", compression_level=0.7)
    return Media(
        data_address(f"audio/{kind}", file.getvalue()),
        data_address("image/webp", _spectrogram(clip)),
        clip.duration_seconds,
        clip.sample_rate / 2,
    )


def _spectrogram(clip: Clip) -> bytes:
    """Draw level by time and by the square root of frequency, which gives the voice more room."""
    samples = np.pad(clip.samples, _WINDOW // 2)
    frames = sliding_window_view(samples, _WINDOW)
    frames = frames[np.linspace(0, len(frames) - 1, _WIDTH).astype(int)]
    power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW))) ** 2
    edges = (np.linspace(0, 1, _HEIGHT, endpoint=False) ** 2 * power.shape[1]).astype(int)
    levels = 10 * np.log10(np.maximum.reduceat(power, edges, axis=1) + 1e-12)
    shades = np.clip(1 + (levels - max(levels.max(), -20)) / _RANGE_DECIBELS, 0, 1)
    grey = Image.fromarray((shades.T[::-1] * 255).astype(np.uint8))
    file = io.BytesIO()
    ImageOps.colorize(grey, "#0b1026", "#ffe9a8", "#b5367a").save(file, "WEBP", quality=70)
    return file.getvalue()


def data_address(kind: str, content: bytes) -> str:
    """Return a ``data:`` address, given a media type."""
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
