"""What phones and browsers record. The expected samples are those that were encoded."""

import io
import struct
from functools import cache

import av
import numpy as np
import pytest
import soundfile

import vocaleval
from support import ROOT
from support.calls import MOODS, PROMPT, hears_mood
from support.recorders import RECORDERS, recorded
from vocaleval import InputError, read_audio
from vocaleval.dataset_scripts.babble import babble
from vocaleval.dataset_scripts.vocalgrad.speech import choose_sources, find_recordings
from vocaleval.loaders.sound_track import stated_seconds

RATE = 48_000
TIME = np.arange(100_000) / RATE
SWEEP = 0.3 * np.sin(2 * np.pi * (200 * TIME + 400 * TIME**2))
CODEC_NOISE = 0.1  # AAC gives 0.06, and a shift of one sample 0.15.
# Two seconds of a 440 Hz oscillator, from MediaRecorder in Chromium 156, in slices of 200 ms.
BROWSER = ROOT / "tests/fixtures/browser"
AMR_SPEECH, AMR_COMFORT_NOISE, AMR_NO_DATA = b"\x3c" + bytes(range(31)), b"\x44" + bytes(5), b"\x7c"


@cache
def sweep(kind):
    return recorded(kind, SWEEP)


def packets(data):
    with av.open(io.BytesIO(data)) as file:
        return [bytes(packet) for packet in file.demux(audio=0) if packet.size]


def error_of(samples):
    return np.std(samples[: len(SWEEP)] - SWEEP) / np.std(SWEEP)


@pytest.mark.parametrize("kind", ["m4a", "alac", "3gp", "webm", "live webm", "caf", "video"])
def test_a_clip_keeps_its_start_and_its_length(kind):
    samples = read_audio(sweep(kind))
    assert len(samples) == len(SWEEP)
    assert error_of(samples) < CODEC_NOISE


@pytest.mark.parametrize("kind", ["aac", "fragmented mp4"])
def test_a_delay_that_the_file_does_not_state_is_kept(kind):
    assert error_of(read_audio(sweep(kind))[1024:]) < CODEC_NOISE


def test_apples_own_note_of_the_delay_is_used(monkeypatch):
    monkeypatch.setitem(RECORDERS, "no edit list", ("ipod", "aac", {"use_editlist": "0"}))
    data = recorded("no edit list", SWEEP)

    def box(kind, *content):
        return struct.pack(">I", 8 + sum(map(len, content))) + kind + b"".join(content)

    note = box(
        b"----",
        box(b"mean", bytes(4), b"com.apple.iTunes"),
        box(b"name", bytes(4), b"iTunSMPB"),
        box(b"data", b"\0\0\0\1", bytes(4), b" 00000000 00000400 00000160 00000000000186A0"),
    )
    handler = box(b"hdlr", bytes(8), b"mdirappl", bytes(9))
    start = data.rindex(b"moov")
    tags = box(b"udta", box(b"meta", bytes(4), handler, box(b"ilst", note)))
    assert (
        error_of(read_audio(data[: start - 4] + box(b"moov", data[start + 4 :], tags)))
        < CODEC_NOISE
    )


def test_aac_in_caf_starts_after_its_priming_frames():
    frames = packets(sweep("m4a"))
    sizes = b"".join(bytes([0x80 | len(frame) >> 7, len(frame) & 0x7F]) for frame in frames)
    spare = 1024 * (len(frames) - 1) - len(SWEEP)
    # An MPEG-4 descriptor of AAC-LC in mono at 48 kHz, with Apple's lengths of four bytes.
    cookie = bytes.fromhex(
        f"0380808022000000 04808080144014{'00' * 11} 05808080021188 068080800102"
    )
    chunks = {
        b"desc": struct.pack(">d4s5I", RATE, b"aac ", 0, 0, 1024, 1, 0),
        b"kuki": cookie,
        b"pakt": struct.pack(">qqii", len(frames), len(SWEEP), 1024, spare) + sizes,
        b"data": bytes(4) + b"".join(frames),
    }
    body = b"".join(kind + struct.pack(">Q", len(part)) + part for kind, part in chunks.items())
    samples = read_audio(b"caff\0\1\0\0" + body)
    assert len(samples) == len(SWEEP)
    assert error_of(samples) < CODEC_NOISE


def test_lossless_stereo_gives_the_mean_of_its_channels():
    stereo = np.random.default_rng(0).integers(-9000, 9000, (5000, 2)) / 32768
    np.testing.assert_array_equal(read_audio(recorded("alac", stereo, 44_100)), stereo.mean(1))


@pytest.mark.parametrize("name", ["chromium_opus.webm", "chromium_opus.mp4"])
def test_a_real_browsers_recording(name):
    samples = read_audio(BROWSER / name)
    assert len(samples) / RATE == pytest.approx(2, abs=0.15)
    assert np.abs(np.fft.rfft(samples[-RATE:])).argmax() == 440
    assert stated_seconds(BROWSER / name) == pytest.approx(2, abs=0.15)


def test_amr_keeps_the_length_of_its_pauses():
    data = b"#!AMR\n" + AMR_SPEECH * 20 + AMR_COMFORT_NOISE + AMR_NO_DATA * 9 + AMR_SPEECH * 20
    frames = read_audio(data)
    assert len(frames) == 8000
    assert not frames[3200:4800].any()
    assert frames[4800:].any()
    with pytest.raises(InputError, match="truncated"):
        read_audio(data[:-5])


def test_tags_around_bare_aac_are_passed_over():
    tagged = b"ID3\3\0\0\0\0\0\x10" + bytes(16) + sweep("aac") + b"TAG" + bytes(125)
    np.testing.assert_array_equal(read_audio(tagged), read_audio(sweep("aac")))


@pytest.mark.parametrize("kind", RECORDERS)
def test_the_length_is_known_without_decoding(kind):
    assert stated_seconds(sweep(kind)) == pytest.approx(TIME[-1], abs=0.04)


# A live WebM states no length.
@pytest.mark.parametrize("kind", [kind for kind in RECORDERS if kind != "live webm"])
@pytest.mark.parametrize("share", [0.31, 0.8])
def test_a_cut_file_is_refused(kind, share):
    with pytest.raises(InputError, match="truncated"):
        read_audio(sweep(kind)[: int(share * len(sweep(kind)))])


def test_a_long_webm_that_lacks_only_its_end_is_refused():
    data = recorded("webm", np.tile(SWEEP, 20))
    with pytest.raises(InputError, match="truncated"):
        read_audio(data[: int(0.99 * len(data))])


# ALAC has no checksum, and zeros are valid in it.
@pytest.mark.parametrize("kind", [kind for kind in RECORDERS if RECORDERS[kind][1] != "alac"])
def test_a_file_with_a_hole_is_refused(kind):
    data = sweep(kind)
    middle = len(data) // 2
    with pytest.raises(InputError, match=r"damaged|truncated"):
        read_audio(data[:middle] + bytes(3000) + data[middle + 3000 :])


def test_a_lost_slice_of_a_live_recording_is_refused():
    cluster = b"\x1f\x43\xb6\x75"
    parts = sweep("live webm").split(cluster)
    with pytest.raises(InputError, match=r"0\.5\d* s of its audio are missing"):
        read_audio(cluster.join(parts[:2] + parts[3:]))


@pytest.mark.parametrize("kind", ["webm", "live webm"])
def test_joined_recordings_are_all_played(kind):
    assert len(read_audio(sweep(kind) * 2)) == pytest.approx(2 * len(SWEEP), abs=960)


def test_a_change_of_rate_is_refused():
    with pytest.raises(InputError, match="changes its sample rate"):
        read_audio(sweep("aac") + recorded("aac", SWEEP[:9000], 16_000))


def test_a_silent_film_is_refused():
    with pytest.raises(InputError, match="has no sound track"):
        read_audio(recorded("video", None))


@pytest.mark.parametrize(
    ("container", "codec"),
    [("wav", "libmp3lame"), ("wav", "ac3"), ("wav", "adpcm_ms"), ("wav", "flac"), ("ogg", "flac")],
)
def test_another_codec_inside_wav_or_ogg(monkeypatch, container, codec):
    monkeypatch.setitem(RECORDERS, "other", (container, codec, {}))
    data = recorded("other", SWEEP)
    assert len(read_audio(data)) == pytest.approx(len(SWEEP), abs=0.05 * RATE)
    with pytest.raises(InputError, match="truncated"):
        read_audio(data[: len(data) // 2])


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.aac\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:2,\nother.aac\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.aac").write_bytes(sweep("aac"))
    (path := tmp_path / "memo.m4a").write_text(text)
    with pytest.raises(InputError, match=r"memo\.m4a is unreadable as audio"):
        read_audio(path)
    assert stated_seconds(path) is None


def test_a_task_in_subfolders_hears_each_recording_once(tmp_path):
    kinds = {"a.M4A": "m4a", "b.webm": "live webm", "c.mov": "video"}
    for mood, hertz in MOODS.items():
        tone = 0.3 * np.sin(2 * np.pi * hertz * TIME[:RATE])
        (tmp_path / mood).mkdir()
        for name, kind in kinds.items():
            (tmp_path / mood / name).write_bytes(recorded(kind, tone))
        soundfile.write(tmp_path / mood / "c.wav", tone, RATE)
    result = vocaleval.run(vocaleval.choice_task("moods", tmp_path, prompt=PROMPT), hears_mood)
    assert result.to_pandas()["correct"].all()
    expected = {f"{mood}/{name}" for mood in MOODS for name in ("a.M4A", "b.webm", "c.wav")}
    assert set(result.to_pandas()["id"]) == expected


def test_the_generator_takes_a_phones_speech(tmp_path):
    for name in ("ann_1.m4a", "bob_1.m4a"):
        (tmp_path / name).write_bytes(recorded("alac", babble(1)))
    soundfile.write(tmp_path / "bob_1.wav", babble(1), RATE)
    (tmp_path / "who.csv").write_text("file_name,speaker\nann_1.m4a,Ann\nbob_1.m4a,Bob\n")
    sources, skipped = choose_sources(find_recordings(tmp_path, tmp_path / "who.csv"), None)
    assert not skipped
    found = {source.recording.speaker: source.recording.path.name for source in sources}
    assert found == {"Ann": "ann_1.m4a", "Bob": "bob_1.wav"}
