"""The documents of finished experiments, which a report shows beside runs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.storage import layout

# Each kind of document, and the key without which it cannot be shown.
_KINDS = {layout.AUDIT: "conditions", layout.PROBE: "verdicts", layout.THRESHOLDS: "thresholds"}


@dataclass
class Experiments:
    """Documents by their file's name, each kept once."""

    documents: dict[str, list[dict[str, Any]]] = field(
        default_factory=lambda: {name: [] for name in _KINDS}
    )

    def __len__(self) -> int:
        return sum(map(len, self.documents.values()))

    def add(self, name: str, document: dict[str, Any]) -> None:
        """Take one document."""
        if document not in self.documents[name]:
            self.documents[name].append(document)

    def add_folder(self, place: Path) -> bool:
        """Take the documents in a folder or in its subfolders, and tell whether there are any."""
        paths = [path for name in _KINDS for path in layout.find(place, name)]
        for path in paths:
            document = layout.read_document(path)
            if _KINDS[path.name] not in document:
                raise InputError(f"{path} has no {_KINDS[path.name]!r}. Restore the file.")
            self.add(path.name, document)
        return bool(paths)
