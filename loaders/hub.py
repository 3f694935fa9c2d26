"""Fetching and listing a Hub dataset's files, through the client and its standard cache."""

import glob
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import huggingface_hub
from filelock import FileLock
from huggingface_hub import constants
from huggingface_hub.hf_api import RepoFile
from tqdm import tqdm

from vocaleval import _compat
from vocaleval._errors import InputError, RunError, describe
from vocaleval._util.files import read_json, write_json
from vocaleval.loaders.hub_errors import absent, explained, patiently

_log = logging.getLogger("vocaleval")

_COMMIT = re.compile(r"[0-9a-f]{40}")
# Listing VocalGrad takes 22 requests, so fewer files than this are cheaper to ask for by name.
_FILES_BEFORE_LISTING = 20
_FILES_BETWEEN_LISTINGS = 1000  # Only a listing that failed costs anything again.
_cache_misses: dict[Path, Iterator[int]] = defaultdict(count)


def download(repo: str, name: str, revision: str) -> Path:
    """Return the file's place in the cache.

    By commit hash, a cached file costs no request, nor does one that is known to be absent.
    """
    if _COMMIT.fullmatch(revision):
        try:
            cached = huggingface_hub.try_to_load_from_cache(
                repo, name, revision=revision, repo_type="dataset"
            )
        except (OSError, ValueError) as error:
            raise explained(error, repo, name, revision) from None
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None:
            raise absent(repo, name)
        misses = next(_cache_misses[_hashes_file(repo, revision)])
        if misses % _FILES_BETWEEN_LISTINGS == _FILES_BEFORE_LISTING:
            _cache_listing(repo, name, revision)
    return _download(repo, name, revision, force=False)


def download_again(repo: str, name: str, revision: str) -> Path:
    """Replace a cached file with the Hub's copy."""
    if constants.HF_HUB_OFFLINE:
        raise InputError(
            f"{name} of {repo} is damaged in the cache, and HF_HUB_OFFLINE is set. "
            "Run `vocaleval data check --repair` on the same data where there is internet."
        )
    return _download(repo, name, revision, force=True)


def list_files(repo: str, revision: str) -> tuple[str, list[str]]:
    """Return the commit that a revision names now, and its files. Both are kept in the cache."""
    commit = _snapshot(repo, revision, [".gitattributes", "README.md"]).name
    return commit, sorted(file_hashes(repo, commit))


def file_hashes(repo: str, commit: str) -> dict[str, str]:
    """Return each file's SHA-256 or, if it is stored in git itself, its id there.

    The client does not give the SHA-256 offline, so the hashes are cached in a file of our own.
    """

    def listed() -> dict[str, str]:
        entries = huggingface_hub.list_repo_tree(
            repo, repo_type="dataset", revision=commit, recursive=True
        )
        files = (entry for entry in entries if isinstance(entry, RepoFile))
        return {file.path: file.lfs.sha256 if file.lfs else file.blob_id for file in files}

    with suppress(InputError):
        return read_json(_hashes_file(repo, commit))
    if constants.HF_HUB_OFFLINE:
        raise InputError(
            f"The listing of {repo} is not in the cache, and HF_HUB_OFFLINE is set. "
            "Run `vocaleval data check` once where there is internet."
        )
    hashes = patiently(listed, repo, "the listing", commit)
    with suppress(OSError):  # A shared cache may be read-only.
        write_json(_hashes_file(repo, commit), hashes)
    return hashes


def _hashes_file(repo: str, commit: str) -> Path:
    """Name a file in the repository's folder of the cache, so that both are copied together."""
    folder = Path(constants.HF_HUB_CACHE, f"datasets--{repo.replace('/', '--')}").expanduser()
    return folder / f"vocaleval-listing-{commit}.json"


def _cache_listing(repo: str, name: str, commit: str) -> None:
    """List a commit, after which the client fetches its files in Xet without asking the Hub."""
    if constants.HF_HUB_OFFLINE:
        return
    try:
        # Of the ranks and workers that share a cache, only the first then makes requests.
        with FileLock(_hashes_file(repo, commit).with_suffix(".lock"), mode=0o664):
            file_hashes(repo, commit)
            # The client stores its own listing only when it takes a snapshot, here of one file.
            _snapshot(repo, commit, [glob.escape(name)])
    except (InputError, RunError, OSError) as error:
        _log.warning(
            "Each file of %s now takes a request of its own, which may meet the Hub's rate "
            "limit. %s",
            repo,
            describe(error),
        )


def _download(repo: str, name: str, revision: str, *, force: bool) -> Path:
    options = {"revision": revision, "force_download": force, **_compat.hub_bar_option(_NoBar)}
    fetch = partial(huggingface_hub.hf_hub_download, repo, name, repo_type="dataset", **options)
    return Path(patiently(fetch, repo, name, revision))


def _snapshot(repo: str, revision: str, patterns: list[str]) -> Path:
    options: Any = {"revision": revision, "allow_patterns": patterns, "tqdm_class": _NoBar}
    fetch = partial(huggingface_hub.snapshot_download, repo, repo_type="dataset", **options)
    return Path(patiently(fetch, repo, "the listing", revision))


class _NoBar(tqdm):  # type: ignore[misc]
    """A progress bar that is never drawn."""

    def __init__(self, *arguments: Any, name: str = "", **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})
