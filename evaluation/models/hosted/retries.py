"""When a failed request is sent again, and after how long.

The SDKs' own retries are off. They cannot see a fault inside a response with status 200, and
they repeat a 429 that means an empty account.
"""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any, cast

import tenacity

from vocaleval._errors import RunError
from vocaleval.evaluation.core.requests import Reply
from vocaleval.evaluation.models.hosted.failures import ProviderError

_log = logging.getLogger("vocaleval")

FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 600.0
_LONGEST_BACKOFF_SECONDS = 30.0
_SECONDS_BETWEEN_NOTICES = 30.0


class Retries:
    """One model's retries, in all of its threads.

    Attributes:
        has_reached_server: True once any request has had a response, even an error.
    """

    def __init__(self) -> None:
        self.has_reached_server = False
        # Shared, so that one unlucky request cannot end a run whose other requests get replies.
        self._limited_since: float | None = None
        self._quiet_until = 0.0

    def call(
        self, send: Callable[[], Reply], attempts: int, stopping: threading.Event, is_judge: bool
    ) -> Reply:
        """Return the first reply, or raise the error that is not worth another attempt.

        Args:
            send: Makes one attempt.
            attempts: The most attempts that may end in a passing fault. A rate limit uses none.
            stopping: Ends a wait, when the run is ending.
            is_judge: A judge's protocol has its own attempts, in which a fault counts.
        """
        faults = 0

        def is_worth_retrying(error: BaseException) -> bool:
            nonlocal faults
            if not isinstance(error, ProviderError):
                return False
            self.has_reached_server |= error.status is not None
            if error.is_fatal or error.daily_quota or asks_too_long_a_wait(error):
                return False
            if error.is_rate_limit:
                return self._seconds_rate_limited() < LONGEST_WAIT_SECONDS
            self._limited_since = None
            faults += 1
            is_counted_by_judge = is_judge and self.has_reached_server
            return error.is_transient and faults < attempts and not is_counted_by_judge

        def sleep(seconds: float) -> None:
            if stopping.wait(seconds):
                raise RunError("The run stopped while a request waited. Rerun to resume.")

        reply = tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_worth_retrying),
            wait=_wait_seconds,
            before_sleep=self._log_wait,
            sleep=sleep,
        )(send)
        self.has_reached_server, self._limited_since = True, None
        return reply

    def _seconds_rate_limited(self) -> float:
        """Return for how long every response has been a rate limit."""
        self._limited_since = since = self._limited_since or time.monotonic()
        return time.monotonic() - since

    def _log_wait(self, state: tenacity.RetryCallState) -> None:
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + _SECONDS_BETWEEN_NOTICES
            cause = _error_of(state.outcome).summary[:200]
            _log.info("Trying a request again in %.1f s, after: %s", state.upcoming_sleep, cause)


def asks_too_long_a_wait(error: ProviderError) -> bool:
    """Tell whether the run should stop, rather than wait for as long as the provider asks."""
    return (error.wait or 0) > LONGEST_WAIT_SECONDS


def _wait_seconds(state: tenacity.RetryCallState) -> float:
    """Back off exponentially, or for as long as the provider asks."""
    backoff = tenacity.wait_exponential_jitter(
        FIRST_WAIT_SECONDS, _LONGEST_BACKOFF_SECONDS, jitter=FIRST_WAIT_SECONDS
    )
    return max(_error_of(state.outcome).wait or 0, backoff(state))


def _error_of(outcome: Any) -> ProviderError:
    """Return the error of a failed attempt. No other kind is retried."""
    return cast(ProviderError, outcome.exception())
