"""What an adapter is trained on, and the examples of a task's own training split."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util.prefetch import prefetch
from vocaleval._util.progress import with_progress
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.requests import Request
from vocaleval.evaluation.inference.jobs import load_audio
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.playback import by_recording
from vocaleval.loaders.speakers import clusters_of


@dataclass(frozen=True)
class Examples:
    """An endless sequence of examples. Any is reached at once, so training resumes anywhere.

    Attributes:
        at: Takes a position. Returns the request that ``run`` would send, and the right reply.
        epoch: How many examples make one epoch.
        identity: Whatever decides them, besides the recipe. It must match to resume.
        longest: The position of the longest example, where that is known beforehand.
    """

    at: Callable[[int], tuple[Request, str]]
    epoch: int
    identity: Mapping[str, str]
    longest: int = 0


def split_examples(train: Plan, test: Plan, seed: int) -> Examples:
    """Return a training split in a new order for each epoch, if it shares no voice with the test.

    ``test`` has the whole test split, and not a sample of it.
    """
    task, items = train.task, train.playable
    hashes, seconds = _decoded(train)
    _require_apart(train, test, hashes + _decoded(test)[0])

    @functools.lru_cache(maxsize=2)
    def order(epoch: int) -> list[int]:
        return list(np.random.default_rng([seed, epoch]).permutation(len(items)))

    def at(position: int) -> tuple[Request, str]:
        epoch, place = divmod(position, len(items))
        item = items[order(epoch)[place]]
        question = task.prompt.question(item)
        clips = load_audio(question.audio, train.dataset.source).clips
        return question.request(clips, task.decoding), task.prompt.target(item)

    rows = [(task.prompt.target(item), task.prompt.question(item).spans) for item in items]
    identity = {
        "training data": f"{digest([rows, hashes])[:16]} ({len(items)} items)",
        "prompt": task.prompt.hash(train.dataset)[:16],
    }
    return Examples(at, len(items), identity, order(0).index(int(np.argmax(seconds))))


def _decoded(plan: Plan) -> tuple[list[str], list[float]]:
    """Return each item's audio hash and length. So a damaged clip is found before training."""
    source, items = plan.dataset.source, by_recording(plan.playable)

    def measured(item: Item) -> tuple[str, tuple[str, float]]:
        audio = load_audio(item.audio, source)
        return item.id, (audio.hash, sum(clip.duration_seconds for clip in audio.clips))

    found = dict(with_progress("Checking audio", prefetch(measured, items), len(items)))
    hashes, seconds = zip(*(found[item.id] for item in plan.playable), strict=True)
    return list(hashes), list(seconds)


def _require_apart(train: Plan, test: Plan, hashes: list[str]) -> None:
    items, first_tested = [*train.playable, *test.playable], len(train.playable)
    clusters = clusters_of(items, train.task.sampling.cluster_by, hashes, held_out=True)
    if not clusters.knows_speakers:
        raise InputError(
            f"The speakers of {train.task.name} are unknown, so the test may have voices that the "
            "adapter has heard. Add a column `speaker`, or name one as the task's `cluster_by`. "
            "If no two recordings share a speaker, set `cluster_by: none`."
        )
    tested = {
        link: item
        for item, links in zip(test.playable, clusters.links[first_tested:], strict=True)
        for link in links
    }
    for item, links in zip(train.playable, clusters.links, strict=False):
        for link in filter(tested.__contains__, links):
            raise InputError(
                f"The training item {item.id!r} and the test item {tested[link].id!r} have the "
                f"same {link[0]}, so the test would not be of unheard voices. Put each {link[0]} "
                f"in one split only, or give other {option('data')}."
            )
