"""Reading a set in VocalAffectBench's layout."""

from collections import Counter

from vocaleval._errors import InputError, RunError
from vocaleval.loaders.dataset import AudioFile, Dataset, Item, fingerprint, index_items
from vocaleval.loaders.sources import Data, Source, inside_release, open_source
from vocaleval.loaders.tables import Row, read_table
from vocaleval.metrics.vocalaffect import LABELS, gold_label

OFFICIAL = Source("besimple-ai/vocal-affect-bench", "8d4165f514befc282dc20360b2d28522d9523413")
CREDIT = (
    "VocalAffectBench is by Debaupte, Baumgartner, Tai, Fan, Wang and Zhong. It is for testing "
    "only, and its audio's licence forbids voice cloning."
)

_INDEXES = ("data/metadata.jsonl", "data/audio-metadata.csv")


def open_release(data: Data = None) -> Dataset:
    """Read a release's index. Its file names are relative to the top folder, not to ``data/``."""
    source, index = open_source(data, OFFICIAL, *_INDEXES)
    rows = read_table(source.fetch(index), [["audio_id"], ["required_emotion"]])
    items = index_items(rows, _item)
    labels = fingerprint(items, "label")
    if Counter(item.columns["label"] for item in items) != dict.fromkeys(LABELS, 40):
        difference = f"its {len(items)} clips are not the official 280, forty to an emotion"
        return Dataset(source, items, labels, difference)
    return Dataset(source, items, labels, None if source == OFFICIAL else _difference(labels))


def _difference(labels: str) -> str | None:
    """Compare a copy's ids and labels with the Hub's, since no hash of them is published."""
    try:
        official = open_release().fingerprint
    except (InputError, RunError) as error:
        return f"its labels could not be compared with the Hub's. {error}".removesuffix(".")
    return None if labels == official else "its ids and labels are not the official ones"


def _item(row: Row) -> Item:
    name = row.needed("audio_id")
    label = gold_label(row.text("required_emotion"), row.where)
    file_name = inside_release(row.text("file_name") or f"audio/{name}.wav", row.where)
    seconds = row.seconds("duration_seconds")
    columns = row.values | {"label": label, "audio_id": name, "duration_seconds": seconds}
    return Item(name, (AudioFile(file_name),), columns, seconds=seconds)
