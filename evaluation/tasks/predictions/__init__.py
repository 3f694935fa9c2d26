"""From files of predictions, whichever tool wrote them, to each model's ``Predictions``.

A task's ``Formats`` reads its own columns with the helpers here. ``runs/rescoring.py`` scores
what was read.
"""

from vocaleval.evaluation.tasks.predictions.files import export_folder, find_files, read_files
from vocaleval.evaluation.tasks.predictions.models import read_each_model
from vocaleval.evaluation.tasks.predictions.rows import (
    is_set,
    read_response,
    require_gold,
    require_known,
)
from vocaleval.evaluation.tasks.predictions.settings import (
    decoding_of,
    exported_deviations,
    heard_columns,
    lengths,
    settings_in,
    unofficial_settings,
)
from vocaleval.evaluation.tasks.predictions.standard import standard_formats

__all__ = [
    "decoding_of",
    "export_folder",
    "exported_deviations",
    "find_files",
    "heard_columns",
    "is_set",
    "lengths",
    "read_each_model",
    "read_files",
    "read_response",
    "require_gold",
    "require_known",
    "settings_in",
    "standard_formats",
    "unofficial_settings",
]
