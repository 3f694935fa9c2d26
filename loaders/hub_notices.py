"""What the user sees of the Hub client's work: no bar for each file, and why it is waiting."""

import logging
import threading
import time
from typing import Any

from huggingface_hub.utils.tqdm import tqdm

from vocaleval import _compat

_log = logging.getLogger("vocaleval")

RATE_LIMIT_REMEDY = (
    "A token raises the limit: run `hf auth login` or set HF_TOKEN. "
    "`vocaleval data download` fills the cache once, ahead of a run."
)


class NoBar(tqdm):
    """A progress bar that is never drawn."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "disable": True})  # type: ignore[no-untyped-call]


class _RateLimitNotice:
    """Says why nothing is happening. The client waits inside its call, so watch its responses."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.quiet_until = 0.0

    def watch(self) -> None:
        with self._lock:
            hooks = _compat.hub_response_hooks()
            if self not in hooks:
                hooks.append(self)

    def warn(self) -> None:
        with self._lock:
            if time.monotonic() >= self.quiet_until:
                self.quiet_until = time.monotonic() + 60
                _log.warning(
                    "The Hub's rate limit was reached; waiting it out. %s", RATE_LIMIT_REMEDY
                )

    def __call__(self, response: Any, **_: Any) -> None:
        if response.status_code == 429:
            self.warn()


RATE_LIMIT_NOTICE = _RateLimitNotice()
