"""``items.json``: the labels of a user's own task or rows, so that a run opens without its data."""

from pathlib import Path

from vocaleval._errors import InputError, describe
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.record import RunRecord, stored_source
from vocaleval.loaders.dataset import AudioFile, Dataset, Item


def write_items(folder: Path, dataset: Dataset) -> None:
    """Store each item's id, file names and columns. No audio is copied."""
    items = [{"id": i.id, "audio": i.files, "columns": i.columns} for i in dataset.items]
    about = {"difference": dataset.difference, "inventory": dataset.inventory}
    layout.write_document(folder / layout.ITEMS, about | {"items": items})


def read_items(folder: Path, record: RunRecord) -> Dataset:
    """Return the dataset as it was when the run was last executed."""
    document = layout.read_document(path := folder / layout.ITEMS)
    try:
        items = [
            Item(entry["id"], tuple(map(AudioFile, entry["audio"])), dict(entry["columns"]))
            for entry in document["items"]
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged ({describe(error)}). Rerun its command to rewrite it."
        ) from None
    return Dataset(
        stored_source(record),
        items,
        record["data"]["fingerprint"],
        document.get("difference", "it belongs to no benchmark"),
        tuple(document.get("inventory", ())),
    )
