"""Reading a set in VocalGrad's layout, and knowing the official one when we see it."""

from collections.abc import Sequence
from functools import cache
from itertools import cycle, product
from typing import Any

from vocaleval._errors import InputError
from vocaleval._util.files import check_format, read_json
from vocaleval.loaders.dataset import AudioFile, Dataset, Item, fingerprint, index_items
from vocaleval.loaders.sources import Data, Source, inside_release, open_source
from vocaleval.loaders.tables import Row, from_text_cell, normalise_name, read_table
from vocaleval.metrics.vocalgrad import DECREASE, INCREASE, LABELS, gold_label

OFFICIAL = Source("ynklab/vocalgrad", "00e66e7aef76a453b3c98eeadd6c7ca7ced0cf78")
CREDIT = (
    "VocalGrad is by Koki Ryu and Hitomi Yanaka (CC BY 4.0). Its audio is modified from the "
    "CSTR VCTK Corpus (doi:10.7488/ds/2645)."
)

QUESTION = "Does the {attribute} {0} or {1} over time?"

INDEX = "metadata.csv"
SUMMARY = "metadata/summary.json"
GENERATED_FORMAT_VERSION = 1
BEEP = "beep_"  # How the names of the beep set's sources start.

#: The benchmark's own attributes, from which the official index is built.
CATEGORIES = (
    "volume",
    "speaking_speed",
    "voice_pitch",
    "background_noise",
    "audio_distortion",
    "audio_roughness",
    "voice_clarity",
    "voice_vibration",
    "echo",
)
TIERS = ("low", "mid", "high")
CURVES = ("linear", "quad_first_flat", "quad_last_flat", "jump")
DIRECTIONS = {"up": INCREASE, "down": DECREASE}
#: The (tier, curve, direction) of a source's 24 clips in one category, in the release's order.
CONDITIONS = tuple(product(TIERS, CURVES, DIRECTIONS))

_REQUIRED = ("file_name", "category", "benchmark_clip_id", "label")
_NUMBERS = ("duration_sec", "onset_sec", "offset_sec")

# The VCTK utterances behind the official release, two per speaker. Every id and label follows
# from them, so scoring needs no download.
_OFFICIAL_SOURCES = """
p226_106 p226_161 p230_191 p230_417 p236_007 p236_124 p239_034 p239_291 p241_016 p241_296
p244_293 p244_388 p246_012 p246_257 p247_073 p247_417 p249_147 p249_149 p253_262 p253_294
p254_272 p254_314 p255_016 p255_171 p256_041 p256_124 p258_154 p258_305 p259_044 p259_114
p260_022 p260_282 p262_080 p262_244 p264_068 p264_265 p265_123 p265_135 p276_199 p276_392
p277_200 p277_386 p278_044 p278_376 p281_223 p281_439 p283_218 p283_334 p284_195 p284_317
p285_182 p285_196 p286_024 p286_467 p292_053 p292_118 p297_094 p297_276 p298_357 p298_363
p300_184 p300_258 p301_210 p301_352 p305_360 p305_379 p306_136 p306_282 p310_046 p310_178
p316_069 p316_291 p317_211 p317_296 p326_267 p326_292 p329_152 p329_338 p333_109 p333_411
p334_235 p334_369 p336_002 p336_130 p339_254 p339_299 p341_350 p341_404 p360_123 p360_344
p362_256 p362_335 p363_366 p363_423 p364_036 p364_201 p374_012 p374_100 p376_133 p376_161
"""
TEST_SPEAKERS = frozenset(source.partition("_")[0] for source in _OFFICIAL_SOURCES.split())


def prompt(category: str) -> str:
    """Return the text that the authors' evaluator sends."""
    question = QUESTION.format(*LABELS, attribute=category.replace("_", " "))
    return f"{question}\n\n{instruction(LABELS)}"


def instruction(words: Sequence[str]) -> str:
    """Return the sentence that follows every question."""
    *others, last = (f'"{word}"' for word in words)
    return f"Answer with only one word: {', '.join(others)} or {last}."


def clip_id(item: str, source: str, tier: str, curve: str, direction: str) -> str:
    """Return a ``benchmark_clip_id``. All nine categories share the same ones."""
    return f"{item}__{source}__{curve}__{tier}__{direction}"


def item_id(category: str, benchmark_clip_id: str) -> str:
    """Return the id that is unique across categories."""
    return f"{category}__{benchmark_clip_id}"


def source_file(source_clip_id: str) -> str:
    """Return where a generated set keeps one of its sources."""
    return f"sources/{source_clip_id}.flac"


def open_release(data: Data = None) -> Dataset:
    """Read a release's ``metadata.csv``. No audio is touched and no folder is listed."""
    source, _ = open_source(data, OFFICIAL, INDEX)
    generated = source != OFFICIAL and _is_generated(source)
    rows = read_table(source.fetch(INDEX), [[name] for name in _REQUIRED])
    for row in rows if generated else ():
        row.values.update({name: from_text_cell(cell) for name, cell in row.values.items()})
    items = index_items(rows, _item)

    official = official_index()
    same = fingerprint(items, "label") == official.fingerprint
    if generated:
        difference = "it was made by `vocaleval data generate`"
    elif not same:
        difference = f"its {len(items):,} ids and labels are not the official 21,600"
    elif source.location == OFFICIAL.location and source != OFFICIAL:
        difference = f"it is not at the pinned revision {str(OFFICIAL.revision)[:7]}"
    else:
        return Dataset(source, items, official.fingerprint, None)
    return Dataset(source, items, fingerprint(items, "label", *_NUMBERS), difference)


@cache
def official_index() -> Dataset:
    """Return the official ids and labels, without their audio."""
    clips = []
    for index, source in enumerate(_OFFICIAL_SOURCES.split()):
        speaker = source.partition("_")[0]
        for tier, curve, direction in CONDITIONS:
            name = clip_id(f"{speaker}_0{index % 2 + 1}", source, tier, curve, direction)
            columns = {"tier": tier, "curve": curve, "direction": direction}
            clips.append((name, columns | {"label": DIRECTIONS[direction], "speaker_id": speaker}))
    items = [
        Item(item_id(category, name), (), {"category": category, **columns})
        for category in CATEGORIES
        for name, columns in clips
    ]
    return Dataset(OFFICIAL, items, fingerprint(items, "label"), None)


@cache
def human_study_ids() -> frozenset[str]:
    """Return the ids of the clips that the authors' listeners heard: one for each speaker.

    The speakers take the tiers, the curves and the directions in turn, alike in all categories.
    """
    turns = zip(
        _OFFICIAL_SOURCES.split()[::2], *map(cycle, (TIERS, CURVES, DIRECTIONS)), strict=False
    )
    clips = [clip_id(f"{source.partition('_')[0]}_01", source, *own) for source, *own in turns]
    return frozenset(item_id(category, clip) for category in CATEGORIES for clip in clips)


def _item(row: Row) -> Item:
    columns: dict[str, Any] = {name: str(cell).strip() for name, cell in row.values.items()}
    for name in _REQUIRED:
        row.needed(name)
    if "source_text" in columns:
        columns["source_text"] = row.values["source_text"]
    for name in columns.keys() & {"category", "tier", "curve", "direction"}:
        columns[name] = normalise_name(columns[name])
    for name in columns.keys() & _NUMBERS:
        columns[name] = row.seconds(name)
    label = gold_label(columns.pop("label"), row.where)
    if DIRECTIONS.get(columns.get("direction", ""), label) != label:
        raise InputError(
            f"{row.where}: the label {label!r} contradicts the direction "
            f"{columns['direction']!r}. Correct one of them."
        )
    return Item(
        item_id(columns["category"], columns["benchmark_clip_id"]),
        (AudioFile(inside_release(columns["file_name"], row.where)),),
        {"label": label, **columns},
        seconds=columns.get("duration_sec"),
    )


def _is_generated(source: Source) -> bool:
    path = source.find(SUMMARY)
    if path is None or (summary := read_json(path)).get("generator") != "vocaleval":
        return False
    check_format(summary, GENERATED_FORMAT_VERSION, path)
    return True
