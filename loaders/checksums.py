"""Comparing a dataset's files with the hashes in the Hub's listing."""

import hashlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vocaleval._errors import InputError, RunError
from vocaleval._util.prefetch import prefetch
from vocaleval._util.progress import with_progress
from vocaleval.loaders.sources import Source

_DIGEST = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass
class HashReport:
    """What comparing a release's files with their hashes found.

    Attributes:
        compared: How many files were compared.
        wrong: The names of those that differ from the Hub's.
        repaired: The names of those that differed, and matched when downloaded again.
        skipped: Why some or all of the files were not compared, or None if all were.
    """

    compared: int = 0
    wrong: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)
    skipped: str | None = None


def verify(source: Source, names: Sequence[str], *, repair: bool) -> HashReport:
    """Fetch and hash these files. With ``repair``, download again any that differs.

    A file that cannot be found is left for the caller to report as missing.
    """
    if (commit := source.revision) is None:
        return HashReport(skipped="A folder has no listing to compare with.")
    if not (names := [name for name in names if not os.path.isabs(name)]):
        return HashReport(skipped="None of the audio comes from the Hub.")
    from vocaleval.loaders import hub

    try:
        hashes = hub.file_hashes(source.location, commit)
    except (InputError, RunError) as error:
        return HashReport(skipped=str(error))

    def compare(name: str) -> str:
        if (path := source.find(name)) is None:
            return "missing"
        if not _DIGEST.fullmatch(expected := hashes.get(name, "")):
            return "unlisted"
        if _matches(path, expected):
            return "right"
        if repair and _matches(hub.download_again(source.location, name, commit), expected):
            return "repaired"
        return "wrong"

    outcomes = defaultdict(list)
    compared = with_progress("Hashing", prefetch(compare, names), len(names), "file")
    for name, outcome in zip(names, compared, strict=True):
        outcomes[outcome].append(name)
    count = len(names) - len(outcomes["missing"]) - len(outcomes["unlisted"])
    report = HashReport(count, outcomes["wrong"], outcomes["repaired"])
    if unlisted := outcomes["unlisted"]:
        report.skipped = (
            f"The Hub's listing has no hash for {len(unlisted):,} files, such as {unlisted[0]}."
        )
    return report


def differing(copy: Source, names: Sequence[tuple[str, str]], release: Source) -> list[str]:
    """Name the files of a copy that are not the release's. Each pair has a file's name in both.

    Raises:
        InputError: The listing is not in the cache, and the Hub may not be asked.
        RunError: The listing could not be fetched.
    """
    from vocaleval.loaders import hub

    hashes = hub.file_hashes(release.location, str(release.revision))

    def is_same(pair: tuple[str, str]) -> bool:
        ours, theirs = pair
        if not (ours and theirs in hashes):
            return False
        try:
            return _matches(copy.file_or_bytes(ours), hashes[theirs])
        except InputError:
            return False

    same = with_progress("Hashing", prefetch(is_same, names), len(names), "file")
    return [ours or theirs for (ours, theirs), fits in zip(names, same, strict=True) if not fits]


def _matches(content: Path | bytes, expected: str) -> bool:
    """Compare a file with its SHA-256, or with its id in git, which has 40 digits."""
    digest = hashlib.sha1() if len(expected) == 40 else hashlib.sha256()
    try:
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            if len(expected) == 40:  # Git hashes a header before the content.
                digest.update(f"blob {file.seek(0, os.SEEK_END)}\0".encode())
                file.seek(0)
            return hashlib.file_digest(file, lambda: digest).hexdigest() == expected
    except OSError:
        return False  # Decoding reports the cause.
