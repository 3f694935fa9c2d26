"""Where a release's files are: a folder, or a Hub repository at one commit."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from vocaleval._errors import InputError

Data = str | os.PathLike[str] | None

_REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?")


@dataclass(frozen=True)
class Source:
    """A folder's absolute path, or a Hub repository and its commit."""

    location: str
    revision: str | None = None

    def __str__(self) -> str:
        return f"{self.location}@{self.revision}" if self.revision else self.location

    def fetch(self, name: str) -> Path:
        """Return a file's local path, downloading it first if it is on the Hub."""
        if self.revision is None:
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


def open_source(data: Data, official: Source, index: str) -> Source:
    """Resolve ``--data``, pinning a Hub branch or tag to the commit that it names now.

    Args:
        data: A folder, ``owner/name`` with an optional ``@revision``, or None.
        official: The default. Its repository without a revision means its pinned commit too.
        index: The file that lists the release's items. No other file is touched.
    """
    if data is None:
        return official
    folder = Path(data).expanduser()
    if folder.is_dir():
        if not (folder / index).is_file():
            raise InputError(
                f"{folder} has no {index}. Give the top folder of a release; "
                "if it is being generated, finish `vocaleval data generate` first."
            )
        return Source(str(folder.resolve()))
    match = _REPOSITORY.fullmatch(data) if isinstance(data, str) else None
    if match is None or folder.exists():
        raise InputError(
            f"{data} is not a folder. Give the folder that holds {index}, "
            "or a Hub dataset as owner/name[@revision]."
        )
    repo, revision = match.groups()
    if repo == official.location and revision is None:
        return official
    # Files land in snapshots/<commit>/, so fetching one also tells the commit, even offline.
    path = Source(repo, revision or "main").fetch(index)
    return Source(repo, path.parents[len(PurePosixPath(index).parts) - 1].name)


def inside_release(name: str, where: str) -> str:
    """Check that a listed file name cannot point outside its release."""
    name = name.replace("\\", "/").removeprefix("./")
    if name.startswith("/") or name[1:3] == ":/" or ".." in name.split("/"):
        raise InputError(
            f"{where}: {name!r} points outside the release. Give a path below its top folder."
        )
    return name
