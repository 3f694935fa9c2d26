import io
import json
import re

import numpy as np
import pytest
import soundfile

import vocaleval
from support import cli, read_rows
from support.calls import hears_mood, write_calls
from vocaleval import InputError, read_audio

RATE = 48000
NOISE = np.random.default_rng(0).normal(0, 0.1, 3 * RATE)
FORMATS = {
    "wav": {"format": "WAV"},
    "big-endian wav": {"format": "WAV", "endian": "BIG"},
    "extensible wav": {"format": "WAVEX", "subtype": "PCM_24"},
    "rf64": {"format": "RF64"},
    "wave64": {"format": "W64"},
    "sphere": {"format": "NIST"},
    "aiff": {"format": "AIFF"},
    "caf": {"format": "CAF"},
    "au": {"format": "AU"},
    "flac": {"format": "FLAC"},
    "vorbis": {"format": "OGG", "subtype": "VORBIS"},
    "opus": {"format": "OGG", "subtype": "OPUS"},
    "mp3": {"format": "MP3"},
}
LOSSY = ("vorbis", "opus", "mp3")
ID3V1 = b"TAG" + bytes(125)
# 2 << 14 bytes of a picture, full of what looks like the start of a frame.
ID3V2 = b"ID3\3\0\0\0\2\0\0" + b"\0" * 16 + b"\xff\xfb\x94\xc4" * (2**13 - 4)


def encoded(kind, samples=NOISE, rate=RATE):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, **FORMATS[kind])
    return file.getvalue()


def page_starts(ogg):
    return [match.start() for match in re.finditer(b"OggS", ogg)]


def without_length_header(mp3):
    """Drop the first frame, which ends where the same two bytes start the second."""
    return mp3[mp3.index(mp3[:2], mp3.index(b"LAME") + 36) :]


def without_length(flac):
    """Zero the 36 bits of STREAMINFO's sample count, as an encoder on a pipe leaves them."""
    return flac[:21] + bytes([flac[21] & 0xF0]) + bytes(4) + flac[26:]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_healthy_file_gives_libsndfiles_own_samples(kind):
    data = encoded(kind)
    expected, _ = soundfile.read(io.BytesIO(data), dtype="float32")
    assert len(expected) == len(NOISE)
    np.testing.assert_allclose(read_audio(data), expected, atol=1e-5 if kind in LOSSY else 0)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_cut_file_is_refused_wherever_it_was_cut(kind):
    data = encoded(kind)
    last_bytes = () if kind == "mp3" else (len(data) - 100, len(data) - 1)
    for size in (len(data) // 2, len(data) * 9 // 10, *last_bytes):
        with pytest.raises(InputError, match=r"The audio is truncated.*Fetch it again"):
            read_audio(data[:size])


@pytest.mark.parametrize("kind", ["wav", "flac", "vorbis", "opus", "mp3"])
def test_a_tag_at_the_end_is_no_damage(kind):
    if kind == "flac":
        pytest.importorskip("av", minversion="16")
    assert len(read_audio(encoded(kind) + ID3V1)) == len(NOISE)


@pytest.mark.parametrize("kind", ["vorbis", "opus"])
def test_an_ogg_file_that_lacks_a_page_is_refused(kind):
    data = encoded(kind)
    *_, earlier, previous, last = page_starts(data)
    with pytest.raises(InputError, match="truncated"):
        read_audio(data[:last].ljust(len(data), b"\0"))
    with pytest.raises(InputError, match="of its audio are missing"):
        read_audio(data[:earlier] + data[previous:])
    with pytest.raises(InputError, match="of its audio are missing"):
        read_audio(data[:previous] + data[last:])


def test_an_ogg_file_needs_no_flag_on_its_last_page():
    """Android writes none. Every page but the last is like that."""
    data = encoded("opus")
    last, previous = page_starts(data)[:-3:-1]
    granule = int.from_bytes(data[previous + 6 : previous + 14], "little")
    pre_skip = int.from_bytes(data[data.index(b"OpusHead") + 10 :][:2], "little")
    assert len(read_audio(data[:last])) == granule - pre_skip


@pytest.mark.parametrize("size", [0, 2_000_000_000, 0x7FFFF000, 0xFFFFFFFF])
def test_a_streamed_wav_is_read_to_its_end(size):
    data = bytearray(encoded("wav"))
    data[4:8] = data[40:44] = size.to_bytes(4, "little")
    np.testing.assert_array_equal(read_audio(data), read_audio(encoded("wav")))


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("WAV", "G721_32"),
        ("WAV", "NMS_ADPCM_16"),
        ("AU", "G721_32"),
        ("AU", "G723_24"),
        ("AU", "G723_40"),
    ],
)
def test_a_codec_that_ffmpeg_would_garble_is_refused(container, codec):
    soundfile.write(file := io.BytesIO(), NOISE, 8000, codec, format=container)
    with pytest.raises(InputError, match="no sound track that can be decoded"):
        read_audio(file.getvalue())


def test_an_mp3_cut_between_frames_is_refused_behind_a_picture():
    data = encoded("mp3", np.zeros(RATE))
    assert len(read_audio(ID3V2 + data)) == RATE
    frames = [match.start() for match in re.finditer(b"\xff\xfb", data)]
    with pytest.raises(InputError, match="truncated"):
        read_audio(ID3V2 + data[: frames[-8]])


@pytest.mark.parametrize("rate", [8000, 44100])
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("order", [1, -1])
def test_an_mp3_with_no_length_header_is_played_to_its_end(rate, channels, order):
    """Its first frame's bit rate is far from the average, so a length from that is wrong."""
    samples = np.concatenate([NOISE[:rate], np.zeros(3 * rate)])[::order]
    data = without_length_header(encoded("mp3", np.stack([samples] * channels, 1), rate))
    assert len(samples) <= len(read_audio(data)) <= len(samples) + 3 * 1152


@pytest.mark.parametrize("kind", LOSSY)
@pytest.mark.parametrize("order", [1, -1])
def test_joined_files_are_all_played(kind, order):
    parts = [encoded(kind), encoded(kind, np.zeros(RATE) + 0.01)][::order]
    assert len(read_audio(b"".join(parts))) / RATE == pytest.approx(4, abs=0.1)


def test_a_flac_written_to_a_pipe_is_read_unless_it_is_cut():
    data = without_length(encoded("flac"))
    np.testing.assert_allclose(read_audio(data), NOISE, atol=2**-15)
    with pytest.raises(InputError, match="truncated"):
        read_audio(data[: len(data) // 2])


@pytest.mark.parametrize(
    ("rate", "channels", "limit"), [(16000, 1, "7,200"), (48000, 1, "7,200"), (48000, 2, "3,600")]
)
def test_three_hours_are_refused_from_the_header(rate, channels, limit):
    data = encoded("flac", np.zeros((100, channels)), rate)
    data = data[:22] + (3 * 3600 * rate).to_bytes(4) + data[26:]
    with pytest.raises(InputError, match=f"lasts 10,800.0 s, and the limit is {limit} s.*Split"):
        read_audio(data)


def test_the_limit_holds_for_a_file_that_states_no_length():
    with pytest.raises(InputError, match=r"lasts at least 7,2\d\d.\d s, and the limit is 7,200 s"):
        read_audio(without_length(encoded("flac", np.zeros(72010), 10)))


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.wav").open("wb") as file:
        file.truncate(3 * 2**29)
    with pytest.raises(InputError, match=r"a\.wav takes 1\.50 GiB, and the limit for audio is 1"):
        read_audio(tmp_path / "a.wav")


@pytest.mark.parametrize("kind", ["wav", "flac", "vorbis", "mp3"])
@pytest.mark.parametrize(("gain", "offset"), [(-1, 0), (-0.9, 0), (-1, 0.1)])
def test_channels_that_cancel_are_refused(kind, gain, offset):
    tone = 0.3 * np.sin(np.arange(RATE) / 20)
    with pytest.raises(InputError, match=r"opposite phase.*Keep one channel"):
        read_audio(encoded(kind, np.stack([tone, gain * tone], 1) + offset))


@pytest.mark.parametrize(
    "channels",
    [
        [NOISE, NOISE],
        [NOISE, NOISE[::-1]],
        [0 * NOISE, NOISE],
        [NOISE, -0.3 * NOISE],
        [0 * NOISE, 0 * NOISE],
        [NOISE, *[0 * NOISE] * 5],
    ],
    ids=["same", "unrelated", "one side", "wide", "silent", "one of six"],
)
def test_other_channels_are_averaged(channels):
    samples = read_audio(encoded("wav", np.stack(channels, 1)))
    np.testing.assert_allclose(samples, np.mean(channels, 0), atol=2**-15)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: encoded("wav", np.stack([NOISE, -NOISE], 1)), "opposite phase"),
        (lambda: encoded("vorbis")[:-5000], "truncated"),
    ],
)
def test_a_run_fails_that_row_alone_and_data_check_names_it(tmp_path, content, message):
    task = write_calls(tmp_path)
    (tmp_path / "calls/audio/0_1.wav").write_bytes(content())

    with pytest.raises(vocaleval.RunError, match="1 of 32 clips got no reply"):
        vocaleval.run(task, hears_mood, out=tmp_path / "run")
    rows = read_rows(tmp_path / "run/complaints/responses.jsonl")
    (error,) = [row["error"] for row in rows if row["response"] is None]
    assert re.search(f"0_1.wav .*{message}", error)

    checked = cli("data", "check", task, "--json")
    assert checked.exit_code == 2
    assert json.loads(checked.stdout)["unreadable"] == [error]
