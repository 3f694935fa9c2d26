"""The training stream. An example depends only on the seed and on its place in the sequence."""

import copy
import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product
from numbers import Real
from pathlib import Path
from typing import Any

import datasets
import numpy as np
from datasets.iterable_dataset import _BaseExamplesIterable

from vocaleval import _compat
from vocaleval._errors import InputError, whole_number
from vocaleval._util import launch
from vocaleval.dataset_scripts.training.corpora import (
    Corpus,
    CorpusTurn,
    corpus_of,
    corpus_of_files,
)
from vocaleval.dataset_scripts.training.prompts import PromptVariation
from vocaleval.dataset_scripts.vocalgrad.attribute import Attribute
from vocaleval.dataset_scripts.vocalgrad.attributes import chosen_attributes
from vocaleval.dataset_scripts.vocalgrad.clips import Speech
from vocaleval.dataset_scripts.vocalgrad.speech import SpeechFile
from vocaleval.loaders import vocalgrad
from vocaleval.loaders.hf_audio import Audio

_log = logging.getLogger("vocaleval")

# The stream divides evenly among any number of readers. `datasets` and accelerate ask how many
# shards there are to decide whether it does, so this is a number that most others divide.
_SHARDS = 20_160
_MAX_UNUSABLE = 200
_TEXT = ("id", "prompt", "label", "category", "tier", "curve", "direction", "speaker_id")


def training_data(
    speech: Any = None,
    *,
    category: str | Attribute | Sequence[str | Attribute] | None = None,
    seed: int = 0,
    max_seconds: float = 8.0,
    synthetic_voices: int = 0,
    include_test_speakers: bool = False,
    audio_column: str = "audio",
    metadata: str | os.PathLike[str] | None = None,
    vary_wording: bool = False,
    vary_order: bool = False,
) -> Any:
    """Turn speech into an endless ``datasets.IterableDataset`` of VocalGrad examples.

    Rows have ``id``, ``audio``, ``prompt`` and ``label``, as ``load_dataset``'s do, and
    ``category``, ``tier``, ``curve``, ``direction`` and ``speaker_id``. Each clip is followed by
    its twin in the other direction. DataLoader workers and a launcher's ranks each get their own
    part, and ``state_dict`` and ``load_state_dict`` resume it.

    Args:
        speech: A folder, or a ``Dataset`` or ``IterableDataset`` with an audio column.
        category: One of VocalGrad's categories or an ``Attribute``, or several. Default: all nine.
        seed: Fixes the order, the crops, the noise and the prompts.
        max_seconds: A longer recording is cropped at random to this.
        synthetic_voices: Add so many voices that say syllables, and no words.
        include_test_speakers: Keep the benchmark's own 50 speakers, who are otherwise left out.
        audio_column: The dataset's column of audio.
        metadata: For a folder, a table with ``file_name`` and ``speaker``.
        vary_wording: Draw each prompt from 18 wordings, of which one is the official prompt.
        vary_order: Name "decrease" before "increase" in half the prompts, at random.

    Raises:
        InputError: An argument is wrong, or there is no usable speech.

    Examples:
        >>> rows = vocaleval.training_data(synthetic_voices=2, category="volume")
        >>> sorted(row["label"] for row in rows.take(2))
        ['decrease', 'increase']
    """
    attributes = chosen_attributes(category)
    if isinstance(max_seconds, bool) or not isinstance(max_seconds, Real) or not max_seconds >= 1:
        raise InputError(f"max_seconds is {max_seconds!r}. Give 1 or more.")
    voices = whole_number("synthetic_voices", synthetic_voices, least=0) or 0
    table = None if metadata is None else Path(metadata).expanduser()
    settings = _StreamSettings(
        corpus_of(speech, voices, audio_column, table, include_test_speakers),
        tuple(product(attributes, vocalgrad.TIERS, vocalgrad.CURVES)),
        whole_number("seed", seed, least=0) or 0,
        float(max_seconds),
        PromptVariation(vary_wording, vary_order),
    )
    info = datasets.DatasetInfo(description="Generated VocalGrad examples.", features=_features())
    examples = _GeneratedRows(settings, launch.rank(), launch.world_size())
    stream = datasets.IterableDataset(examples, info=info, split=datasets.Split.TRAIN)
    stream.is_endless = True  # `run` refuses it at once. `take` returns a stream without this.
    return stream


def pairs_of(
    recordings: Sequence[SpeechFile],
    attributes: Sequence[Attribute],
    seed: int,
    max_seconds: float,
    voices: int,
) -> Callable[[int], list[dict[str, Any]]]:
    """Return a function from a number to that pair of rows of these recordings' stream."""
    conditions = tuple(product(attributes, vocalgrad.TIERS, vocalgrad.CURVES))
    corpus, prompts = corpus_of_files(recordings, voices), PromptVariation(False, False)
    settings = _StreamSettings(corpus, conditions, seed, max_seconds, prompts)

    def pair(number: int) -> list[dict[str, Any]]:
        # In place of speech that is unusable comes a turn that no other pair has.
        rows = _GeneratedRows(settings, number, 1 << 32)
        return [row for _, row in islice(rows, 2)]

    return pair


def _features() -> Any:
    text = dict.fromkeys(_TEXT, datasets.Value("string"))
    return datasets.Features({**text, "audio": Audio(decode=False)})


@dataclass(frozen=True)
class _StreamSettings:
    corpus: Corpus
    conditions: tuple[tuple[Attribute, str, str], ...]
    seed: int
    max_seconds: float
    prompts: PromptVariation
    reported: set[int] = field(default_factory=set)  # The recordings that were said to be unusable.

    def __deepcopy__(self, memo: object) -> "_StreamSettings":
        return self

    def twins(self, turn: CorpusTurn) -> Iterator[dict[str, Any]]:
        """Make both directions. A recording meets every condition before it meets one again."""
        lap, place, utterance = turn
        cycle, at = divmod(lap, len(self.conditions))
        order = np.random.default_rng([self.seed, place, cycle, 1]).permutation(
            len(self.conditions)
        )
        attribute, tier, curve = self.conditions[order[at]]
        category = attribute.name
        clip = utterance.read()
        if math.isfinite(spare := clip.duration_seconds - self.max_seconds) and spare > 0:
            start = np.random.default_rng([self.seed, place, lap, 2]).uniform(0, spare)
            clip = clip.between(start, start + self.max_seconds)
        source = Speech.of(clip, utterance.name)
        # Twins share a prompt, so that only the audio tells them apart.
        prompt = self.prompts.draw(category, np.random.default_rng([self.seed, place, lap, 3]))
        for direction, label in vocalgrad.DIRECTIONS.items():
            item = f"{self.seed}-{lap}-{place}"
            name = vocalgrad.clip_id(item, utterance.name, tier, curve, direction)
            values = [vocalgrad.item_id(category, name), prompt, label]
            values += [category, tier, curve, direction, utterance.speaker]
            wav = source.changed(attribute, tier, curve, direction, name).wav_16_bit()
            yield dict(zip(_TEXT, values, strict=True)) | {"audio": {"bytes": wav, "path": None}}


class _GeneratedRows(_BaseExamplesIterable):  # type: ignore[misc]
    """Every ``step``-th turn of the corpus from ``offset`` on. Its state is how far it has come."""

    is_typed, sleep_on_threads_shutdown, num_shards = True, False, _SHARDS
    n_shards = num_shards  # Its name in datasets 3.0.

    def __init__(self, settings: _StreamSettings, offset: int, step: int) -> None:
        super().__init__()
        self._settings, self._offset, self._step = settings, offset, step

    @property
    def features(self) -> Any:
        return _features()

    def _init_state_dict(self) -> dict[str, Any]:
        self._state_dict: dict[str, Any] = {"clips": 0, "type": "vocaleval"}
        return self._state_dict

    def __iter__(self) -> Iterator[tuple[str, dict[str, Any]]]:
        state, settings = self._state_dict or {"clips": 0}, self._settings
        done, skip = divmod(state["clips"], 2)
        turns = settings.corpus.turns(settings.seed, self._offset + done * self._step, self._step)
        reported, in_a_row = settings.reported, 0
        for number, turn in enumerate(turns, done):
            try:
                twins = list(settings.twins(turn))
            except InputError as error:
                if (in_a_row := in_a_row + 1) >= _MAX_UNUSABLE:
                    raise InputError(f"None of the speech is usable. The last: {error}") from None
                if turn[1] not in reported:
                    reported.add(turn[1])
                    _log.warning("Skipped: %s", error)
                continue
            for at, row in list(enumerate(twins))[skip if number == done else 0 :]:
                state["clips"], in_a_row = 2 * number + at + 1, 0
                yield row["id"], row

    def shard_data_sources(self, *arguments: Any, **keywords: Any) -> Any:
        num_shards, index = _compat.shard_request(*arguments, **keywords)
        return _GeneratedRows(
            self._settings, self._offset + index * self._step, self._step * num_shards
        )

    def shuffle_data_sources(self, generator: Any) -> Any:
        seed = int(copy.deepcopy(generator).integers(1 << 31)) + self._settings.seed
        return _GeneratedRows(replace(self._settings, seed=seed), self._offset, self._step)

    def reshard_data_sources(self) -> Any:
        return self
