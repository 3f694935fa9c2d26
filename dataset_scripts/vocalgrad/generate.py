"""Making a whole set: on every core, deterministically, and resuming where it stopped."""

import io
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import soundfile

from vocaleval._errors import InputError, RunError
from vocaleval._keywords import in_command, option
from vocaleval._util import files
from vocaleval._util.progress import progress_bar
from vocaleval.dataset_scripts.vocalgrad import layout
from vocaleval.dataset_scripts.vocalgrad.attribute import Attribute
from vocaleval.dataset_scripts.vocalgrad.attributes import (
    attribute_names,
    chosen_attributes,
    named_attribute,
)
from vocaleval.dataset_scripts.vocalgrad.clips import Speech
from vocaleval.dataset_scripts.vocalgrad.speech import (
    SpeechFile,
    SpeechSource,
    choose_sources,
    find_recordings,
    read_frames,
)
from vocaleval.dataset_scripts.vocalgrad.sweep import RATE
from vocaleval.loaders import vocalgrad
from vocaleval.loaders.audio import decode_frames, read_bytes

_log = logging.getLogger("vocaleval")

_Job = tuple[SpeechSource, Attribute, list[layout.PlannedClip]]


def generate(
    speech: Path,
    out: Path,
    *,
    categories: Any = None,
    max_sources: int | None = None,
    metadata: Path | None = None,
) -> dict[str, Any]:
    """Turn a folder of speech into a set in the release's layout.

    Clips that exist are kept. A set only grows: categories and sources that ``out`` has already
    stay in it, whatever is asked for now.

    Returns:
        The set's summary, with the reasons for which files were ``skipped``.
    """
    chosen = chosen_attributes(categories)
    return generate_from(find_recordings(speech, metadata, out), out, chosen, max_sources)


def generate_from(
    recordings: Sequence[SpeechFile],
    out: Path,
    attributes: Sequence[Attribute],
    max_sources: int | None,
    split: str = "test",
) -> dict[str, Any]:
    """Do as ``generate`` does, with these recordings. ``split`` fills the column of that name."""
    earlier = _earlier_summary(out)
    chosen = _with_earlier(attributes, earlier, out)
    most = max_sources and max(max_sources, len(earlier["sources"]))

    sources, skipped = choose_sources(recordings, most)
    for reason in skipped:
        _log.warning("Skipped: %s", reason)
    if not sources:
        raise InputError(
            f"None of the speech for {out} is usable. Add recordings with more speech."
        )
    if narrow := [source.id for source in sources if source.sample_rate < RATE]:
        _log.warning(
            "%d of %d sources, such as %s, are below 48 kHz. They are resampled, but lack the "
            "upper part of the voice_clarity sweep.",
            len(narrow),
            len(sources),
            narrow[0],
        )

    return write_set(sources, out, chosen, split) | {"skipped": skipped}


def write_set(
    sources: Sequence[SpeechSource], out: Path, attributes: Sequence[Attribute], split: str = "test"
) -> dict[str, Any]:
    """Write whatever the set still lacks, and return its summary."""
    categories = [attribute.name for attribute in attributes]
    summary = layout.set_summary(sources, attributes)
    _earlier_summary(out)  # Refuse a folder that is not ours before a lock is put in it.
    with files.exclusive(out):
        _require_same_speech(_earlier_summary(out)["sources"], summary["sources"], out)
        files.write_json(out / vocalgrad.SUMMARY, summary)
        jobs = [
            (source, attribute, clips)
            for position, source in enumerate(sources)
            for attribute in attributes
            if (clips := _absent(out, list(layout.planned_clips(source, position, attribute.name))))
        ]
        _work(jobs, out, summary["rows"])
        for source in sources:
            layout.write_source(out, source)
        layout.write_index(out, sources, categories, split)
    return summary


def _earlier_summary(out: Path) -> dict[str, Any]:
    path = out / vocalgrad.SUMMARY
    if path.is_file():
        summary = files.read_json(path)
        files.check_format(summary, vocalgrad.GENERATED_FORMAT_VERSION, path)
        return summary
    if any(p.is_file() and not p.name.startswith(".") for p in out.rglob("*")):
        raise InputError(
            f"{out} already holds other files. Give {option('out')} a new or empty folder."
        )
    return {"categories": [], "sources": []}


def _with_earlier(
    attributes: Sequence[Attribute], earlier: dict[str, Any], out: Path
) -> list[Attribute]:
    """Add the attributes that a set has already. A user's own must still sound as it did."""
    given = {attribute.name: attribute for attribute in attributes}
    remedy = f"or choose another {option('out')}"
    for name in earlier["categories"]:
        if name not in (*given, *attribute_names()):
            raise InputError(f"{out} also holds {name}. Give that attribute again, {remedy}.")
        given[name] = given.get(name) or named_attribute(name)
        if given[name].identity != earlier.get("attributes", {}).get(name, ""):
            raise InputError(f"{out} was made with another {name}. Restore that one, {remedy}.")
    return chosen_attributes(given.values())


def _require_same_speech(
    earlier: list[dict[str, Any]], current: list[dict[str, Any]], out: Path
) -> None:
    keys = ("source_item_id", "source_clip_id", "sha256")
    for position, old in enumerate(earlier):
        if position >= len(current) or any(old[key] != current[position][key] for key in keys):
            raise InputError(
                f"{out} was made from other speech: at the source {old['source_clip_id']!r}, a "
                "file or its speaker has changed, or one was added or removed. "
                f"Choose another {option('out')}."
            )


def _absent(out: Path, clips: list[layout.PlannedClip]) -> list[layout.PlannedClip]:
    def is_whole(path: Path) -> bool:
        try:
            decode_frames(read_bytes(path), path.name)
        except InputError:
            return False
        return True

    return [clip for clip in clips if not is_whole(out / clip.file_name)]


def _work(jobs: list[_Job], out: Path, total: int) -> None:
    if not jobs:
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(cores or 1, len(jobs))
    pool: Executor = ThreadPoolExecutor(workers)
    # A new process would run a user's script again, and could not be sent their own function.
    if in_command() and not any(attribute.identity for _, attribute, _ in jobs):
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    try:
        with progress_bar("Generating", total, total - sum(len(job[2]) for job in jobs)) as bar:
            for future in as_completed([pool.submit(_make_clips, out, *job) for job in jobs]):
                bar.update(future.result())
    except BrokenProcessPool:
        raise RunError(
            "A worker was killed, perhaps for lack of memory. Repeat the command to resume."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _make_clips(
    out: Path, source: SpeechSource, attribute: Attribute, clips: list[layout.PlannedClip]
) -> int:
    path = source.recording.path
    frames, _ = read_frames(read_bytes(path), str(path))
    speech = Speech(frames, source.span)
    for clip in clips:
        samples = speech.pcm(attribute, clip.tier, clip.curve, clip.direction, clip.clip_id)
        wav = io.BytesIO()
        soundfile.write(wav, samples, RATE, format="WAV", subtype="PCM_16")
        files.write_atomically(out / clip.file_name, wav.getvalue())
    return len(clips)
