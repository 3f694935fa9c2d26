"""The listing of a Hub commit's files, which saves a request for each file and has their hashes.

``snapshot_download`` stores the listing in the cache. From then on ``hf_hub_download`` fetches a
Xet file from Xet storage without asking the Hub about it. A file that the listing lacks is still
asked for by name, so a listing that is missing or incomplete costs requests and nothing else.

An older client stores no listing and asks about every file. For it, the hashes alone are kept, so
that a repository can be listed and checked offline.
"""

import glob
import json
import logging
import os
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import astuple, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import WeakFileLock  # type: ignore[attr-defined]

from vocaleval import _compat
from vocaleval._errors import InputError, RunError, describe
from vocaleval._util.files import read_json, walk_files
from vocaleval.loaders.hub_notices import RATE_LIMIT_NOTICE, NoBar

T = TypeVar("T")

_log = logging.getLogger("vocaleval")

# VocalGrad's listing takes 22 requests, so fewer files than this are cheaper to ask for by name.
_FILES_BEFORE_LISTING = 20
_FILES_BETWEEN_ATTEMPTS = 1000
# The client sets no timeout on a listing. This outlasts the rate limit's five-minute window.
_PATIENCE_SECONDS = 360.0


@dataclass(frozen=True, slots=True)
class FileHash:
    """A file's id in git, and its SHA-256 if git holds only an LFS pointer to it."""

    blob_id: str
    lfs_sha256: str | None


def before_download(repo: str, commit: str) -> None:
    """Count a file that the cache lacks. Once there are many, wait here for the listing."""
    if not _compat.hub_caches_listings():
        return
    if constants.HF_HUB_OFFLINE or constants.HF_HUB_DISABLE_XET or not find_spec("hf_xet"):
        return
    listing = _Listing(repo, commit, Path(constants.HF_HUB_CACHE).expanduser())
    # A forked DataLoader worker counts afresh: it inherits its parent's locks, but no thread.
    _counters.setdefault((os.getpid(), listing), _DownloadCounter(listing)).add()


def file_hashes(repo: str, commit: str) -> dict[str, FileHash]:
    """Return the hash of each file of a commit. A cached listing costs no request.

    Raises:
        RunError: There is no listing to be had. The message says why.
    """
    listing = _Listing(repo, commit, Path(constants.HF_HUB_CACHE).expanduser())
    if hashes := listing.stored_hashes():
        return hashes
    if constants.HF_HUB_OFFLINE:
        raise RunError(
            f"The listing of {repo} is not in the cache, and HF_HUB_OFFLINE is set. "
            "Run `vocaleval data check` once where there is internet."
        )
    try:
        return _with_patience(listing.fetch_hashes)
    except Exception as error:
        raise RunError(
            f"Could not list the files of {repo} ({describe(error)}). Try again later."
        ) from None


@dataclass(frozen=True)
class _Listing:
    repo: str
    commit: str
    cache: Path

    @property
    def _folder(self) -> Path:
        return self.cache / repo_folder_name(repo_id=self.repo, repo_type="dataset")

    @property
    def _file(self) -> Path:
        return self._folder / "trees" / f"{self.commit}.json"

    @property
    def _own_file(self) -> Path:
        return self._folder / f"vocaleval-hashes-{self.commit}.json"

    def store(self) -> None:
        """Put the listing in the cache. Of the processes that share a cache, one does the work."""
        lock = self.cache / ".locks" / self._folder.name / f"{self.commit}.listing.lock"
        lock.parent.mkdir(parents=True, exist_ok=True)
        with WeakFileLock(lock):
            if self._is_stored():
                return
            _log.info("Listing the files of %s.", self.repo)
            RATE_LIMIT_NOTICE.watch()
            # No public call only stores the listing, so ask for a file that is cached already.
            snapshot = self._folder / "snapshots" / self.commit
            cached = next(path for path in walk_files(snapshot) if path.is_file())
            huggingface_hub.snapshot_download(
                self.repo,
                repo_type="dataset",
                revision=self.commit,
                allow_patterns=glob.escape(cached.relative_to(snapshot).as_posix()),
                tqdm_class=NoBar,
            )
            if not self._is_stored():  # The client logs a failure, and returns what is cached.
                raise RunError("the listing did not arrive, or the cache cannot store it")
            with suppress(OSError):  # The client lets only the listing's owner read it.
                shutil.copymode(cached, self._file)

    def _is_stored(self) -> bool:
        try:
            huggingface_hub.get_cached_repo_tree(
                self.repo, repo_type="dataset", revision=self.commit
            )
        except huggingface_hub.errors.CachedRepoTreeNotFoundError:
            return False
        return True

    def stored_hashes(self) -> dict[str, FileHash]:
        """Read the cached listing, if any. ``get_cached_repo_tree`` leaves out the SHA-256."""
        with suppress(InputError, AttributeError, KeyError, TypeError):
            document = read_json(self._file)
            if document["format_version"] == 1:
                return {
                    name: FileHash(entry["blob_id"], entry.get("lfs_sha256"))
                    for name, entry in document["files"].items()
                }
        with suppress(InputError, AttributeError, TypeError):
            return {name: FileHash(*pair) for name, pair in read_json(self._own_file).items()}
        return {}

    def fetch_hashes(self) -> dict[str, FileHash]:
        """Store the listing and read it. If the client cannot store it, list the files here."""
        if _compat.hub_caches_listings():
            with suppress(Exception):
                self.store()
        if hashes := self.stored_hashes():
            return hashes
        RATE_LIMIT_NOTICE.watch()
        entries = huggingface_hub.list_repo_tree(
            self.repo, repo_type="dataset", revision=self.commit, recursive=True
        )
        hashes = {
            entry.path: FileHash(entry.blob_id, entry.lfs.sha256 if entry.lfs else None)
            for entry in entries
            if isinstance(entry, RepoFile)
        }
        # A file that is cut short is not JSON, so it counts as absent.
        with suppress(OSError):
            self._own_file.write_text(json.dumps({k: astuple(v) for k, v in hashes.items()}))
        return hashes


class _DownloadCounter:
    """Counts one process's downloads from a commit, and holds its threads while one lists."""

    def __init__(self, listing: _Listing) -> None:
        self._listing = listing
        self._lock = threading.Lock()
        self._count = 0
        self._is_listed = False

    def add(self) -> None:
        with self._lock:
            is_due = self._count % _FILES_BETWEEN_ATTEMPTS == _FILES_BEFORE_LISTING
            self._count += 1
            if self._is_listed or not is_due:
                return
            try:
                _with_patience(self._listing.store)
                self._is_listed = True
            except Exception as error:
                _log.warning(
                    "Could not list the files of %s (%s). Each file now takes a request of its "
                    "own, which may meet the Hub's rate limit.",
                    self._listing.repo,
                    describe(error),
                )


_counters: dict[tuple[int, _Listing], _DownloadCounter] = {}


def _with_patience(work: Callable[[], T]) -> T:
    """Wait a limited time for work. Its thread is a daemon, which does not delay the exit."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name="vocaleval-listing", daemon=True).start()
    if not wait([result], _PATIENCE_SECONDS).done:
        raise RunError(f"no answer in {_PATIENCE_SECONDS:.0f} s")
    return result.result()
