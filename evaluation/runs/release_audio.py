"""Showing that audio is the official release's. Its ids and labels alone show nothing."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from vocaleval._errors import InputError, RunError
from vocaleval.evaluation.core.task import Task
from vocaleval.loaders import checksums
from vocaleval.loaders.dataset import Dataset, Item


def with_audio_checked(task: Task, dataset: Dataset, items: Sequence[Item]) -> Dataset:
    """Return the dataset, marked as custom unless these items' audio is shown to be the release's.

    Audio from the pinned revision on the Hub is. A copy is compared with the Hub's hashes.
    """
    if task.dataset.official is None or dataset.difference or not items:
        return dataset
    return replace(dataset, difference=_difference(task, dataset, items))


def _difference(task: Task, dataset: Dataset, items: Sequence[Item]) -> str | None:
    if supplied := {name for item in items for name in item.files if os.path.isabs(name)}:
        return (
            f"{len(supplied):,} of its recordings come from outside the release, which has no "
            "hashes to compare them with"
        )
    if dataset.source == task.dataset.official:
        return None
    try:
        release = task.dataset.load(None, True)
        if dataset.source == release.source:
            return None
        theirs = {item.id: item.files for item in release.items}
        names = {
            pair for item in items for pair in zip_longest(item.files, theirs.get(item.id, ()))
        }
        wrong = checksums.differing(dataset.source, sorted(names, key=str), release.source)
    except (InputError, RunError) as error:
        return (
            "its audio could not be compared with the Hub's hashes. Repeat the command where the "
            f"Hub can be reached, which caches those. {error}"
        ).removesuffix(".")
    if not wrong:
        return None
    return (
        f"its ids and labels are the official ones, but the audio is not, in {len(wrong):,} of the "
        f"files, such as {wrong[0]}"
    )
