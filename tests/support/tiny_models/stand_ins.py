"""Stand-ins for timm, torchvision and torchaudio, which do not import beside CPU torch."""

import importlib.util
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from unittest import mock

import torch
import transformers as tf
from transformers import processing_utils
from transformers.audio_utils import mel_filter_bank
from transformers.models.auto import feature_extraction_auto as extractors

_NEED_TORCHAUDIO = {
    "FunAsrNanoFeatureExtractor": "fun_asr_nano",
    "GraniteSpeechFeatureExtractor": "granite_speech",
}


@contextmanager
def no_vision_libraries():
    """Let every tiny model and processor load without timm, torchvision or torchaudio.

    Gemma 3n's vision tower and all video processors become placeholders, which audio never uses.
    What was loaded here keeps working after the block.
    """
    loaders = processing_utils.MODALITY_TO_AUTOPROCESSOR_MAPPING._MAPPING_NAMES
    base_classes = processing_utils.MODALITY_TO_BASE_CLASS_MAPPING
    model_from_config = tf.AutoModel.from_config
    extractor_from_name = extractors.feature_extractor_class_from_name

    def from_config(config, **kwargs):
        is_vision = config.model_type == "gemma3n_vision"
        return torch.nn.Identity() if is_vision else model_from_config(config, **kwargs)

    def from_name(name):
        return without_torchaudio(name) if name in _NEED_TORCHAUDIO else extractor_from_name(name)

    with (
        mock.patch.object(tf.AutoModel, "from_config", from_config),
        mock.patch.object(extractors, "feature_extractor_class_from_name", from_name),
        mock.patch.dict(loaders, video_processor=(__name__, "_VideoLoader")),
        mock.patch.dict(base_classes, video_processor="ImageProcessingMixin"),
    ):
        yield


def image_processor():
    """Return an image processor that needs only Pillow."""
    return tf.SiglipImageProcessorPil()


def video_processor():
    """Return a video processor that can be saved, and nothing more."""
    from transformers.video_processing_utils import VideoProcessorMixin  # Only the newest has it.

    return VideoProcessorMixin()


class _VideoLoader:
    @staticmethod
    def from_pretrained(*args, **kwargs):
        return video_processor()


@cache
def without_torchaudio(name):
    """Return the library's feature extractor class, with our mel spectrogram for torchaudio's.

    The class comes from a private copy of its module, so the library's own still needs torchaudio.
    """
    family = _NEED_TORCHAUDIO[name]
    spec = importlib.util.find_spec(f"transformers.models.{family}.feature_extraction_{family}")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.requires_backends = lambda *args: None
    module.torchaudio = SimpleNamespace(
        transforms=SimpleNamespace(MelSpectrogram=_MelSpectrogram),
        compliance=SimpleNamespace(kaldi=SimpleNamespace(fbank=_fbank)),
    )
    return getattr(module, name)


class _MelSpectrogram(torch.nn.Module):
    def __init__(self, sample_rate, n_fft, win_length, hop_length, n_mels, center=True):
        super().__init__()
        self.framing = {"n_fft": n_fft, "hop_length": hop_length, "win_length": win_length}
        self.center = center
        self.window = torch.hann_window(win_length)
        filters = mel_filter_bank(n_fft // 2 + 1, n_mels, 0, sample_rate / 2, sample_rate)
        self.filters = torch.from_numpy(filters).float().T

    def forward(self, waveform):
        spectrum = torch.stft(
            waveform, **self.framing, window=self.window, center=self.center, return_complex=True
        )
        return self.filters @ spectrum.abs() ** 2


def _fbank(waveform, num_mel_bins, frame_length, frame_shift, sample_frequency, window_type):
    """Return log-mel features with the shape of Kaldi's, though not with its values."""
    size, hop = (sample_frequency * ms // 1000 for ms in (frame_length, frame_shift))
    mel = _MelSpectrogram(sample_frequency, size, size, hop, num_mel_bins, center=False)
    return mel(waveform[0]).clamp(min=1e-7).log().T
