"""``responses.jsonl``: appended to as replies arrive, and never holding an id twice."""

import json
import logging
import os
import time
import uuid
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from vocaleval._errors import InputError, RunError
from vocaleval._util.files import write_atomically
from vocaleval.evaluation.core.requests import RESPONSE_KEYS, Response
from vocaleval.metrics.limits import value_too_deep

_log = logging.getLogger("vocaleval")

_SYNC_SECONDS = 1.0


class Journal:
    """A run's rows by id. Without a path they are kept in memory alone.

    They include the rows in its ranks' own journals, which the next rewrite takes in.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._file: BinaryIO | None = None
        self._synced = 0.0
        self.rows: dict[str, Response] = {}
        self._parts: list[Path] = []
        if path:
            self.reload()

    def reload(self) -> None:
        """Read the files again."""
        assert self.path
        self._parts = rank_journals(self.path)
        self.rows = _read(self.path)
        for part in self._parts:
            self.rows |= {k: row for k, row in _read(part).items() if not self.has_reply(k)}

    def create_parts(self, count: int) -> Sequence[Path | None]:
        """Create an empty journal for each of so many ranks, and return their paths."""
        if self.path is None:
            return [None] * count
        # So that a rank which outlives its launch cannot write into a later one.
        launch = uuid.uuid4().hex[:8]
        parts = [self.path.with_stem(f"{self.path.stem}.rank{n}-{launch}") for n in range(count)]
        for part in parts:
            part.touch()
        return parts

    @property
    def replies(self) -> list[Response]:
        """The rows that did not fail."""
        return [row for row in self.rows.values() if not row.failed]

    def has_reply(self, item_id: str) -> bool:
        """Tell whether an item is finished. One that failed is not."""
        return item_id in self.rows and not self.rows[item_id].failed

    def forget(self, ids: Collection[str]) -> None:
        """Drop rows that are about to be asked again, and any line that a crash cut short."""
        self.rewrite(row for row in self.rows.values() if row.id not in ids)

    def take_failures(self, ids: Iterable[str]) -> dict[str, Response]:
        """Drop and return the failed rows among those that are about to be asked again."""
        rows = filter(None, map(self.rows.get, ids))
        failures = {row.id: row for row in rows if row.failed}
        self.forget(failures)
        return failures

    def extend(self, rows: Sequence[Response]) -> None:
        """Store several rows in one step, in place of any earlier rows with the same ids."""
        self.rewrite([*self.rows.values(), *rows])

    def append(self, row: Response) -> None:
        """Store a row. It survives the process at once, and a power cut within a second."""
        self.rows[row.key] = row
        if self.path is None:
            return
        try:
            self._file = self._file or self.path.open("ab", buffering=0)
            line = _line(row)
            while line:
                line = line[self._file.write(line) :]
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        except OSError as error:
            raise RunError(
                f"Cannot write to {self.path}: {error.strerror}. Make room and rerun to "
                "resume; the replies stored so far are kept."
            ) from None

    def sort(self, ids: Iterable[str]) -> None:
        """Put the rows in the data's order. Rows of other ids stay, at the end."""
        rank = {name: position for position, name in enumerate(ids)}
        ordered = sorted(self.rows, key=lambda name: rank.get(name, len(rank)))
        if self._parts or ordered != list(self.rows):
            self.rewrite([self.rows[name] for name in ordered])

    def close(self) -> None:
        """Release the file."""
        if self._file:
            with suppress(OSError):  # Every row is written already.
                os.fsync(self._file.fileno())
            self._file.close()
            self._file = None

    def rewrite(self, rows: Iterable[Response]) -> None:
        """Replace all the rows, in one step."""
        self.close()
        self.rows = {row.key: row for row in rows}
        if self.path:
            write_atomically(self.path, map(_line, self.rows.values()))
        while self._parts:
            self._parts.pop().unlink(missing_ok=True)


def rank_journals(path: Path) -> list[Path]:
    """Find the ranks' journals beside the run's own."""
    return sorted(path.parent.glob(f"{path.stem}.rank*{path.suffix}"))


def _read(path: Path) -> dict[str, Response]:
    """Read every complete row. Only the last line may be damaged, as a crash leaves it."""
    rows: dict[str, Response] = {}
    damaged = None
    with suppress(FileNotFoundError, NotADirectoryError), path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            if damaged:
                raise InputError(
                    f"{path}, line {damaged}: this is not a row of replies. Delete the line, and "
                    "the next run will ask its clip again."
                )
            if (row := _parse(line)) is None:
                damaged = number
            elif rows.setdefault(row.key, row) is not row:
                raise InputError(f"{path}, line {number}: duplicate id {row.id!r}. Delete one row.")
    if damaged:
        _log.warning("%s ends in half a row, which is left out.", path)
    return rows


def _parse(line: bytes) -> Response | None:
    try:
        values = json.loads(line)
        row = Response(**{name: values[name] for name in RESPONSE_KEYS if name in values})
    except (ValueError, TypeError, RecursionError):
        return None
    if value_too_deep(values):
        return None
    if not isinstance(row.id, str) or not isinstance(row.response, str | None):
        return None
    return replace(row, error="No reply.") if row.response is None and not row.failed else row


def _line(row: Response) -> bytes:
    # ASCII only, so that no reader can split a row at a Unicode line separator.
    return json.dumps(row.stored()).encode() + b"\n"
