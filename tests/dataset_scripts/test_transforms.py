"""Each transformation is measured on a known signal, by other means than those that made it."""

import numpy as np
import pytest
from scipy import signal

from vocaleval.dataset_scripts.vocalgrad.attributes import ATTRIBUTES
from vocaleval.dataset_scripts.vocalgrad.clips import Speech
from vocaleval.dataset_scripts.vocalgrad.span import SpeechSpan

RATE = 48_000
TIME = np.arange(3 * RATE) / RATE
SPAN = SpeechSpan(0.5, 2.5)
CLIP_ID = "p226_01__p226_106__linear__low__up"
TIERS = ("low", "mid", "high")
NOISE = np.random.default_rng(0).normal(0, 0.1, len(TIME))


def tone(hertz, amplitude=0.1):
    return amplitude * np.sin(2 * np.pi * hertz * TIME)


def make(source, category, tier="high", curve="jump", direction="up", span=SPAN):
    frames = source.astype(np.float32).reshape(len(source), -1)
    samples = Speech(frames, span).pcm(ATTRIBUTES[category], tier, curve, direction, CLIP_ID)
    return samples.squeeze() / 32768


def part(samples, start, end):
    return samples[round(start * RATE) : round(end * RATE)]


def rms(samples):
    return np.sqrt(np.mean(samples**2))


def peak_hertz(samples):
    return np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 4 * RATE)).argmax() / 4


@pytest.mark.parametrize(("tier", "decibels"), list(zip(TIERS, (6, 12, 18), strict=True)))
@pytest.mark.parametrize(("direction", "sign"), [("up", 1), ("down", -1)])
@pytest.mark.parametrize(
    ("curve", "progress"),
    [
        ("linear", lambda t: t),
        ("quad_first_flat", lambda t: t**2),
        ("quad_last_flat", lambda t: 2 * t - t**2),
        ("jump", lambda t: t >= 0.5),
    ],
)
def test_volume_follows_every_curve(tier, decibels, direction, sign, curve, progress):
    blocks = make(tone(1000), "volume", tier, curve, direction).reshape(60, -1)
    gains = [20 * np.log10(rms(block) / rms(tone(1000))) for block in blocks]
    steps = [0] * 10 + [progress(k / 39) for k in range(40)] + [1] * 10
    assert gains == pytest.approx([sign * decibels * (2 * p - 1) for p in steps], abs=0.03)


def test_output_is_clamped_and_truncated_toward_zero():
    source = np.tile([0.9, -0.9, 1 / 32768, -1 / 32768], len(TIME) // 4)
    # +6 dB is a factor of 1.995.
    assert list(make(source, "volume", "low")[-4:] * 32768) == [32767, -32768, 1, -1]


@pytest.mark.parametrize(("tier", "semitones"), list(zip(TIERS, (1, 2, 3), strict=True)))
def test_pitch_moves_by_semitones_inside_the_span_alone(tier, semitones):
    clip = make(tone(2000), "voice_pitch", tier)
    heard = [peak_hertz(part(clip, *at)) for at in ((0, 0.5), (0.6, 1.3), (1.5, 2.2), (2.4, 2.8))]
    shifts = 12 * np.log2(np.array(heard) / 2000)
    assert shifts == pytest.approx([0, -semitones, semitones, 0], abs=0.15)


@pytest.mark.parametrize(("tier", "change"), list(zip(TIERS, (0.2, 0.3, 0.4), strict=True)))
def test_speed_changes_the_rhythm_and_not_the_pitch(tier, change):
    pulses = tone(2000) * (1 + np.sin(2 * np.pi * 10 * TIME))
    clip = make(pulses, "speaking_speed", tier)
    envelope = signal.sosfiltfilt(signal.butter(4, 25, fs=RATE, output="sos"), np.abs(clip))
    beats = signal.find_peaks(envelope, height=0.08, distance=RATE // 25)[0] / RATE
    # 100 ms of source is two steps, and each join takes 5 ms.
    assert np.diff(beats[6:14]).mean() == pytest.approx(0.1 / (1 - change) - 0.01, rel=0.03)
    assert np.diff(beats[16:24]).mean() == pytest.approx(0.1 / (1 + change) - 0.01, rel=0.03)
    assert peak_hertz(part(clip, 0.6, 1.4)) == pytest.approx(2000, abs=30)


def test_the_published_length_of_a_pitch_clip():
    clip = make(np.resize(NOISE, 149_664), "voice_pitch", span=SpeechSpan(1.67, 2.29))
    assert round(len(clip) / RATE, 2) == 3.06


@pytest.mark.parametrize(
    ("curve", "lengths"),
    [
        ("linear", [4.42, 4.42]),
        ("quad_first_flat", [4.61, 4.27]),
        ("quad_last_flat", [4.27, 4.61]),
        ("jump", [4.51, 4.54]),
    ],
)
def test_the_published_lengths_of_speed_clips(curve, lengths):
    source = np.resize(NOISE, round(4.523479 * RATE))
    clips = [
        make(source, "speaking_speed", "mid", curve, d, SpeechSpan(1.39, 3)) for d in ("up", "down")
    ]
    assert [round(len(clip) / RATE, 2) for clip in clips] == lengths


@pytest.mark.parametrize(("tier", "ratio"), list(zip(TIERS, (0.03, 0.07, 0.12), strict=True)))
def test_noise_is_the_seeded_draw_at_a_share_of_the_speech_level(tier, ratio):
    source = tone(1000, 0.4) * ((TIME >= 0.5) & (TIME < 2.5))
    added = make(source, "background_noise", tier) - source
    drawn = np.random.default_rng(13343333742180067291).standard_normal(len(TIME))
    assert np.abs(part(added, 0, 1.5)).max() <= 1 / 32768
    assert rms(part(added, 1.5, 3)) == pytest.approx(ratio * 0.4 / np.sqrt(2), rel=0.01)
    assert np.corrcoef(part(added, 1.5, 3), part(drawn, 1.5, 3))[0, 1] > 0.9999


@pytest.mark.parametrize(("tier", "held"), list(zip(TIERS, (3, 4, 8), strict=True)))
def test_distortion_holds_samples_at_the_same_level(tier, held):
    clip = make(NOISE, "audio_distortion", tier)
    assert len(clip) == len(TIME) - 39 * 240
    np.testing.assert_allclose(part(clip, 0, 0.5), part(NOISE, 0, 0.5), atol=1 / 32768)
    tail = clip[-RATE // 2 :]
    assert np.median(np.diff(np.flatnonzero(np.diff(tail)))) == held
    assert rms(tail) == pytest.approx(rms(NOISE[-RATE // 2 :]), rel=1e-3)


@pytest.mark.parametrize(("tier", "levels"), list(zip(TIERS, (255, 63, 15), strict=True)))
def test_roughness_leaves_the_levels_of_its_bit_depth(tier, levels):
    source = np.random.default_rng(1).uniform(-0.999, 0.999, len(TIME))
    clip = make(source, "audio_roughness", tier, direction="down")
    assert len(np.unique(part(clip, 0, 0.5))) == levels
    assert len(np.unique(clip[-RATE // 2 :])) > 15_000
    assert rms(part(clip, 0, 0.5)) == pytest.approx(rms(part(source, 0, 0.5)), rel=5e-3)


@pytest.mark.parametrize(("tier", "cutoff"), list(zip(TIERS, (5000, 2500, 1200), strict=True)))
def test_clarity_starts_muffled_and_ends_clear(tier, cutoff):
    clip = make(NOISE, "voice_clarity", tier)

    def response(samples, source, hertz):
        at, power = signal.welch(samples, RATE, nperseg=1200)
        return np.interp(hertz, at, np.sqrt(power / signal.welch(source, RATE, nperseg=1200)[1]))

    head = response(clip[:24_000], NOISE[:24_000], [cutoff - 600, cutoff, cutoff + 600])
    assert head / head[0] == pytest.approx([1, 0.5, 0], abs=0.04)
    assert rms(clip[:24_000]) == pytest.approx(rms(NOISE[:24_000]), rel=2e-3)
    tail = response(clip[-24_000:], NOISE[-24_000:], [500, 10_000, 22_000])
    assert tail == pytest.approx([1, 1, 1], abs=0.03)


@pytest.mark.parametrize(("tier", "depth"), list(zip(TIERS, (0.6, 0.75, 0.9), strict=True)))
def test_vibration_ends_as_a_20_hertz_tremolo(tier, depth):
    gain = make(np.full(len(TIME), 0.5), "voice_vibration", tier, "linear") / 0.5
    assert set(part(gain, 0, 0.5)) == {1}
    # The rate rises by 10 Hz a second, so the phase is 2 pi times 5 t squared.
    t = part(TIME, 0, 2)
    expected = 1 - depth * t / 2 * (1 + np.sin(2 * np.pi * 5 * t**2)) / 2
    np.testing.assert_allclose(part(gain, 0.5, 2.5), expected, atol=2e-3)
    tail = part(gain, 2.5, 3)
    assert (tail.min(), tail.max()) == pytest.approx((1 - depth, 1), abs=1e-3)
    assert peak_hertz(tail - tail.mean()) == 20


@pytest.mark.parametrize(
    ("tier", "wet", "room"), [("low", 0.28, 0.55), ("mid", 0.4, 0.75), ("high", 0.52, 0.9)]
)
def test_echo_has_the_reflections_of_its_room(tier, wet, room):
    click = np.zeros(len(TIME))
    click[0] = 0.9
    tail = make(click, "echo", tier, direction="down", span=SpeechSpan(2.5, 3))
    tail[0] -= (1 - wet) * 0.9
    assert rms(tail) == pytest.approx(wet * rms(click), rel=0.02)
    # Each all-pass starts at -g, and its first reflection is 1 - g squared.
    g = 0.7 * room
    assert list(np.flatnonzero(tail[:300])) == [0, 82, 164, 240, 246]
    assert tail[[82, 240]] / tail[0] == pytest.approx([-(1 - g * g) / g] * 2, rel=0.01)
    combs = tail[[1426, 1781, 1973, 2098]] / tail[0]
    assert combs == pytest.approx(room * np.array([0.805, 0.827, 0.783, 0.764]) / 4, rel=0.05)
    np.testing.assert_allclose(make(click, "echo", tier, span=SpeechSpan(2.5, 3)), click, atol=1e-4)


@pytest.mark.parametrize("category", ["volume", "voice_pitch", "audio_roughness", "echo"])
def test_channels_are_processed_separately(category):
    stereo = make(np.stack([NOISE, tone(300)], axis=1), category)
    np.testing.assert_array_equal(stereo[:, 1], make(tone(300), category))


@pytest.mark.parametrize("category", ["speaking_speed", "voice_pitch", "voice_clarity"])
@pytest.mark.parametrize("tail", [0, 3, 100, 300])
def test_windows_shorter_than_the_fft(category, tail, recwarn):
    clip = make(NOISE[: 240 + 24_000 + tail], category, span=SpeechSpan(0.005, 0.505))
    assert 0.05 < rms(clip) < 0.11
    assert not [warning for warning in recwarn if warning.category is UserWarning]
