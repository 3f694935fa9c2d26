"""A folder of speech, split by speaker into VocalGrad clips to train on and to test on."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.dataset_scripts.training.stream import pairs_of
from vocaleval.dataset_scripts.vocalgrad import speech
from vocaleval.dataset_scripts.vocalgrad.attribute import Attribute
from vocaleval.dataset_scripts.vocalgrad.generate import generate_from
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.requests import Request
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.training.examples import Examples
from vocaleval.evaluation.training.recipe import Recipe
from vocaleval.loaders.audio import audio_hash, decode_clip, read_bytes
from vocaleval.loaders.dataset import AudioFile, Dataset, Item
from vocaleval.loaders.speakers import clusters_of

_log = logging.getLogger("vocaleval")

_EPOCH = 10_800  # The clips of one category that the authors train on.
_TEST_SOURCES = 50  # As in the benchmark.
_FOR_A_VERDICT = 6  # With fewer speakers, a paired test cannot reach p < 0.05.

_Files = Sequence[speech.SpeechFile]


@dataclass(frozen=True)
class SpeechSplit:
    """The recordings to train on, and those of the other speakers."""

    training: _Files
    held_out: _Files

    @classmethod
    def of(cls, folder: Path, metadata: Path | None, out: Path, tested: Dataset | None) -> Self:
        """Hold out the benchmark's speakers, and those of ``tested``, or else enough to test on."""
        recordings = speech.find_recordings(folder, metadata, out)
        if unknown := speech.unknown_speakers(recordings):
            raise InputError(f"An adapter is tested on speakers that it never heard. {unknown}")
        recordings = speech.with_copies_joined(recordings)
        held = {r.speaker for r in recordings if speech.is_test_speaker(r.speaker, r.path.stem)}
        if tested:
            held |= _speakers_in(tested, recordings)
        else:
            others = sorted({r.speaker for r in recordings} - held, key=digest)
            count = len(others) + len(held)
            wanted = max(1, round(count / 10), min(_FOR_A_VERDICT, count // 2))
            held.update(others[: max(0, wanted - len(held))])
        split = cls(
            [r for r in recordings if r.speaker not in held],
            [r for r in recordings if r.speaker in held],
        )
        if not split.training:
            raise InputError(
                f"Every speaker in {folder} is held out for the test, as VocalGrad's own always "
                f"are: {', '.join(sorted(held)):.200}. Add other speakers to train on."
            )
        return split

    @property
    def training_speakers(self) -> list[str]:
        """Who is trained on."""
        return sorted({recording.speaker for recording in self.training})

    def write_test_set(self, folder: Path, attributes: Sequence[Attribute]) -> Path:
        """Generate the held-out speakers' clips, or those that the folder lacks."""
        generate_from(self.held_out, folder, attributes, _TEST_SOURCES)
        return folder

    def examples(self, task: Task, attributes: Sequence[Attribute], recipe: Recipe) -> Examples:
        """Return minimal pairs that are made as they are needed, under the task's own prompts."""
        pair = pairs_of(
            self.training, attributes, recipe.seed, recipe.max_seconds, recipe.synthetic_voices
        )
        pair = functools.lru_cache(maxsize=1)(pair)

        def at(position: int) -> tuple[Request, str]:
            row = pair(position // 2)[position % 2]
            question = task.prompt.question(Item(row["id"], (AudioFile(row["id"]),), row))
            clip = decode_clip(row["audio"]["bytes"], row["id"])
            return question.request([clip], task.decoding), row["label"]

        items = [Item(a.name, (AudioFile(a.name),), {"category": a.name}) for a in attributes]
        prompts = [(q.system, q.text) for q in map(task.prompt.question, items)]
        identity = {
            "training data": self._content,
            "category": ", ".join(f"{a.name} {a.identity}".strip() for a in attributes),
            "prompt": digest(prompts)[:16],
        }
        return Examples(at, _EPOCH, identity)

    @functools.cached_property
    def _content(self) -> str:
        files = [(r.path.stem, audio_hash([read_bytes(r.path)])) for r in self.training]
        return f"{digest(files)[:16]} ({len(files)} recordings)"


def _speakers_in(tested: Dataset, recordings: _Files) -> set[str]:
    """Return the recordings' speakers whose voice, or whose recording, is in a test set."""
    if not clusters_of(tested.items, held_out=True).knows_speakers:
        raise InputError(
            f"The speakers of {tested.source} are unknown, so training might hear them. Add a "
            f"column speaker_id, or leave {option('data')} out to test on held-out speech."
        )
    own = [
        Item(r.path.stem, (), {"speaker_id": r.speaker, "source_clip_id": r.path.stem})
        for r in recordings
    ]
    numbers = clusters_of([*own, *tested.items], held_out=True).numbers
    theirs = set(numbers[len(own) :])
    shared = {r.speaker for r, number in zip(recordings, numbers, strict=False) if number in theirs}
    if shared:
        _log.info("Training leaves out %d speakers who are in the test set.", len(shared))
    return shared
