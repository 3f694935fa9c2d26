"""Passing each clip through the model once, and storing the features of all its layers."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vocaleval._errors import InputError, RunError, describe
from vocaleval._util.prefetch import MemoryBudget, prefetch
from vocaleval._util.progress import progress_bar
from vocaleval.evaluation.core import hashing
from vocaleval.evaluation.core.layers import LOG_MEL, Features, LayerReader, Site, segment_bounds
from vocaleval.evaluation.core.requests import Question, Request
from vocaleval.evaluation.experiments.probe.store import Entry, FeatureStore, size_of
from vocaleval.evaluation.inference.jobs import RequestJob, decoded_bytes, load_job
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.loaders.audio import Clip, audio_hash
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.sources import Source

_log = logging.getLogger("vocaleval")

# So many neighbouring clips that fail end the work: soon if nothing has ever worked.
_FAILURES_AT_START, _FAILURES_LATER = 20, 200


class ClipSet:
    """The clips that probes are trained or tested on, with their stored features.

    Attributes:
        failures: Why each item that has no features has none, by its id.
    """

    def __init__(self, plan: Plan, folder: Path, *, with_prompt: bool) -> None:
        self.plan, self.store = plan, FeatureStore(folder)
        self.failures: dict[str, str] = {}
        self._questions = {question.id: question for question in plan.workload.questions}
        self._keys = {name: _key(q, with_prompt) for name, q in self._questions.items()}

    @property
    def items(self) -> list[Item]:
        """The items that have features."""
        return [item for item in self.plan.playable if item.id not in self.failures]

    def entry(self, item: Item) -> Entry:
        """Return what is stored about an item."""
        return self.store.entries[self._keys[item.id]]

    def signature(self, items: Sequence[Item]) -> list[tuple[str, str]]:
        """Name the content of some items' features."""
        return [(self._keys[item.id], self.entry(item).audio_hash) for item in items]

    def matrix(self, site: Site, items: Sequence[Item]) -> NDArray[np.float32]:
        """Return one site's features, with a row for each item."""
        return self.store.matrix(site, [self._keys[item.id] for item in items])

    def pending(self) -> list[Question]:
        """Return the questions whose features are absent, or are those of other audio."""

        def is_pending(question: Question) -> bool:
            if (entry := self.store.entries.get(self._keys[question.id])) is None:
                return True
            try:
                contents = map(self.plan.dataset.source.read, question.files)
                return audio_hash(contents) != entry.audio_hash
            except InputError:  # A file that was deleted since does not count.
                return False

        questions = list(self._questions.values())
        with closing(prefetch(is_pending, questions)) as flags:
            return [question for question, flag in zip(questions, flags, strict=True) if flag]

    def extract(self, questions: Sequence[Question], reader: LayerReader, segments: int) -> None:
        """Store these questions' features. A clip that fails is left out, and the rest go on."""

        def load(question: Question) -> RequestJob | str:
            try:
                return load_job(question, self.plan.workload)
            except (InputError, RunError) as error:
                return describe(error)

        def held(job: RequestJob | str) -> int:
            return 0 if isinstance(job, str) else job.audio_bytes

        budget, cost = MemoryBudget(), partial(decoded_bytes, source=self.plan.dataset.source)
        places = {name: at for at, name in enumerate(self._questions)}
        total, streak, last_failure = len(places), 0, -1
        with (
            progress_bar("Features", total, total - len(questions)) as bar,
            closing(budget.prefetch(load, questions, cost, held)) as jobs,
        ):
            try:
                for question, job in zip(questions, jobs, strict=True):
                    error = job if isinstance(job, str) else self._add(job, reader, segments)
                    if error:  # A rerun is left with scattered failures, which are no streak.
                        self.failures[question.id] = error
                        streak = streak + 1 if places[question.id] == last_failure + 1 else 1
                        last_failure = places[question.id]
                    most = _FAILURES_LATER if self.store.has_clips else _FAILURES_AT_START
                    if streak >= min(most, total):
                        raise RunError(
                            f"Stopped after {streak} clips failed in a row. Fix the error and "
                            f"rerun to resume. The last error: {error}"
                        )
                    budget.release(held(job))
                    bar.update()
            finally:
                self.store.flush()

    def _add(self, job: RequestJob, reader: LayerReader, segments: int) -> str | None:
        """Store one clip's features, or return why it has none."""
        try:
            features = _features(reader, job.request, segments)
            is_cut = reader.heard_seconds(job.request) < job.request.audio[0].duration_seconds
        except Exception as error:
            return describe(error)
        if not all(np.isfinite(vector).all() for vector in features.values()):
            return "A hidden state is not finite. Try --dtype bfloat16 or float32."
        self.store.add(self._keys[job.row.id], str(job.row.audio_hash), is_cut, features)
        return None


def extract_features(
    model: Model, sets: Sequence[ClipSet], segments: int, folder: RunFolder
) -> None:
    """Fill in what the sets lack. The model is loaded only if they lack something."""
    pending = [clips.pending() for clips in sets]
    if not (count := sum(map(len, pending))):
        return
    plan = sets[0].plan
    example = plan.workload.questions[0].example(plan.decoding)
    try:
        reader = model.layer_reader(example)
        sample = _features(reader, example, segments)
    except (InputError, RunError):
        raise
    except Exception as error:
        raise InputError(
            f"{model.name} cannot be probed: {describe(error)}. Use an audio language model, or "
            "an encoder whose frames follow time, such as Whisper or wav2vec 2.0."
        ) from None
    assert folder.path
    folder.begin(reader.precision, {})
    _require_room(folder.path, count, sample)
    for clips, questions in zip(sets, pending, strict=True):
        if questions:
            clips.extract(questions, reader, segments)


def log_mel(clip: Clip, segments: int) -> NDArray[np.float32]:
    """Return the authors' input feature: 128 bands at 16 kHz, in dB below the clip's peak."""
    import librosa

    samples = clip.at_rate(16_000).samples
    samples = np.pad(samples, (0, max(0, 1024 - len(samples))))
    power = librosa.feature.melspectrogram(
        y=samples, sr=16_000, n_fft=1024, hop_length=256, n_mels=128
    )
    frames = librosa.power_to_db(power, ref=np.max).T
    bounds = segment_bounds(len(frames), segments)
    return np.concatenate([frames[start:end].mean(axis=0) for start, end in bounds])


def _features(reader: LayerReader, request: Request, segments: int) -> Features:
    return {Site(LOG_MEL): log_mel(request.audio[0], segments), **reader.read(request, segments)}


def _require_room(folder: Path, clips: int, sample: Features) -> None:
    needed, free = clips * size_of(sample), shutil.disk_usage(folder).free
    size = f"{needed / 1e9:,.1f} GB" if needed >= 1e9 else f"{needed / 1e6:,.1f} MB"
    text = (
        f"The features of {len(sample)} layers for {clips:,} clips need {size} of disk in {folder}"
    )
    if needed > free:
        raise InputError(
            f"{text}, which has {free / 1e9:,.1f} GB free. Put --out on a larger disk, or pass "
            "--limit, --category or fewer --segments."
        )
    _log.info("%s.", text)


def _key(question: Question, with_prompt: bool) -> str:
    """Name a request wherever its data lies. A bare encoder's features ignore the prompt."""
    system, parts = (question.system, question.parts) if with_prompt else (None, question.audio)
    return hashing.request_hash(Source(""), system, parts, False, {}, ())
