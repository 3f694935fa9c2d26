import numpy as np
import pytest
import soundfile

from vocaleval import InputError, read_audio


def tone(hertz, rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)


@pytest.mark.parametrize(
    ("name", "subtype", "rate"),
    [
        ("a.wav", "PCM_U8", 8000),
        ("a.wav", "PCM_16", 48000),
        ("a.wav", "PCM_24", 96000),
        ("a.wav", "DOUBLE", 22050),
        ("a.wav", "ULAW", 8000),
        ("a.flac", "PCM_16", 44100),
        ("a.ogg", "VORBIS", 44100),
        ("a.ogg", "OPUS", 48000),
        ("a.mp3", "MPEG_LAYER_III", 44100),
    ],
)
def test_any_format_becomes_mono_float32_at_the_asked_rate(tmp_path, name, subtype, rate):
    left = tone(440, rate, seconds=4)
    soundfile.write(tmp_path / name, np.stack([left, 0 * left], axis=1), rate, subtype)
    samples = read_audio({"path": str(tmp_path / name), "bytes": None}, sample_rate=16000)
    assert (samples.dtype, samples.shape) == (np.float32, (64000,))
    assert np.abs(np.fft.rfft(samples)).argmax() == 4 * 440
    assert samples.std() == pytest.approx(0.25 / np.sqrt(2), rel=0.05)
    assert len(read_audio({"path": name, "bytes": (tmp_path / name).read_bytes()})) == 4 * rate


def test_resampling_does_not_alias(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(9000, 48000), 48000, "FLOAT")
    assert read_audio(tmp_path / "a.wav", 16000)[500:-500].std() < 1e-4


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("a.wav", lambda data: data[: len(data) // 2], "truncated"),
        ("a.flac", lambda data: data[: len(data) // 2], "unreadable|truncated"),
        ("a.mp3", lambda data: data[: len(data) // 2], "truncated"),
        ("a.wav", lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.wav", lambda data: b"", "unreadable"),
    ],
)
def test_a_broken_file_is_named_with_its_cause(tmp_path, name, damage, message):
    path = tmp_path / name
    soundfile.write(path, tone(440, 16000, seconds=3), 16000)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{name} is .*({message})"):
        read_audio(path)


@pytest.mark.parametrize(("samples", "message"), [([], "no samples"), ([0.1, np.nan], "NaN")])
def test_samples_that_no_model_can_hear(tmp_path, samples, message):
    soundfile.write(tmp_path / "a.wav", np.array(samples), 8000, "FLOAT")
    with pytest.raises(InputError, match=message):
        read_audio(tmp_path / "a.wav")
