"""Decoding what phones and browsers record, with the FFmpeg libraries that come inside PyAV."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vocaleval._errors import InputError

# FFmpeg also knows playlists and scripts, which would have it open other files and addresses.
_OPTIONS = {"format_whitelist": "mov,matroska,aac,amr,caf", "protocol_whitelist": "none"}
# A healthy file's samples fall this far short of its timestamps, which follow another clock.
_SLACK_SECONDS, _SLACK_SHARE = 0.25, 0.01
# In a pause, AMR sends frames of this type or above, which FFmpeg does not decode. Each is 20 ms.
_AMR_PAUSES = {"amr_nb": (8, 8000), "amr_wb": (9, 16_000)}


class OtherFormatError(Exception):
    """The file is in none of the containers that are allowed, or its header is damaged."""


def ffmpeg_frames(
    data: bytes, name: str, check_length: Callable[[int, int, int], None]
) -> tuple[NDArray[np.float32], int]:
    """Return the first sound track's samples, in shape (samples, channels), and its rate.

    Args:
        data: The file's bytes.
        name: The file's name, for messages.
        check_length: Called with the samples so far, their rate and their number of channels.
    """
    samples, shape = bytearray(), None
    with _sound_track(data, name) as track:
        for block, rate in track.blocks():
            if (shape := shape or (rate, block.shape[1])) != (rate, block.shape[1]):
                raise InputError(
                    f"{name} changes its sample rate or its channels midway. Convert it to FLAC "
                    "or WAV."
                )
            samples += block.tobytes()
            check_length(len(samples) // block.itemsize // block.shape[1], *shape)
        rate, channels = shape or (1, 1)
        frames = np.frombuffer(samples, np.float32).reshape(-1, channels)
        missing = track.seconds - len(frames) / rate
        if missing > _SLACK_SECONDS + _SLACK_SHARE * track.seconds:
            raise InputError(
                f"{name} is truncated or damaged: {missing:,.1f} s of its {track.seconds:,.1f} s "
                "are missing. Fetch it again or, if it is complete, convert it to FLAC or WAV."
            )
        return frames[: len(frames) - track.padding], rate


def ffmpeg_start(
    data: bytes, name: str, most_frames: Callable[[int, int], int]
) -> tuple[NDArray[np.float32], int]:
    """Return the start of the first sound track, given its length for a rate and its channels."""
    blocks, count, most, rate = [], 0, 0, 1
    with _sound_track(data, name) as track:
        for block, rate in track.blocks():
            blocks.append(block)
            count, most = count + len(block), most_frames(rate, block.shape[1])
            if count >= most:
                break
        return np.concatenate(blocks)[:most], rate


def ffmpeg_seconds(audio: Path | bytes) -> float:
    """Return the first sound track's length by its timestamps, without decoding it."""
    with _sound_track(audio, "The audio") as track:
        for _ in track.packets():
            pass
        return track.seconds


class _Track:
    """A sound track. Its length and its padding are known once it has been read through."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._container = stream.container.format.name.partition(",")[0]
        self._start: int | None = None
        self._end = 0
        #: The samples with which the encoder filled its last frame.
        self.padding = 0

    @property
    def seconds(self) -> float:
        """The length by the timestamps, or by the header if that says more."""
        stated = self._stream.duration if self._container in ("mov", "caf") else 0
        return float(max(self._end - (self._start or 0), stated or 0) * self._stream.time_base)

    def packets(self) -> Iterator[Any]:
        """Yield the packets, of which the last is empty and flushes the decoder."""
        for packet in self._stream.container.demux(self._stream):
            if packet.pts is not None and not packet.is_discard:
                self._start = packet.pts if self._start is None else self._start
                self._end = packet.pts + (packet.duration or 0)
            yield packet

    def blocks(self) -> Iterator[tuple[NDArray[np.float32], int]]:
        """Yield samples and their rate. FFmpeg drops the encoder's delay, if the file states it."""
        import av

        converters: dict[tuple[str, str, int], Any] = {}
        pause = _AMR_PAUSES.get(self._stream.codec_context.codec.canonical_name)
        # Only a whole MP4 times its last frame exactly. One in fragments lists no frames.
        is_timed = self._container == "mov" and self._stream.frames
        for packet in self.packets():
            if packet.is_corrupt:
                raise EOFError("a frame is incomplete")
            if pause and packet.size and bytes(packet)[0] >> 3 & 15 >= pause[0]:
                yield np.zeros((pause[1] // 50, 1), np.float32), pause[1]
                continue
            for frame in packet.decode():
                if is_timed and frame.pts is not None:
                    used = round((self._end - frame.pts) * self._stream.time_base * frame.rate)
                    self.padding = frame.samples - used if 0 < used < frame.samples else 0
                kind = frame.format.name, frame.layout.name, frame.rate
                if kind not in converters:
                    converters[kind] = av.AudioResampler("flt")
                for packed in converters[kind].resample(frame):
                    yield packed.to_ndarray().reshape(packed.samples, -1), frame.rate


@contextmanager
def _sound_track(audio: Path | bytes, name: str) -> Iterator[_Track]:
    import av

    with ExitStack() as stack:
        try:
            file = io.BytesIO(audio) if isinstance(audio, bytes) else audio.open("rb")
            stack.enter_context(file)
            container = av.open(file, "r", container_options=_OPTIONS, metadata_errors="replace")
        except (av.FFmpegError, OSError, ValueError, OverflowError):
            raise OtherFormatError from None
        stack.enter_context(container)
        streams = [stream for stream in container.streams.audio if stream.codec_context]
        if not streams:
            raise InputError(f"{name} has no sound track that can be decoded. Replace it.")
        try:
            yield _Track(streams[0])
        except (InputError, MemoryError):
            raise
        except (av.FFmpegError, OSError, EOFError, ValueError, OverflowError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"{name} is truncated or damaged ({cause}). Fetch it again.") from None
