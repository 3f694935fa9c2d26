"""Telling from an audio file's structure whether all of it is there.

libsndfile and FFmpeg play what is left of a cut file, and pass over damage in silence.
"""

import re
import struct
from typing import Literal, NamedTuple

# Programs that write to a pipe cannot go back for the length, and leave about 2**31 or more.
_UNKNOWN_LENGTH = 0x7E000000
_OGG_PAGE = struct.Struct("<4sxB8xII4xB")
_OGG_FIRST_PAGE, _OGG_LAST_PAGE = 2, 4
_SPHERE_FIELD = re.compile(rb"(sample_count|channel_count|sample_n_bytes) -\w+ (\d{1,18})")


class _Chunks(NamedTuple):
    """The layout of a format made of named chunks, one of which holds the samples."""

    start: int
    header: str
    samples: bytes = b"data"
    alignment: int = 2
    size_includes_header: bool = False


_CHUNKED = {
    b"RIFF": _Chunks(12, "<4sI"),
    b"RIFX": _Chunks(12, ">4sI"),
    b"RF64": _Chunks(12, "<4sI"),
    b"FORM": _Chunks(12, ">4sI", samples=b"SSND"),  # AIFF
    b"caff": _Chunks(8, ">4sQ", alignment=1),
    b"riff": _Chunks(40, "<4s12xQ", alignment=8, size_includes_header=True),  # Wave64
}
_AU_BYTE_ORDERS: dict[bytes, Literal["big", "little"]] = {b".snd": "big", b"dns.": "little"}
_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free")
_MP4_NEEDED_BOXES = (b"moov", b"moof", b"mdat")
_EBML = b"\x1a\x45\xdf\xa3"
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_ADTS = re.compile(rb"\xff[\xf0\xf1\xf8\xf9]")
_CUT = "is truncated: it ends inside its audio or its index. Fetch it again."
_BROKEN = "is damaged: its frames do not follow each other. Fetch it again."


def container_fault(data: bytes) -> str | None:
    """Say why only part of a file would be played, and the remedy, to follow the file's name."""
    if data.startswith(b"OggS"):
        return _ogg_fault(data)
    if data[4:8] in _MP4_FIRST_BOXES:
        return _mp4_fault(data)
    if data.startswith(_EBML):
        return _matroska_fault(data)
    if _ADTS.match(data, id3_end(data, 0)):
        return _adts_fault(data)
    start, size = _declared_samples(data)
    if size < _UNKNOWN_LENGTH and (missing := start + size - len(data)) > 0:
        return f"is truncated: {missing:,} bytes are missing. Fetch it again."
    return None


def id3_end(data: bytes, position: int) -> int:
    """Return the position after an ID3v2 tag, or the same position if no tag starts there."""
    if not data.startswith(b"ID3", position):
        return position
    size = 0
    for byte in data[position + 6 : position + 10]:
        size = size << 7 | byte & 0x7F
    return position + 10 + size


def _declared_samples(data: bytes) -> tuple[int, int]:
    """Return where the header says that the samples start, and their size in bytes."""
    magic = data[:4]
    if magic in _CHUNKED:
        return _samples_chunk(data, _CHUNKED[magic])
    if order := _AU_BYTE_ORDERS.get(magic):
        return int.from_bytes(data[4:8], order), int.from_bytes(data[8:12], order)
    # Older speech corpora are in NIST SPHERE, often named .wav. It may be compressed.
    if magic == b"NIST" and b"embedded" not in data[:1024]:
        fields = dict(_SPHERE_FIELD.findall(data[:1024]))
        if len(fields) == 3:
            first, second, third = map(int, fields.values())
            return 1024, first * second * third
    return 0, 0


def _samples_chunk(data: bytes, chunks: _Chunks) -> tuple[int, int]:
    position, header_size = chunks.start, struct.calcsize(chunks.header)
    long_size = None
    while position + header_size <= len(data):
        kind, size = struct.unpack_from(chunks.header, data, position)
        position += header_size
        if chunks.size_includes_header:
            size = max(0, size - header_size)
        if kind == b"ds64":  # RF64 keeps the size of its samples here.
            long_size = int.from_bytes(data[position + 8 : position + 16], "little")
        if kind == chunks.samples:
            return position, long_size or size
        if not any(kind):  # Zeros are no chunk, and there may be a great many.
            break
        position += size + -size % chunks.alignment
    return 0, 0


def _ogg_fault(data: bytes) -> str | None:
    """Follow the pages of RFC 3533, until every stream has had the page that marks its end."""
    next_pages: dict[int, int] = {}
    position = 0
    while position + _OGG_PAGE.size <= len(data):
        magic, flags, stream, number, segments = _OGG_PAGE.unpack_from(data, position)
        table = position + _OGG_PAGE.size
        position = table + segments + sum(data[table : table + segments])
        if magic != b"OggS" or position > len(data):
            break
        if not flags & _OGG_FIRST_PAGE and number != next_pages.get(stream):
            return "is damaged: a page of its Ogg stream is missing. Fetch it again."
        next_pages[stream] = number + 1
        if flags & _OGG_LAST_PAGE:
            del next_pages[stream]
        if not next_pages:
            if data.startswith(b"OggS", position) and data[position + 5 : position + 6] == b"\2":
                return (
                    "holds several Ogg streams end to end, and only the first would be played. "
                    "Convert it to FLAC or WAV."
                )
            return None
    return (
        "is truncated: its Ogg stream has no end. Fetch it again or, if it is complete, convert "
        "it to FLAC or WAV."
    )


def _mp4_fault(data: bytes) -> str | None:
    """Follow the top-level boxes. Phones may put data of their own after the last."""
    position, last = 0, b""
    while position + 8 <= len(data):
        size, last = struct.unpack_from(">I4s", data, position)
        if size == 1:
            size = int.from_bytes(data[position + 8 : position + 16], "big")
        if size < 8:  # A size of 0 means the rest of the file.
            return None
        position += size
    is_cut = position > len(data) and last in _MP4_NEEDED_BOXES
    return _CUT if is_cut or last == b"moof" else None  # A fragment's samples follow its moof.


def _matroska_fault(data: bytes) -> str | None:
    """Follow the elements of RFC 8794. A browser states no size for its segment and clusters."""
    position, end = 0, None
    while position < (end or len(data)):
        size_at = position + 9 - data[position].bit_length()
        if size_at > position + 4:
            return _BROKEN
        if size_at >= len(data):
            return _CUT
        kind, width = data[position:size_at], 9 - data[size_at].bit_length()
        if kind == _EBML and position:
            return "holds several recordings end to end. Convert each to FLAC or WAV."
        position, unknown = size_at + width, (1 << 7 * width) - 1
        size = int.from_bytes(data[size_at:position], "big") & unknown
        if position + (0 if size == unknown else size) > len(data):
            return _CUT
        if kind not in (_SEGMENT, _CLUSTER):
            position += size
        elif kind == _SEGMENT and size != unknown and not data.startswith(_EBML, position + size):
            end = position + size
    return None


def _adts_fault(data: bytes) -> str | None:
    """Follow the frames of bare AAC, up to any tags at its end."""
    position = 0
    while (position := id3_end(data, position)) < len(data):
        if data.startswith((b"TAG", b"APETAGEX"), position):
            return None
        if position + 7 > len(data):
            return _CUT
        size = int.from_bytes(data[position + 3 : position + 6], "big") >> 5 & 0x1FFF
        if size < 7 or not _ADTS.match(data, position):
            return _BROKEN
        position += size
    return _CUT if position > len(data) else None
