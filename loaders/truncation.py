"""Noticing that an audio file is cut short. FFmpeg plays what is left of one, without an error.

A cut leaves no trace in a file that declares no length: audio written to a pipe, an MP3 with no
length header, a browser's WebM, or a file that is cut exactly between two frames or Ogg pages.
Android does not mark an Ogg file's last page, so a missing mark shows nothing.
"""

from vocaleval._errors import InputError
from vocaleval.loaders.sound_track import PLACEHOLDER_BYTES, Track

_LONGEST_PACKET_SECONDS = 0.13  # The last packet may not state its own length.


def require_whole(track: Track, data: bytes, count: int, rate: int, name: str) -> None:
    """Refuse a file that gave ``count`` samples in all, if its format shows a cut or a gap."""
    if _ends_early(data, track.position):
        raise InputError(f"{name} is truncated: it ends inside its audio. Fetch it again.")
    if track.format == "wav":  # It has no timestamps, and its size has just been checked.
        return
    expected = max(track.header_seconds, track.timed_seconds)
    slack = 0.25 + 0.01 * expected  # A recorder's timestamps follow another clock than its samples.
    match track.format:
        case "flac" | "aiff" | "au" | "nistsphere":
            slack = 0.5 / rate
        case "mp3":  # Its length may include the encoder's delay and padding, a few frames.
            expected, slack = track.header_seconds, 4 * (1152 if rate > 24_000 else 576) / rate
        case "matroska" if track.unread_seconds > _LONGEST_PACKET_SECONDS:
            # Its stated length follows the same clock as its timestamps.
            expected, slack = count / rate + track.unread_seconds, 0
        case "matroska" | "ogg":  # They state only where their longest track ends.
            expected += track.unread_seconds
    if (missing := expected - count / rate) > slack:
        raise InputError(
            f"{name} is truncated or damaged: {missing:,.3g} s of its audio are missing. Fetch "
            "it again or, if it is complete, convert it to FLAC or WAV."
        )


def _ends_early(data: bytes, first_packet: int) -> bool:
    """Find the cuts that FFmpeg hides, by taking the length from what is left of the file.

    Nothing else in vocaleval parses a container.
    """
    chunk = data.rfind(b"data", 0, first_packet)
    match data[:4]:
        case b"OggS":
            return _is_broken_page(data[data.rfind(b"OggS\0") :])
        case b"RIFF":
            start, size = chunk + 8, int.from_bytes(data[chunk + 4 : chunk + 8], "little")
        case b"RIFX":
            start, size = chunk + 8, int.from_bytes(data[chunk + 4 : chunk + 8], "big")
        case b"RF64":
            start, size = chunk + 8, int.from_bytes(data[28:36], "little")
        case b"riff":  # Wave64 counts the chunk's header too.
            start, size = chunk, int.from_bytes(data[chunk + 16 : chunk + 24], "little")
        case b"caff":
            start, size = chunk + 12, int.from_bytes(data[chunk + 4 : chunk + 12], "big")
        case _:
            return False
    return len(data) - start < size < PLACEHOLDER_BYTES


def _is_broken_page(page: bytes) -> bool:
    """Check Ogg's last page (RFC 3533). A tag may follow a flagged one, and Android flags none."""
    if len(page) < 27:
        return True
    is_flagged, segments = page[5] & 4, page[26]
    size = 27 + segments + sum(page[27 : 27 + segments])
    return size > len(page) or (size < len(page) and not is_flagged)
