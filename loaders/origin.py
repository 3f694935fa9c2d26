"""Where rows from ``load_dataset`` came from, so that they can be compared with their release."""

import json
from dataclasses import dataclass
from typing import Any

_BUILDER = "vocaleval"
_CHOICES = "\n\nChoices: "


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
        """Describe it in a ``DatasetInfo``, which transformations and ``save_to_disk`` keep."""
        info.builder_name, info.homepage = _BUILDER, self.source
        info.dataset_name, info.config_name = self.task, self.protocol
        info.description += _CHOICES + json.dumps(self.choices)

    @classmethod
    def of(cls, data: Any) -> "Origin | None":
        """Return the origin of rows from ``load_dataset``, and None for any other data."""
        info: Any = getattr(data, "info", None)
        if getattr(info, "builder_name", None) != _BUILDER:
            return None
        try:
            choices = json.loads(info.description.partition(_CHOICES)[2])
        except ValueError:  # The user has rewritten the description.
            choices = []
        return cls(info.dataset_name, info.config_name, info.homepage, choices)
