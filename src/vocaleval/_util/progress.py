"""The progress bar: rate and time left, on standard error."""

import sys
from collections.abc import Generator
from contextlib import closing
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress_bar(
    label: str, total: int, done: int = 0, unit: str = "clip", *, quiet: bool = False
) -> Any:
    """Start a bar. Outside a terminal it is redrawn rarely, to keep a job's log short."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        file=sys.stderr,
        mininterval=0.2 if live else 30,
        maxinterval=60,
        smoothing=0.05,
        dynamic_ncols=live,
        disable=quiet,
    )


def with_progress(label: str, results: Generator[T], total: int, unit: str = "clip") -> list[T]:
    """Collect results under a bar. Their generator is closed if that is interrupted."""
    collected = []
    with progress_bar(label, total, unit=unit) as bar, closing(results):
        for result in results:
            collected.append(result)
            bar.update()
    return collected
