"""A user's own labelled recordings, in three layouts: a table, label subfolders, a ``Dataset``.

``layouts`` tells which one the data has. Each gives a ``Listing``, from which ``items`` makes
items with checked ids and labels.
"""

from vocaleval.loaders.labelled.items import Labelled, item_column, read_labelled
from vocaleval.loaders.labelled.layouts import resolve_data
from vocaleval.loaders.labelled.listing import Columns
from vocaleval.loaders.labelled.splits import NoSplitsError, choose_split

__all__ = [
    "Columns",
    "Labelled",
    "NoSplitsError",
    "choose_split",
    "item_column",
    "read_labelled",
    "resolve_data",
]
