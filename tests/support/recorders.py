"""Audio in the formats of phones and browsers, as FFmpeg writes them."""

import io

import av
import numpy as np

_FRAGMENTS = {"movflags": "empty_moov+default_base_moof+skip_trailer", "frag_duration": "500000"}
# The container, the codec and the container's options.
RECORDERS = {
    "m4a": ("ipod", "aac", {}),
    "alac": ("ipod", "alac", {}),
    "3gp": ("3gp", "aac", {}),
    "fragmented mp4": ("mp4", "aac", _FRAGMENTS),
    "webm": ("webm", "libopus", {}),
    "live webm": ("webm", "libopus", {"live": "1", "cluster_time_limit": "500"}),
    "aac": ("adts", "aac", {}),
    "caf": ("caf", "alac", {}),
    "video": ("mov", "aac", {}),
}


def recorded(kind, samples, rate=48_000):
    """Encode samples of shape (samples,) or (samples, 2). With None, a video has no sound."""
    container, codec, options = RECORDERS[kind]
    file = io.BytesIO()
    with av.open(file, "w", format=container, options=options) as out:
        frames = {}
        if kind == "video":
            picture = out.add_stream("mpeg4", rate=1, width=16, height=16)
            frames[picture] = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
        if samples is not None:
            planes = np.ascontiguousarray(np.atleast_2d(samples.T), np.float32)
            layout = ("mono", "stereo")[len(planes) - 1]
            frame = av.AudioFrame.from_ndarray(planes, format="fltp", layout=layout)
            frame.sample_rate, frame.pts = rate, 0
            frames[out.add_stream(codec, rate=rate, layout=layout)] = frame
        for stream, frame in frames.items():
            out.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()
