"""Each condition is checked by measuring what it gives."""

import io

import av
import numpy as np
import pytest
from scipy import signal

from vocaleval import InputError
from vocaleval.loaders.audio import Clip
from vocaleval.loaders.conditions import codecs, condition_of

BUILT_IN = [
    *("telephone", "opus:12", "mp3:8", "mp3:128", "noise:10", "reverb:0.6", "loss:20", "gain:-6"),
    *("lowpass:1000", "flat-loudness", "no-words", "silence"),
]


def white(seconds=4, rate=16_000, seed=0):
    samples = np.random.default_rng(seed).normal(0, 0.05, round(seconds * rate))
    return Clip(samples.astype(np.float32), rate)


def voiced(rate=16_000):
    """Harmonics of a gliding pitch, so that no shift in time matches itself."""
    phase = 2 * np.pi * np.cumsum(np.linspace(110, 260, 2 * rate)) / rate
    return Clip((0.1 * sum(np.sin(k * phase) / k for k in range(1, 14))).astype(np.float32), rate)


def changed(name, clip):
    return condition_of(name).apply(clip).samples


def decibels(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float)))


def response(name, rate, *hertz):
    clip = white(rate=rate)
    bins, before = signal.welch(clip.samples, rate, "blackmanharris", rate // 10)
    _, after = signal.welch(changed(name, clip), rate, "blackmanharris", rate // 10)
    return np.interp(hertz, bins, 10 * np.log10(after / before))


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize(("rate", "count"), [(8000, 1), (16_000, 160), (22_050, 7001), (96_000, 3)])
def test_length_rate_and_type_are_kept(name, rate, count):
    for clip in (white(count / rate, rate), Clip(np.zeros(count, np.float32), rate)):
        heard = condition_of(name).apply(clip)
        assert (heard.samples.shape, heard.sample_rate) == ((count,), rate)
        assert heard.samples.dtype == np.float32
        assert np.isfinite(heard.samples).all()


@pytest.mark.parametrize("rate", [16_000, 44_100])
@pytest.mark.parametrize("name", ["telephone", "opus:8", "opus:64", "mp3:8", "mp3:32", "mp3:128"])
def test_codec_delay_is_removed(name, rate):
    clip = voiced(rate)
    heard = changed(name, clip)
    lag = signal.correlate(heard, clip.samples).argmax() - (len(heard) - 1)
    assert abs(lag) / rate < 0.0003  # Opus shifts the phase of low harmonics.
    assert not np.array_equal(heard, clip.samples)


@pytest.mark.parametrize(
    ("codec", "kbps"), [("opus", 6), ("opus", 24), *(("mp3", k) for k in codecs.MP3_RATES)]
)
def test_the_bit_rate_is_the_one_asked_for(codec, kbps, monkeypatch):
    files, decode = [], codecs.decode_clip
    monkeypatch.setattr(codecs, "decode_clip", lambda f, name: files.append(f) or decode(f, name))
    changed(f"{codec}:{kbps}", voiced())
    with av.open(io.BytesIO(files[0])) as file:
        assert file.streams.audio[0].codec.name.startswith(codec)
        packets = [packet for packet in file.demux() if packet.size][1:-1]
        seconds = sum(packet.duration * packet.time_base for packet in packets)
    assert sum(p.size for p in packets) * 8 / seconds / 1000 == pytest.approx(kbps, rel=0.01)


@pytest.mark.parametrize("rate", [8000, 16_000, 48_000])
def test_the_telephone_band(rate):
    assert response("telephone", rate, 450, 1000, 3250) == pytest.approx([0] * 3, abs=0.3)
    assert response("telephone", rate, 300, 3400) == pytest.approx([-6] * 2, abs=0.7)
    assert max(response("telephone", rate, 100, 3700)) < -30  # What is left is the codec's noise.


def test_mu_law_has_the_noise_of_g_711():
    """Its signal to noise ratio is about 38 dB, whatever the level."""
    for peak in (0.9, 0.09):
        tone = Clip((peak * np.sin(np.arange(8000) * 0.79)).astype(np.float32), 8000)
        error = (changed("telephone", tone) - tone.samples)[1000:-1000]
        assert decibels(tone.samples) - decibels(error) == pytest.approx(38, abs=2)


@pytest.mark.parametrize("rate", [8000, 16_000, 48_000])
@pytest.mark.parametrize("snr", [-5, 0, 20])
def test_the_snr_holds_in_the_file_and_at_16_khz(rate, snr):
    clip = voiced(rate)
    added = Clip(changed(f"noise:{snr}", clip) - clip.samples, rate)
    assert decibels(clip.samples) - decibels(added.samples) == pytest.approx(snr, abs=0.01)
    heard = decibels(clip.samples) - decibels(added.at_rate(16_000).samples)
    assert heard == pytest.approx(snr, abs=0.3)


def test_noise_turns_a_loud_clip_down_rather_than_clip_it():
    clip = Clip(voiced().samples / np.abs(voiced().samples).max(), 16_000)
    heard = changed("noise:0", clip)
    speech = clip.samples * (heard @ clip.samples) / (clip.samples @ clip.samples)
    assert np.abs(heard).max() <= 1
    assert decibels(speech) - decibels(heard - speech) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("seconds", [0.2, 0.6, 1.5])
def test_the_decay_time_by_schroeder_integration(seconds):
    impulse = Clip(signal.unit_impulse(32_000).astype(np.float32), 16_000)
    energy = np.square(changed(f"reverb:{seconds}", impulse), dtype=float)
    decay = 10 * np.log10(np.cumsum(energy[::-1])[::-1] / energy.sum() + 1e-30)
    fitted = np.flatnonzero((decay < -5) & (decay > -35))
    assert -60 / np.polyfit(fitted / 16_000, decay[fitted], 1)[0] == pytest.approx(
        seconds, rel=0.05
    )
    assert energy[0] == pytest.approx(energy[1:].sum(), rel=0.01)


@pytest.mark.parametrize("percent", [2, 10, 50])
def test_packets_are_lost_in_bursts(percent):
    clip = white(1200, 1000)
    packets = changed(f"loss:{percent}", clip).reshape(-1, 20)
    lost = ~packets.any(axis=1)
    assert 100 * lost.mean() == pytest.approx(percent, rel=0.15)
    assert lost.sum() / (np.diff(lost.astype(int)) == 1).sum() == pytest.approx(3, rel=0.1)
    assert np.array_equal(packets[~lost], clip.samples.reshape(-1, 20)[~lost])


def test_gain_and_its_clipping():
    clip = voiced()
    assert decibels(changed("gain:-12", clip)) - decibels(clip.samples) == pytest.approx(-12)
    assert np.abs(changed("gain:+40", clip)).max() == 1


def test_the_low_pass_and_its_wordless_form():
    assert response("lowpass:2000", 16_000, 1850, 2000) == pytest.approx([0, -6], abs=0.7)
    assert max(response("lowpass:2000", 16_000, 2200, 6000)) < -60
    assert np.array_equal(changed("lowpass:12000", voiced()), voiced().samples)
    assert max(response("no-words", 16_000, 500, 2000)) < -45
    assert decibels(changed("no-words", voiced())) == pytest.approx(decibels(voiced().samples))


def test_flat_loudness_removes_a_crescendo_and_keeps_the_level():
    clip = Clip(white().samples * np.logspace(-1, 0, 64_000, dtype=np.float32), 16_000)
    heard = changed("flat-loudness", clip)
    assert np.ptp([decibels(part) for part in np.split(clip.samples, 8)]) > 17
    assert np.ptp([decibels(part) for part in np.split(heard, 8)]) < 1.2
    assert decibels(heard) == pytest.approx(decibels(clip.samples))


def test_the_seed_is_the_clip_and_a_curve_shares_its_noise():
    one, other = white(seed=1), white(seed=2)
    noise = changed("noise:10", one) - one.samples
    assert np.array_equal(changed("noise:10", white(seed=1)) - one.samples, noise)
    assert abs(np.corrcoef(noise, changed("noise:10", other) - other.samples)[0, 1]) < 0.02
    assert np.corrcoef(noise, changed("noise:0", one) - one.samples)[0, 1] > 0.999


def test_a_chain_runs_in_its_order():
    assert changed("silence+noise:0", white()).max() == 0
    assert response("lowpass:1000+noise:0", 16_000, 4000)[0] > -12
    assert response("noise:0+lowpass:1000", 16_000, 4000)[0] < -60


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("Gain:+6dB + OPUS:12kbps", "gain:6+opus:12"),
        ("flat_loudness", "flat-loudness"),
        ("loss:2.50%", "loss:2.5"),
        ("gain:-0", "gain:0"),
        ("noise:10.0000001", "noise:10.0000001"),
    ],
)
def test_one_spelling(given, name):
    assert condition_of(given).name == name


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("telefone", "telephone"),
        ("telephone+", "Unknown condition"),
        ("telephone:8", "takes no amount"),
        ("noise", "from -40 to 80 dB SNR, as in noise:10"),
        ("noise:nan", "as in noise:10"),
        ("opus:12000", "from 6 to 256 kbps"),
        ("lowpass:4kHz", "as in lowpass:4000"),
        ("mp3:30", "of 8, 16, 24, 32"),
        ("python:math:pi", "is not a function"),
        ("python:line.py", "my_line.py"),
        (["telephone"], "Give a name"),
    ],
)
def test_a_bad_name_is_refused_with_the_remedy(given, message):
    with pytest.raises(InputError, match=message):
        condition_of(given)


def test_an_own_function_gets_a_copy_and_a_seeded_generator():
    def crackle(samples, sample_rate, rng):
        samples[rng.integers(sample_rate)] = 1
        return samples[::2].astype(float)

    clip = white()
    assert np.array_equal(changed(crackle, clip), changed(crackle, clip))
    assert np.array_equal(clip.samples, white().samples)
    assert changed(crackle, clip).shape == (32_000,)
    assert condition_of(crackle).is_own


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda samples: samples, "must take samples, sample_rate and rng"),
        (lambda samples, rate, rng: None, "Return the samples alone"),
        (lambda samples, rate, rng: (samples, rate), "Return the samples alone"),
        (lambda samples, rate, rng: samples * np.nan, "NaN"),
        (lambda samples, rate, rng: samples[:0], "no samples"),
    ],
)
def test_a_faulty_function_is_named(function, message):
    with pytest.raises(InputError, match=message):
        changed(function, white())
