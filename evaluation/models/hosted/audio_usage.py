"""What a reply's count of audio tokens shows about how much of the audio the model heard."""

import math
import statistics
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vocaleval.evaluation.core.requests import Reply, Response
from vocaleval.evaluation.models.hosted.failures import ProviderError

UNPROVEN = "The server's count of audio tokens cannot show whether the model heard the whole clip."

_WINDOW_SECONDS = 30.0  # Whisper's, which most audio encoders share.
_LEAST_TOKENS = 20  # In a smaller count, rounding and marker tokens hide the rate.
_MARKER_TOKENS = 3
_MOST_COUNTS = 200
_TOLERANCE = 0.15
_SPREAD = 1.5  # Durations in this ratio are clearly different.
_LEAST_BLOCK_SECONDS = 10.0


class AudioUsage:
    """Learns a server's audio tokens per second from its replies, and finds those that fall short.

    Rates differ by model, from 3 to 32 tokens a second, and some servers pad each clip to a
    window. So no rate is assumed: a clip counts as cut only against the server's own.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shortest: dict[int, float] = {}  # The least seconds that gave each count.

    def checked(self, reply: Reply, durations: list[float]) -> Reply:
        """Return the reply with its ``heard_seconds`` or a caveat, where either applies.

        Raises:
            ProviderError: The server dropped the audio.
        """
        if not durations or reply.finish_reason == "blocked":
            return reply
        tokens, seconds = reply.usage.get("audio_tokens"), sum(durations)
        is_long = max(durations) > _WINDOW_SECONDS
        if tokens is None:
            return replace(reply, caveat=UNPROVEN) if is_long else reply
        if tokens <= 0:
            raise ProviderError(
                "the reply is refused, since its usage shows no audio tokens. Check that the "
                "model and the server take audio",
                200,
            )
        self._learn(tokens, seconds)
        counts = dict(self._shortest)
        if rate := _rate(counts):
            heard = tokens / rate.typical
            if rate.shows_cut(tokens, seconds):
                return replace(reply, heard_seconds=round(heard, 1))
            is_doubtful = (is_long and heard < 0.97 * seconds) or heard < seconds / 2 - 1
        else:
            is_flat = any(n >= tokens and _SPREAD * s <= seconds for n, s in counts.items())
            is_doubtful = is_long or is_flat
        return replace(reply, caveat=UNPROVEN) if is_doubtful else reply

    def found_cut(self, rows: Sequence[Response]) -> list[Response]:
        """Return the rows that fall short of the rate, but were answered before it was known."""
        counted = [
            (row, tokens, row.supplied_seconds)
            for row in rows
            if (tokens := row.usage.get("audio_tokens")) and row.supplied_seconds and not row.cut
        ]
        for row, tokens, seconds in counted:
            if not (row.retried or row.reasoning_budget):  # Those add up several attempts.
                self._learn(tokens, seconds)
        rate = _rate(dict(self._shortest))
        return [
            replace(
                row,
                heard_seconds=round(tokens / rate.typical, 1),
                caveat=None if row.caveat == UNPROVEN else row.caveat,
            )
            for row, tokens, seconds in counted
            if rate and rate.shows_cut(tokens, seconds)
        ]

    def _learn(self, tokens: int, seconds: float) -> None:
        with self._lock:
            if tokens >= _LEAST_TOKENS and len(self._shortest) < _MOST_COUNTS:
                self._shortest[tokens] = min(seconds, self._shortest.get(tokens, seconds))


@dataclass(frozen=True)
class _Rate:
    """Tokens per second. ``least`` allows for the tokens that rounding may add to a count."""

    typical: float
    least: float
    rounding: float

    def shows_cut(self, tokens: int, seconds: float) -> bool:
        is_short = tokens / self.typical < (1 - _TOLERANCE) * seconds
        return is_short and tokens + self.rounding < 0.95 * self.least * seconds


def _rate(counts: dict[int, float]) -> _Rate | None:
    """Return the rate, if the shortest clip and two others of clearly different length agree."""
    if not counts:
        return None
    first = min(counts, key=lambda tokens: counts[tokens])
    expected = first / counts[first]
    agreeing = {n: s for n, s in counts.items() if abs(n / s / expected - 1) <= _TOLERANCE}
    if len(agreeing) < 3 or max(agreeing.values()) < _SPREAD * counts[first]:
        return None
    typical = statistics.median(tokens / seconds for tokens, seconds in agreeing.items())
    step = math.gcd(*(tokens - first for tokens in agreeing))
    if step / typical >= _LEAST_BLOCK_SECONDS:  # The server pads each clip to whole windows.
        return None
    rounding = min(step, 2 * typical) + _MARKER_TOKENS
    least = max((tokens - rounding) / seconds for tokens, seconds in agreeing.items())
    return _Rate(typical, least, rounding)
