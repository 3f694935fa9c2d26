"""The items of the protocols that do not ask each clip exactly once."""

import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util.files import name_key, walk_files
from vocaleval.loaders import vocalgrad
from vocaleval.loaders.dataset import AudioFile, Dataset, Item
from vocaleval.loaders.speakers import clusters_of
from vocaleval.loaders.suffixes import AUDIO_SUFFIXES
from vocaleval.metrics.vocalgrad import LABELS

#: By name: the category, the question, and the words for up and for down.
PARAPHRASES = {
    "rise_fall": (
        "volume",
        "Does the loudness {0} or {1} as the audio progresses?",
        "rise",
        "fall",
    ),
    "intensity_increase_decrease": (
        "volume",
        "Does the sound intensity {0} or {1} throughout the recording?",
        *LABELS,
    ),
    "intensity_increasing_decreasing": (
        "volume",
        "Is the audio intensity {0} or {1} over time?",
        "increasing",
        "decreasing",
    ),
    "tone_rise_fall": ("voice_pitch", "Does the tone {0} or {1} over time?", "rise", "fall"),
    "frequency_upward_downward": (
        "voice_pitch",
        "Does the sound frequency change {0} or {1} over time?",
        "upward",
        "downward",
    ),
    "frequency_rise_decline": (
        "voice_pitch",
        "Over time, does the frequency of the voice {0} or {1}?",
        "rise",
        "decline",
    ),
    "pace_faster_slower": (
        "speaking_speed",
        "Does the pace of speech become {0} or {1} over time?",
        "faster",
        "slower",
    ),
    "tempo_increase_decrease": (
        "speaking_speed",
        "Does the speech tempo {0} or {1} with time?",
        *LABELS,
    ),
    "delivery_accelerate_decelerate": (
        "speaking_speed",
        "Does the pace of delivery {0} or {1} over time?",
        "accelerate",
        "decelerate",
    ),
}
_EXAMPLES_PER_LABEL = 2
_GENERATE = "vocaleval data generate vocalgrad"


@dataclass(frozen=True)
class ExtraAudio:
    """Where to find the audio that the release lacks. Scoring does not need it."""

    is_needed: bool
    audio_dirs: Sequence[Path] = ()
    examples: Path | None = None


def paraphrased(dataset: Dataset, _: ExtraAudio) -> list[Item]:
    """Ask each clip of three categories in three other ways."""
    items = [
        _asked(item, name, prompt_variant=name, answer_words=list(words))
        for name, (category, _, *words) in PARAPHRASES.items()
        for item in dataset.items
        if item.columns["category"] == category
    ]
    if not items:
        raise InputError(
            f"{dataset.source} has no volume, voice_pitch or speaking_speed, which are all that "
            "have paraphrases. Generate one of them."
        )
    return items


def crossed(dataset: Dataset, _: ExtraAudio) -> list[Item]:
    """Ask all nine questions about each clip, which keeps its own label."""
    return [
        _asked(item, asked, actual_attribute=item.columns["category"], prompt_attribute=asked)
        for asked in vocalgrad.CATEGORIES
        for item in dataset.items
    ]


def with_sources(
    dataset: Dataset, extra: ExtraAudio, unchanged: str, changed: str | None = None
) -> list[Item]:
    """Add the unmodified sources to each category, and give each kind of clip its label."""
    clips = [
        replace(
            item,
            columns=item.columns
            | {"label": changed or item.columns["label"], "sample_origin": "augmented"},
        )
        for item in dataset.items
    ]
    return [*clips, *_sources(dataset, extra, unchanged)]


def sources_alone(dataset: Dataset, extra: ExtraAudio) -> list[Item]:
    """Ask each category's question about the unmodified sources, where it has no answer."""
    return _sources(dataset, extra, None)


def beeps(dataset: Dataset, _: ExtraAudio) -> list[Item]:
    """Check that the data is the beep set."""
    if not all(_source_id(item).startswith(vocalgrad.BEEP) for item in dataset.items):
        raise InputError(
            f"The beep set is not on the Hub, and {dataset.source} is not one. Make it with "
            f"`{_GENERATE} --beeps --out beeps`, and pass {option('data', 'beeps')}."
        )
    return dataset.items


def with_examples(dataset: Dataset, extra: ExtraAudio) -> list[Item]:
    """Put four labelled clips of the same category before each one, drawn as the authors do."""
    if not extra.is_needed:
        return dataset.items
    pool, items = _example_pool(dataset, extra.examples), []
    for item in dataset.items:
        category, clip = item.columns["category"], _clip_id(item)
        if any(len(pool.get((category, label), ())) < _EXAMPLES_PER_LABEL for label in LABELS):
            raise InputError(
                f"The examples have too few clips of {category} from speakers that the data lacks. "
                f"Make them from other speakers' speech with `{_GENERATE}`."
            )
        seed = hashlib.sha256(f"1234:{category}:{clip}".encode()).digest()[:8]
        draw = random.Random(int.from_bytes(seed, "big"))
        shots = [
            e for label in LABELS for e in draw.sample(pool[category, label], _EXAMPLES_PER_LABEL)
        ]
        draw.shuffle(shots)
        shown = [{"id": shot.id, "label": shot.columns["label"]} for shot in shots]
        lengths = [entry.seconds for entry in (*shots, item)]
        items.append(
            Item(
                item.id,
                tuple(entry.audio[0] for entry in (*shots, item)),
                item.columns | {"fewshot": shown},
                seconds=None if None in lengths else sum(filter(None, lengths)),
            )
        )
    return items


def _asked(item: Item, prefix: str, **columns: Any) -> Item:
    return replace(item, id=f"{prefix}__{item.id}", columns=item.columns | columns)


def _clip_id(item: Item) -> str:
    return item.id.removeprefix(f"{item.columns['category']}__")


def _source_id(item: Item) -> str:
    parts = _clip_id(item).split("__")
    return str(item.columns.get("source_clip_id") or parts[min(1, len(parts) - 1)])


def _sources(dataset: Dataset, extra: ExtraAudio, label: str | None) -> list[Item]:
    clips = {(item.columns["category"], _source_id(item)): item for item in dataset.items}
    files = _source_files(dataset, {name for _, name in clips}, extra) if extra.is_needed else {}
    return [
        Item(
            vocalgrad.item_id(category, name),
            (AudioFile(files[name]),) if files else (),
            {
                "label": label,
                "category": category,
                "sample_origin": "source",
                "benchmark_clip_id": name,
                "source_clip_id": name,
                "speaker_id": clip.columns.get("speaker_id"),
                "test_item_id": _clip_id(clip).partition("__")[0],
            },
        )
        for (category, name), clip in clips.items()
    ]


def _source_files(dataset: Dataset, names: set[str], extra: ExtraAudio) -> dict[str, str]:
    paths: list[Path] = []
    for folder in extra.audio_dirs:
        if not folder.is_dir():
            raise InputError(
                f"{folder} is not a folder. Give {option('audio_dir')} a folder of audio."
            )
        paths += (path for path in walk_files(folder) if path.suffix.lower() in AUDIO_SUFFIXES)
    supplied: dict[str, str] = {}
    # Of two copies of a source, the lossless one is played.
    for path in sorted(paths, key=lambda path: path.suffix.lower() not in (".wav", ".flac")):
        supplied.setdefault(name_key(path.stem), str(path.resolve()))
    files = {}
    for name in sorted(names):
        own = vocalgrad.source_file(name)
        if found := supplied.get(name_key(name)):
            files[name] = found
        elif dataset.difference and dataset.source.find(own):
            files[name] = own
        else:
            raise InputError(
                f"This variant plays the unmodified sources, and {dataset.source} lacks {name}. "
                f"A set from `{_GENERATE} --speech DIR --out SET` has them; repeat that command to "
                "add them to an older set. Or pass a folder that has them, such as VCTK's wav48, "
                f"as {option('audio_dir')}."
            )
    return files


def _example_pool(dataset: Dataset, folder: Path | None) -> dict[tuple[str, str], list[Item]]:
    """Return the examples by category and label. None shares a speaker with the data."""
    beside = Path(dataset.source.location).with_name("train")
    if folder is None and not dataset.source.revision and (beside / vocalgrad.INDEX).is_file():
        folder = beside
    if folder and (folder / "train" / vocalgrad.INDEX).is_file():
        folder = folder / "train"
    if folder is None or not folder.is_dir():
        raise InputError(
            "Few-shot examples come from a training set, which the Hub lacks. Make one with "
            f"`{_GENERATE} --speech DIR --splits --out SETS`, and pass "
            f"{option('examples', 'SETS/train')}."
        )
    examples, pool = vocalgrad.open_release(folder), {}  # type: ignore[var-annotated]
    tested = {link for links in clusters_of(dataset.items, held_out=True).links for link in links}
    for item, links in zip(
        examples.items, clusters_of(examples.items, held_out=True).links, strict=True
    ):
        if tested.isdisjoint(links):
            audio = (AudioFile(str(examples.source.fetch(item.files[0]))),)
            key = (item.columns["category"], item.columns["label"])
            pool.setdefault(key, []).append(replace(item, audio=audio))
    return pool
