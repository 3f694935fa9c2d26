"""The progress bar: rate and time left, on standard error."""

import sys
from typing import Any

from tqdm import tqdm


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
