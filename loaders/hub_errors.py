"""Waiting out the Hub's passing faults, and explaining the others."""

import errno
import logging
import re
from collections.abc import Callable
from functools import cache
from typing import TypeVar, cast

import tenacity
from huggingface_hub import constants, errors

from vocaleval._errors import InputError, RunError, describe
from vocaleval._keywords import option

T = TypeVar("T")

_log = logging.getLogger("vocaleval")

_PAUSE_SECONDS = 30.0
_PATIENCE_SECONDS = 3600.0
_SERVER_ERROR_ATTEMPTS = 6
_RATE_LIMIT_REMEDY = (
    "A token raises the limit: run `hf auth login` or set HF_TOKEN. "
    "`vocaleval data download` fills the cache once, ahead of a run."
)
# hf_xet gives the status only as text, as in "HTTP status server error (503 Service Unavailable)".
_STATUS = re.compile(
    r"(?:status(?: code)?|(?:client|server) error)\W{1,3}(429|5\d\d)\b"
    r"|\b(429|5\d\d) (?:Too Many Requests|Internal Server|Bad Gateway|Service Unav|Gateway Time)",
    re.IGNORECASE,
)
_UNWRITABLE = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT)


def patiently(fetch: Callable[[], T], repo: str, name: str, revision: str) -> T:
    """Call the Hub's client. Wait out a rate limit for an hour, and a 5xx for half a minute.

    The other arguments say what is being fetched, for messages.
    """
    # The client gives up after five tries, and an older one after the first.
    rate_limits = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: _status(error) == 429),
        wait=tenacity.wait_fixed(_PAUSE_SECONDS),
        stop=tenacity.stop_after_delay(_PATIENCE_SECONDS),
        before_sleep=lambda _: _warn_once(repo),
    )
    server_errors = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: _status(error) >= 500),
        wait=tenacity.wait_exponential(_PAUSE_SECONDS / 30),
        stop=tenacity.stop_after_attempt(_SERVER_ERROR_ATTEMPTS),
        reraise=True,
    )
    try:
        return cast(T, rate_limits(server_errors, fetch))
    except tenacity.RetryError:
        raise RunError(f"The Hub's rate limit held for an hour. {_RATE_LIMIT_REMEDY}") from None
    except Exception as error:
        raise explained(error, repo, name, revision) from None


def absent(repo: str, name: str) -> InputError:
    """Build the error for a file that a repository lacks."""
    return InputError(f"{repo} has no file {name}. Check {option('data')}.")


def explained(error: Exception, repo: str, name: str, revision: str) -> Exception:
    """Turn an error of the client into one of ours, with a remedy."""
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
    if isinstance(error, errors.EntryNotFoundError) and _status(error) == 404:
        return absent(repo, name)
    if isinstance(error, OSError) and error.errno in _UNWRITABLE:
        return RunError(
            f"Could not store {name} of {repo} in {constants.HF_HUB_CACHE} ({error.strerror}). "
            "Set HF_HUB_CACHE to a writable folder with enough space."
        )
    if constants.HF_HUB_OFFLINE:
        return InputError(
            f"The cache lacks {name} of {repo}, and HF_HUB_OFFLINE is set. "
            "Run `vocaleval data download` on the same data where there is internet."
        )
    return RunError(
        f"Could not fetch {name} of the Hub dataset {repo} "
        f"({describe(error.__cause__ or error)}). Check the connection and try again, "
        f"or pass an existing folder as {option('data')}."
    )


@cache
def _warn_once(repo: str) -> None:
    _log.warning("Waiting out the Hub's rate limit to fetch %s. %s", repo, _RATE_LIMIT_REMEDY)


def _status(error: BaseException | None) -> int:
    """Return the HTTP status behind an error, or 0 if it has none."""
    while error is not None:
        if status := getattr(getattr(error, "response", None), "status_code", None):
            return int(status)
        if found := _STATUS.search(str(error)):
            return int(found[1] or found[2])
        error = error.__cause__
    return 0
