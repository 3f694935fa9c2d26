"""Round trips through real codecs. The containers state each codec's delay, which is removed."""

import io

import numpy as np

from vocaleval.loaders.audio import Clip, Samples, decode_clip

#: The bit rates that MP3 has, in kbit/s. Its encoder would silently round any other.
MP3_RATES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)


def mu_law(clip: Clip) -> Samples:
    """Pass a clip through G.711 at 8 kHz."""
    return _round_trip(clip, encoded(clip, "wav", "pcm_mulaw", 8000))


def opus(clip: Clip, kbps: float) -> Samples:
    """Pass a clip through Opus, in its mode for calls and at a constant bit rate."""
    file = encoded(clip, "ogg", "libopus", 48_000, b=f"{kbps}k", vbr="off", application="voip")
    return _round_trip(clip, file)


def mp3(clip: Clip, kbps: float) -> Samples:
    """Pass a clip through MP3 at a constant bit rate. Low ones need a low sample rate."""
    rate = 16_000 if kbps <= 24 else 24_000 if kbps < 64 else 48_000
    return _round_trip(clip, encoded(clip, "mp3", "libmp3lame", rate, b=f"{kbps}k"))


def encoded(clip: Clip, container: str, codec: str, rate: int, **options: str) -> bytes:
    """Return a file of the clip. Silence follows it, so that the shortest clip fills a frame."""
    import av

    samples = np.pad(clip.at_rate(rate).samples, (0, rate // 10))
    frame = av.AudioFrame.from_ndarray(samples[np.newaxis], format="flt", layout="mono")
    frame.sample_rate, frame.pts = rate, 0
    with io.BytesIO() as file:
        with av.open(file, "w", format=container) as output:
            stream = output.add_stream(codec, rate, options, layout="mono")
            assert isinstance(stream, av.AudioStream)
            output.mux([*stream.encode(frame), *stream.encode(None)])
        return file.getvalue()


def _round_trip(clip: Clip, file: bytes) -> Samples:
    heard = decode_clip(file, "The encoded clip").at_rate(clip.sample_rate)
    return heard.samples[: len(clip.samples)]
