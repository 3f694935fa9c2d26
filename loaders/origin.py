"""What ``load_dataset`` notes in its rows, so that they can be compared with their release."""

from dataclasses import dataclass
from typing import Any


def is_rows(data: object) -> bool:
    """Tell whether ``data`` is a ``datasets`` set or stream, or a dict of their splits."""
    return any(kind.__module__.startswith("datasets.") for kind in type(data).__mro__)


@dataclass(frozen=True)
class Origin:
    """The task that rows were loaded for, where from, and its choices. It proves nothing."""

    task: str
    source: str
    choices: list[str]

    def mark(self, info: Any) -> None:
        """Note it in a ``DatasetInfo``, which transformations and ``save_to_disk`` keep."""
        info.download_checksums = {self.source: {"task": self.task, "choices": self.choices}}

    @classmethod
    def of(cls, data: Any) -> "Origin | None":
        """Return the origin of rows from ``load_dataset``, and None for any other data."""
        notes = getattr(getattr(data, "info", None), "download_checksums", None) or {}
        for source, note in notes.items():
            if isinstance(note, dict) and note.keys() == {"task", "choices"}:
                return cls(note["task"], source, note["choices"])
        return None
