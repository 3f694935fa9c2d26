"""Passing each clip through the model once, and storing the features of all its layers."""

import logging
import shutil
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vocaleval._errors import InputError, RunError, describe
from vocaleval._keywords import option
from vocaleval.evaluation.core.layers import LOG_MEL, Features, LayerReader, Site, segment_bounds
from vocaleval.evaluation.core.requests import Request, Response
from vocaleval.evaluation.experiments.probe.clips import ClipSet
from vocaleval.evaluation.experiments.probe.store import ShardWriter, size_of
from vocaleval.evaluation.inference.batches import Batcher
from vocaleval.evaluation.inference.failures import FailureStreak
from vocaleval.evaluation.inference.jobs import RequestJob
from vocaleval.evaluation.inference.ranks.agreement import common_precision
from vocaleval.evaluation.inference.ranks.group import Ranks
from vocaleval.evaluation.inference.ranks.shards import own_journal, shards_by_duration
from vocaleval.evaluation.inference.workload import Workload
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.evaluation.storage.journal import Journal
from vocaleval.loaders.audio import Clip

_log = logging.getLogger("vocaleval")

_FAILURES = "failures.jsonl"


def extract_features(
    model: Backend, sets: Sequence[ClipSet], segments: int, folder: RunFolder, ranks: Ranks
) -> None:
    """Fill in what the sets lack, on every rank. The model is loaded only if they lack something.

    Afterwards, rank 0's sets have the features and the failures of all.
    """
    shards = ranks.on_first(
        lambda: [shards_by_duration(s.plan.workload, s.pending(), ranks.size) for s in sets]
    )
    if not (count := sum(len(shard) for of_set in shards for shard in of_set)):
        return
    plan = sets[0].plan
    reader, sample = _start(model, plan.workload.questions[0].example(plan.decoding), segments)
    precision = common_precision(ranks, reader.precision)
    if ranks.rank == 0:
        assert folder.path
        folder.begin(precision, {"batch_size": reader.batch_size}, ranks.size)
        _require_room(folder.path, count, sample)
    for clips, of_set in zip(sets, shards, strict=True):
        if any(of_set):
            _extract(clips, of_set, reader, segments, ranks)


def _start(model: Backend, example: Request, segments: int) -> tuple[LayerReader, Features]:
    """Load the model and choose its batch size. Return its reader, and one clip's features."""
    try:
        reader = model.layer_reader(example)
        (sample,) = _features(reader, [example], segments)
        if model.requested_batch_size:
            reader.batch_size, reader.batch_tokens = model.requested_batch_size, None
        if reader.batch_size > 1 and (fault := reader.batching_fault(example, segments)):
            reader.batch_size = 1
            _log.warning("%s will be read one clip at a time, because %s.", model.name, fault)
    except (InputError, RunError):
        raise
    except Exception as error:
        raise InputError(
            f"{model.name} cannot be probed: {describe(error)}. Use an audio language model, or "
            "an encoder whose frames follow time, such as Whisper or wav2vec 2.0."
        ) from None
    return reader, sample


def _extract(
    clips: ClipSet, shards: list[list[int]], reader: LayerReader, segments: int, ranks: Ranks
) -> None:
    """Store the features of this rank's shard, and journal the clips that fail."""
    journal = Journal() if ranks.rank else Journal(clips.folder / _FAILURES)
    failed_before, has_worked, first_number = ranks.on_first(
        lambda: (set(journal.rows), bool(clips.store.entries), clips.store.next_number)
    )
    journal.forget(clips.keys)
    streak = FailureStreak(failed_before, has_worked=has_worked)
    work = clips.plan.workload.shard(shards[ranks.rank])
    work = replace(work, questions=streak.in_order(work.questions))
    writer, done = ShardWriter(clips.folder, first_number), len(clips.keys) - sum(map(len, shards))
    with (
        closing(journal),
        own_journal(ranks, journal) as own,
        ranks.working("Features", len(work.questions), done) as on_clip,
        closing(_rows(work, reader, segments)) as rows,
    ):
        try:
            for row, features in rows:
                if features is None:
                    own.append(row)
                else:
                    writer.add(clips.keys[row.id], str(row.audio_hash), row.cut, features)
                on_clip()
                streak.note(row.id, row.error)
        finally:
            writer.flush()
    written = ranks.gather([shard.name for shard in writer.shards])
    if ranks.rank == 0:
        clips.store.take(sorted(clips.folder / name for names in written for name in names))
        clips.failures = {
            name: str(journal.rows[name].error) for name in clips.keys if name in journal.rows
        }


def _rows(
    work: Workload, reader: LayerReader, segments: int
) -> Generator[tuple[Response, Features | None]]:
    """Yield each clip's row, with its features unless it failed."""

    def read(requests: Sequence[Request]) -> list[tuple[Features, float]]:
        found = _features(reader, requests, segments)
        if not all(np.isfinite(values).all() for own in found for values in own.values()):
            raise InputError(
                f"A hidden state is not finite. Try {option('dtype', 'bfloat16')} or float32."
            )
        return list(zip(found, map(reader.heard_seconds, requests), strict=True))

    batcher = Batcher(reader, work)
    with closing(batcher.windows()) as windows:
        for window in windows:
            yield from ((entry, None) for entry in window if isinstance(entry, Response))
            jobs = [entry for entry in window if isinstance(entry, RequestJob)]
            for job, outcome, _ in batcher.outcomes(jobs, read):
                if isinstance(outcome, str):
                    yield job.failed(outcome), None
                else:
                    features, heard_seconds = outcome
                    yield replace(job.row, heard_seconds=heard_seconds), features
            batcher.free(window)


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


def _features(reader: LayerReader, requests: Sequence[Request], segments: int) -> list[Features]:
    return [
        {Site(LOG_MEL): log_mel(request.audio[0], segments), **features}
        for request, features in zip(requests, reader.read(requests, segments), strict=True)
    ]


def _require_room(folder: Path, clips: int, sample: Features) -> None:
    needed, free = clips * size_of(sample), shutil.disk_usage(folder).free
    size = f"{needed / 1e9:,.1f} GB" if needed >= 1e9 else f"{needed / 1e6:,.1f} MB"
    text = (
        f"The features of {len(sample)} layers for {clips:,} clips need {size} of disk in {folder}"
    )
    if needed > free:
        raise InputError(
            f"{text}, which has {free / 1e9:,.1f} GB free. Put {option('out')} on a larger "
            f"disk, or pass {option('limit')}, {option('category')} or fewer {option('segments')}."
        )
    _log.info("%s.", text)
