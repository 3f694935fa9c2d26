"""Fetching one file of a Hub dataset into the standard cache, waiting out rate limits."""

import logging
import threading
import time
from pathlib import Path
from typing import Any

from huggingface_hub import constants, errors, get_session, hf_hub_download
from huggingface_hub.utils.tqdm import tqdm

from vocaleval._errors import InputError, RunError, describe

_log = logging.getLogger("vocaleval")

_PAUSE_SECONDS = 30.0
_PATIENCE_SECONDS = 3600.0
_REMEDY = (
    "A token raises the limit: run `hf auth login` or set HF_TOKEN. "
    "`vocaleval data download` fills the cache once, ahead of a run."
)


class MissingFileError(InputError):
    """The repository lacks the file, or the cache does while offline."""


class _NoBar(tqdm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "disable": True})  # type: ignore[no-untyped-call]


def download(repo: str, name: str, revision: str) -> Path:
    """Return the file's place in the cache. By commit hash, a cached file costs no request."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        _NOTICE.watch()
        try:
            return Path(
                hf_hub_download(
                    repo, name, repo_type="dataset", revision=revision, tqdm_class=_NoBar
                )
            )
        except Exception as error:
            # The client waits for the advertised reset, but gives up after five tries.
            if not _is_rate_limit(error):
                raise _explain(error, repo, name, revision) from None
            if time.monotonic() > deadline:
                raise RunError(f"The Hub's rate limit held for an hour. {_REMEDY}") from None
        time.sleep(_PAUSE_SECONDS)


def _explain(error: Exception, repo: str, name: str, revision: str) -> Exception:
    if isinstance(error, errors.GatedRepoError):
        return InputError(
            f"The dataset {repo} is gated. Accept its terms on its Hub page, "
            "then run `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return InputError(f"{repo} has no revision {revision!r}. Check what follows '@'.")
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return InputError(
            f"{repo!r} is neither a folder nor a dataset on the Hub. Check the name; "
            "for a private dataset run `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return MissingFileError(f"{repo} has no file {name}. Check --data.")
    if constants.HF_HUB_OFFLINE:
        return MissingFileError(
            f"{name} of {repo} is not in the cache, and HF_HUB_OFFLINE is set. "
            "Run `vocaleval data download` with the same --data where there is internet."
        )
    return RunError(
        f"Could not fetch {name} of the Hub dataset {repo} "
        f"({describe(error.__cause__ or error)}). Check the connection and try again, "
        "or pass an existing folder as --data."
    )


class _RateLimitNotice:
    """Says why nothing is happening. The client waits inside its call, so watch its responses."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.quiet_until = 0.0

    def watch(self) -> None:
        with self._lock:
            hooks = get_session().event_hooks["response"]
            if self not in hooks:
                hooks.append(self)

    def __call__(self, response: Any) -> None:
        with self._lock:
            if response.status_code == 429 and time.monotonic() >= self.quiet_until:
                self.quiet_until = time.monotonic() + 60
                _log.warning("The Hub's rate limit was reached; waiting it out. %s", _REMEDY)


_NOTICE = _RateLimitNotice()


def _is_rate_limit(error: BaseException | None) -> bool:
    while error is not None:
        if getattr(getattr(error, "response", None), "status_code", None) == 429:
            return True
        error = error.__cause__
    return False
