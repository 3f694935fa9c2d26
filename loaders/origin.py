"""What ``load_dataset`` notes in its rows, so that they can be compared with their release."""

from dataclasses import dataclass
from typing import Any


def is_rows(data: object) -> bool:
    """Tell whether ``data`` is a ``datasets`` set or stream, or a dict of their splits."""
    return any(kind.__module__.startswith("datasets.") for kind in type(data).__mro__)


@dataclass(frozen=True)
class Origin:
    """The task and protocol that rows were loaded for, where from, and the task's choices."""

    task: str
    protocol: str
    source: str
    choices: list[str]

    def mark(self, info: Any) -> None:
        """Note it in a ``DatasetInfo``, which transformations and ``save_to_disk`` keep."""
        note = {"task": self.task, "protocol": self.protocol, "choices": self.choices}
        info.download_checksums = {self.source: note}

    @classmethod
    def of(cls, data: Any) -> "Origin | None":
        """Return the origin of rows from ``load_dataset``, and None for any other data."""
        notes = getattr(getattr(data, "info", None), "download_checksums", None) or {}
        for source, note in notes.items():
            if isinstance(note, dict) and note.keys() == {"task", "protocol", "choices"}:
                return cls(source=source, **note)
        return None
