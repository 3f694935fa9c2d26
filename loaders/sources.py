"""Where a release's files are: a folder, or a Hub repository at one commit."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.loaders.audio import read_bytes

Data = str | os.PathLike[str] | None

REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?")
#: How the location starts of rows that were given in Python.
IN_MEMORY = "datasets.Dataset "


@dataclass(frozen=True, eq=False)
class Source:
    """A folder's absolute path, or a Hub repository and its commit."""

    location: str
    revision: str | None = None

    def __str__(self) -> str:
        return f"{self.location}@{self.revision}" if self.revision else self.location

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    @property
    def is_in_memory(self) -> bool:
        """True if the data was given in Python, and so has no place to be read from again."""
        return self.location.startswith(IN_MEMORY)

    def holder(self, name: str) -> str | None:
        """Return the file that a recording is in, or None if there is no file to fetch."""
        return name

    def file_or_bytes(self, name: str) -> Path | bytes:
        """Return a recording's own file, or its bytes if it is packed in another."""
        return self.fetch(name) if self.holder(name) == name else self.read(name)

    def read(self, name: str) -> bytes:
        """Return a recording's bytes."""
        return read_bytes(self.fetch(name))

    def fetch(self, name: str) -> Path:
        """Return a file's local path, downloading it first if it is on the Hub."""
        if self.revision is None or os.path.isabs(name):
            return Path(self.location, name)
        from vocaleval.loaders import hub

        return hub.download(self.location, name, self.revision)

    def find(self, name: str) -> Path | None:
        """Fetch a file that the release may lack."""
        try:
            path = self.fetch(name)
        except InputError:
            return None
        return path if path.is_file() else None


def open_source(data: Data, official: Source, *indexes: str) -> tuple[Source, str]:
    """Resolve the option ``data``, pinning a Hub branch or tag to the commit that it names now.

    Args:
        data: A folder, ``owner/name`` with an optional ``@revision``, or None.
        official: The default. Its repository without a revision means its pinned one too.
        *indexes: Where the file that lists the release's items may be. No other is touched.

    Returns:
        The source, and the first of the indexes that it has.
    """
    if data is not None and (folder := Path(data).expanduser()).is_dir():
        if index := next((name for name in indexes if (folder / name).is_file()), None):
            return Source(str(folder.resolve())), index
        example = option("data", {"vocalgrad": "DIR"})
        raise InputError(
            f"{folder} has no {indexes[0]}. Give the top folder of a finished release. For tasks "
            f"of several benchmarks, name each source, as in {example}."
        )
    name = official.location if data is None else data
    match = REPOSITORY.fullmatch(name) if isinstance(name, str) else None
    if match is None or (data is not None and Path(data).exists()):
        raise InputError(
            f"{data} is not a folder. Give the folder that holds {indexes[0]}, "
            "or a Hub dataset as owner/name[@revision]."
        )
    repo, revision = match.groups()
    source = Source(repo, revision or (official.revision if repo == official.location else "main"))
    errors = []
    for index in indexes:
        try:
            path = source.fetch(index)
        except InputError as error:
            errors.append(error)
            continue
        # Files land in snapshots/<commit>/, so fetching one also tells the commit, even offline.
        return Source(repo, path.parents[len(PurePosixPath(index).parts) - 1].name), index
    raise errors[0]


def inside_release(name: str, where: str) -> str:
    """Check that a listed file name cannot point outside its release."""
    name = name.replace("\\", "/").removeprefix("./")
    if name.startswith("/") or name[1:3] == ":/" or ".." in name.split("/"):
        raise InputError(
            f"{where}: {name!r} points outside the release. Give a path below its top folder."
        )
    return name
