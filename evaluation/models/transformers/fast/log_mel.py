"""Whisper's log-mel features, without the padding and copying of the library's extractor.

All the work is on the calling thread and releases the GIL, so several threads can prepare clips
beside the one that drives the model.
"""

import math
from typing import Any

import numpy as np
from scipy import fft, sparse

from vocaleval.loaders.audio import Samples

_FLOOR, _RANGE = 1e-10, 8.0  # The least power, and the decades that are kept below the peak.


class LogMel:
    """Computes what a ``WhisperFeatureExtractor`` with no dither does."""

    def __init__(self, extractor: Any) -> None:
        self._size, self._hop = extractor.n_fft, extractor.hop_length
        self._window = np.hanning(self._size + 1)[:-1].astype(np.float32)
        self._filters = sparse.csr_array(extractor.mel_filters.T.astype(np.float32))

    def __call__(self, samples: Samples, length: int) -> Samples:
        """Pad samples with silence to a length, and return features of shape (bins, frames)."""
        half = self._size // 2
        padded = np.zeros(length + 2 * half, np.float32)
        padded[half : half + len(samples)] = samples
        padded[:half] = padded[2 * half : half : -1]
        padded[-half:] = padded[-half - 2 : -2 * half - 2 : -1]
        frames = np.lib.stride_tricks.sliding_window_view(padded, self._size)[:: self._hop][:-1]
        spectrum = fft.rfft(frames * self._window)
        power = np.square(spectrum.real) + np.square(spectrum.imag)
        decades = np.log(np.maximum(self._filters @ power.T, _FLOOR)) / math.log(10)
        features: Samples = (np.maximum(decades, decades.max() - _RANGE) + 4) / 4
        return features
