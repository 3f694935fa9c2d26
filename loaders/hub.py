"""Fetching one file of a Hub dataset into the standard cache, waiting out passing faults."""

import errno
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

import tenacity
from huggingface_hub import (
    _CACHED_NO_EXIST,
    constants,
    errors,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.file_download import REGEX_COMMIT_HASH

from vocaleval import _compat
from vocaleval._errors import InputError, RunError, describe
from vocaleval.loaders import hub_listing
from vocaleval.loaders.hub_notices import RATE_LIMIT_NOTICE, RATE_LIMIT_REMEDY, NoBar

T = TypeVar("T")

_PAUSE_SECONDS = 30.0
_PATIENCE_SECONDS = 3600.0
_SERVER_ERROR_ATTEMPTS = 6
# hf_xet gives the status only as text, as in "HTTP status server error (503 Service Unavailable)".
_STATUS = re.compile(
    r"(?:status(?: code)?|(?:client|server) error)\W{1,3}(429|5\d\d)\b"
    r"|\b(429|5\d\d) (?:Too Many Requests|Internal Server|Bad Gateway|Service Unav|Gateway Time)",
    re.IGNORECASE,
)
_UNWRITABLE = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT)


class MissingFileError(InputError):
    """The repository lacks the file, or the cache does while offline."""


def download(repo: str, name: str, revision: str) -> Path:
    """Return the file's place in the cache.

    By commit hash, a cached file costs no request, nor does one that is known to be absent.
    """
    if REGEX_COMMIT_HASH.fullmatch(revision):
        try:
            cached = try_to_load_from_cache(repo, name, revision=revision, repo_type="dataset")
        except (OSError, ValueError) as error:
            raise _explain(error, repo, name, revision) from None
        if cached is _CACHED_NO_EXIST:
            raise _absent(repo, name)
        if cached is None:
            hub_listing.before_download(repo, revision)
    return _download(repo, name, revision, force=False)


def list_files(repo: str, revision: str) -> tuple[str, list[str]]:
    """Return the commit that a revision names now, and its files. Both are kept in the cache."""
    options = {"allow_patterns": [".gitattributes", "README.md"], "tqdm_class": NoBar}
    try:
        snapshot = _retried(
            snapshot_download, repo, repo_type="dataset", revision=revision, **options
        )
    except RunError:
        raise
    except Exception as error:
        raise _explain(error, repo, "the listing", revision) from None
    commit = Path(str(snapshot)).name
    return commit, sorted(_retried(hub_listing.file_hashes, repo, commit))


def download_again(repo: str, name: str, revision: str) -> Path:
    """Replace a cached file with the Hub's copy."""
    if constants.HF_HUB_OFFLINE:
        raise InputError(
            f"{name} of {repo} is damaged in the cache, and HF_HUB_OFFLINE is set. "
            "Run `vocaleval data check --repair` with the same --data where there is internet."
        )
    return _download(repo, name, revision, force=True)


def _download(repo: str, name: str, revision: str, *, force: bool) -> Path:
    options = {"revision": revision, "force_download": force, "tqdm_class": NoBar}
    try:
        return Path(_retried(_compat.hub_download, repo, name, repo_type="dataset", **options))
    except RunError:
        raise
    except Exception as error:
        raise _explain(error, repo, name, revision) from None


def _retried(fetch: Callable[..., T], *arguments: object, **options: object) -> T:
    """Wait out a rate limit for an hour, and a server error for half a minute."""
    # The client waits for the advertised reset, but gives up after five tries.
    rate_limits = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: _status(error) == 429),
        wait=tenacity.wait_fixed(_PAUSE_SECONDS),
        stop=tenacity.stop_after_delay(_PATIENCE_SECONDS),
        before=lambda _: RATE_LIMIT_NOTICE.watch(),
        before_sleep=lambda _: RATE_LIMIT_NOTICE.warn(),
    )
    server_errors = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: _status(error) >= 500),
        wait=tenacity.wait_exponential(_PAUSE_SECONDS / 30),
        stop=tenacity.stop_after_attempt(_SERVER_ERROR_ATTEMPTS),
        reraise=True,
    )
    try:
        return cast(T, rate_limits(server_errors, fetch, *arguments, **options))
    except tenacity.RetryError:
        raise RunError(f"The Hub's rate limit held for an hour. {RATE_LIMIT_REMEDY}") from None


def _absent(repo: str, name: str) -> MissingFileError:
    return MissingFileError(f"{repo} has no file {name}. Check --data.")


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
    if isinstance(error, errors.EntryNotFoundError) and _status(error) == 404:
        return _absent(repo, name)
    if isinstance(error, OSError) and error.errno in _UNWRITABLE:
        return RunError(
            f"Could not store {name} of {repo} in {constants.HF_HUB_CACHE} ({error.strerror}). "
            "Set HF_HUB_CACHE to a writable folder with enough space."
        )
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


def _status(error: BaseException | None) -> int:
    """Return the HTTP status behind an error, or 0 if it has none."""
    while error is not None:
        if status := getattr(getattr(error, "response", None), "status_code", None):
            return int(status)
        if found := _STATUS.search(str(error)):
            return int(found[1] or found[2])
        error = error.__cause__
    return 0
