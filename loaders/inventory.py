"""Going through a release's audio files, to fetch them or to check them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from vocaleval._errors import InputError
from vocaleval.loaders.audio import decode_clip, read_bytes
from vocaleval.loaders.prefetch import prefetch
from vocaleval.loaders.progress import progress_bar
from vocaleval.loaders.release import Item, Release
from vocaleval.loaders.sources import Source

_LENGTH_TOLERANCE_SECONDS = 0.02


def download(source: Source, items: Sequence[Item]) -> list[str]:
    """Return the local path of each audio file, fetching those that the cache lacks."""
    names = [name for item in items for name in item.files]
    if source.revision is None:
        return [str(source.fetch(name)) for name in names]
    paths = []
    with (
        progress_bar("Fetching", len(names), unit="file") as bar,
        closing(prefetch(source.fetch, names)) as fetched,
    ):
        for path in fetched:
            paths.append(str(path))
            bar.update()
    return paths


def check(
    release: Release, items: Sequence[Item], fields: Sequence[str], *, audio: bool
) -> dict[str, Any]:
    """Count the items by each field, and decode every file unless ``audio`` is false."""
    counts = {
        field: dict(Counter(str(item.columns.get(field) or "unknown") for item in items))
        for field in fields
    }
    faults: dict[str, list[str]] = {"missing": [], "unreadable": [], "wrong_length": []}
    if audio:
        with (
            progress_bar("Checking", len(items)) as bar,
            closing(prefetch(lambda item: _fault(release.source, item), items)) as found,
        ):
            for fault in found:
                if fault:
                    faults[fault[0]].append(fault[1])
                bar.update()
    difference = release.difference
    if difference is None and any(faults.values()):
        difference = "its ids and labels are the official ones, but its audio has faults"
    return {
        "data": str(release.source),
        "official": difference is None,
        "difference": difference,
        "items": len(items),
        "counts": counts,
        "unbalanced": [field for field in fields if len(set(counts[field].values())) > 1],
        "audio_checked": audio,
        **faults,
    }


def _fault(source: Source, item: Item) -> tuple[str, str] | None:
    seconds = 0.0
    for name in item.files:
        if (path := source.find(name)) is None:
            return "missing", name
        try:
            seconds += decode_clip(read_bytes(path), name).duration_seconds
        except InputError as error:
            return "unreadable", str(error)
    listed = item.columns.get("duration_sec")
    if listed is not None and abs(seconds - listed) > _LENGTH_TOLERANCE_SECONDS:
        return "wrong_length", f"{item.files[0]} lasts {seconds:.2f} s, not {listed:.2f} s."
    return None
