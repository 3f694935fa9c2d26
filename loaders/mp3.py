"""Counting an MP3's frames, since its header may be absent or tell of another length."""

import re
import struct
from functools import lru_cache
from typing import NamedTuple

from vocaleval._errors import InputError
from vocaleval.loaders.containers import id3_end

# The first three bytes of a Layer III frame. The third has the bit rate and the sample rate.
_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xef]|ID3[\2-\4]\0")
_MPEG1_KBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_KBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_RATES = {3: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
# The encoder's delay and padding, which the decoder trims, take no more frames than this.
_TRIMMED_FRAMES = 6


class _Frame(NamedTuple):
    size: int
    samples: int
    tag_offset: int  # Where a Xing or Info header would be, after the side information.


class Mp3(NamedTuple):
    """Bytes that libsndfile will play to the end, and how many samples they must give."""

    data: bytes
    least_samples: int
    most_samples: int


def whole_mp3(data: bytes, name: str, expected_samples: int) -> Mp3 | None:
    """Check that an MP3 is complete. Return None if it has no frames that can be counted.

    libsndfile stops at the length that it expects. Without a length header that is a guess from
    the first frame's bit rate, and for joined files it is the first file's length.

    Raises:
        InputError: The file ends inside a frame, or has fewer frames than its header says.
    """
    start = _next_frame(data, 0)
    if not (first := _frame(header := data[start : start + 4])):
        return None
    declared = _declared_frames(data[start : start + first.size], first)
    if declared is not None:
        start += first.size
    count, is_cut = _count_frames(data, start)
    if is_cut or count + 1 < (declared or 0):  # Some encoders count the header's own frame.
        raise InputError(
            f"{name} is truncated: its last MP3 frames are missing. Fetch it again or, if it is "
            "complete, convert it to FLAC or WAV."
        )
    least = (count - _TRIMMED_FRAMES) * first.samples
    if expected_samples < least:
        data = _length_header(header, count) + data[start:]
    return Mp3(data, least, (count + 1) * first.samples)


@lru_cache(maxsize=1024)
def _frame(header: bytes) -> _Frame | None:
    if len(header) < 4 or header[0] != 0xFF or not _SYNC.match(header):
        return None
    version, rate_index = header[1] >> 3 & 3, header[2] >> 2 & 3
    if rate_index == 3:
        return None
    is_mono = header[3] >> 6 == 3
    if version == 3:
        kbits, samples, side_information = _MPEG1_KBITS, 1152, 17 if is_mono else 32
    else:
        kbits, samples, side_information = _MPEG2_KBITS, 576, 9 if is_mono else 17
    size = samples * 125 * kbits[(header[2] >> 4) - 1] // _RATES[version][rate_index]
    return _Frame(size + (header[2] >> 1 & 1), samples, 4 + side_information)


def _next_frame(data: bytes, position: int) -> int:
    """Pass over tags and padding. A picture may hold a frame's header, but not three in a row."""
    while match := _SYNC.search(data, position):
        position = match.start()
        if match[0].startswith(b"ID3"):
            position = id3_end(data, position)
        elif _starts_frames(data, position):
            return position
        else:
            position += 1
    return len(data)


def _starts_frames(data: bytes, position: int) -> bool:
    for _ in range(3):
        if not (frame := _frame(data[position : position + 4])):
            return False
        position += frame.size
    return True


def _count_frames(data: bytes, position: int) -> tuple[int, bool]:
    """Return the number of frames, and whether the file ends inside one."""
    count = 0
    while position < len(data):
        header = data[position : position + 4]
        if frame := _frame(header):
            count, position = count + 1, position + frame.size
        elif len(header) < 4 and header[0] == 0xFF:
            return count, True
        else:
            position = _next_frame(data, position)
    return count, position > len(data)


def _declared_frames(content: bytes, frame: _Frame) -> int | None:
    """Read a first frame's length header. It is None without one, and 0 if it has no count."""
    tag = content[frame.tag_offset :]
    if tag.startswith((b"Xing", b"Info")):
        return int.from_bytes(tag[8:12], "big") if int.from_bytes(tag[4:8], "big") & 1 else 0
    return int.from_bytes(content[50:54], "big") if content[36:40] == b"VBRI" else None


def _length_header(like: bytes, count: int) -> bytes:
    """Make a Xing frame in another frame's format, with no checksum and room for the count."""
    header = bytes([0xFF, like[1] | 1, 0x90 | like[2] & 0x0C, like[3]])
    frame = _frame(header)
    assert frame
    content = header.ljust(frame.tag_offset, b"\0") + struct.pack(">4sII", b"Xing", 1, count)
    return content.ljust(frame.size, b"\0")
