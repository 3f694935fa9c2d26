import random
from collections import Counter
from itertools import islice

import pytest

import vocaleval
from support.releases import release_rows, write_release
from vocaleval.loaders.selection import balanced_order
from vocaleval.loaders.vocalgrad import CATEGORIES, official_index

FIELDS = ("category", "label", "tier", "curve")


def order(items, limit=None):
    return list(islice(balanced_order(items, FIELDS, "speaker_id"), limit))


def widest_gap(items, chosen, *fields):
    """The largest difference between two values' counts, over every prefix."""
    counts = dict.fromkeys({tuple(item.columns[f] for f in fields) for item in items}, 0)
    widest = 0
    for item in chosen:
        counts[tuple(item.columns[f] for f in fields)] += 1
        widest = max(widest, max(counts.values()) - min(counts.values()))
    return widest


@pytest.mark.parametrize("categories", range(1, 10))
def test_every_prefix_is_balanced(categories):
    items = official_index().in_categories(CATEGORIES[:categories])
    chosen = order(items, 500)
    for field in (*FIELDS, "speaker_id"):
        assert widest_gap(items, chosen, field) <= 1, field
    assert widest_gap(items, chosen, "category", "label") <= 1
    assert widest_gap(items, chosen, "speaker_id", "label") <= 2


def test_216_clips_hold_every_condition_once_and_no_curve_gives_the_label_away():
    items = official_index().items
    chosen = order(items, 216)
    assert set(Counter(tuple(item.columns[f] for f in FIELDS) for item in chosen).values()) == {1}
    assert widest_gap(items, chosen, "curve", "label") <= 2


def test_the_choice_is_nested_and_ignores_the_files_order():
    items = official_index().items
    shuffled = random.Random(0).sample(items, len(items))
    assert order(shuffled, 100) == order(items, 200)[:100]


def test_irregular_data_gives_every_item_once():
    items = random.Random(1).sample(official_index().items, 333)
    assert sorted(item.id for item in order(items)) == sorted(item.id for item in items)


def test_recordings_take_turns_where_the_speakers_are_unknown(tmp_path):
    """The generator leaves `speaker_id` empty for speech that names no speakers."""
    rows = release_rows(("volume",), [(f"s{n}_01", f"s{n}_001") for n in range(6)])
    rows = [row | {"speaker_id": "", "source_clip_id": row["speaker_id"]} for row in rows]
    data = write_release(tmp_path, rows)
    result = vocaleval.run("vocalgrad", "baseline:random", data=data, limit=6)["vocalgrad"]
    about = result.details["interval"]
    assert (about["clusters"], about["unit"]) == (6, "recordings")
