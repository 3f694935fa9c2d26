"""``vocaleval listen``."""

import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import vocaleval
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, show_result, warn
from vocaleval.evaluation.core.options import ListenOptions, TaskArgument


@options.with_options(ListenOptions)
def listen(
    task: TaskArgument,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Store the study here. Repeat the command to go on.")
    ],
    **keywords: Any,
) -> None:
    """Serve a listening test to people. Its folder is a run, which shares boards with models."""
    with (
        guarded(resumable=True, quiet_stdout=False),
        vocaleval.listen(task, out=out, **keywords) as test,
    ):
        with suppress(KeyboardInterrupt):
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            print(f"Send listeners this link: {test.link}")
            print(f"Completion code: {test.completion_code}")
            print(f"{test.progress} Press Ctrl+C to stop. No answer will be lost.", flush=True)
            threading.Event().wait()
        result = test.result()
        print(f"\n{test.progress}\n")
    if result:
        show_result(result)
        warn(*result.warnings)
