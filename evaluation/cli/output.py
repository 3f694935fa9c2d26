"""What the command line prints, and how it ends.

Tables and JSON go to standard output. Progress, warnings and errors go to standard error.
"""

import json
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import TYPE_CHECKING, Any

import typer

from vocaleval._errors import InputError, RunError, describe, shortened
from vocaleval._keywords import command_line
from vocaleval.evaluation.report.text import printable

if TYPE_CHECKING:
    from vocaleval.evaluation.report.value import Report
    from vocaleval.evaluation.result import Result

_json_descriptor: int | None = None


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + printable(shortened(record.getMessage())), file=sys.stderr)


@contextmanager
def guarded(*, resumable: bool = False, quiet_stdout: bool = True) -> Iterator[None]:
    """Do a command's work, and turn what can go wrong into a message and an exit status.

    Args:
        resumable: Repeating the command continues the work.
        quiet_stdout: Send whatever a model or a library prints to standard error.
    """
    log, handler = logging.getLogger("vocaleval"), _Notices()
    level, log.propagate = log.level, False
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with command_line(), redirect_stdout(sys.stderr) if quiet_stdout else nullcontext():
            yield
    except (InputError, RunError, OSError) as error:
        text = describe(error) if isinstance(error, OSError) else printable(str(error))
        print(f"Error: {text}", file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except MemoryError:
        advice = "Allow the job more memory, or give it less data."
        print(f"Error: Out of memory. {advice}", file=sys.stderr)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        advice = "Finished work is stored. Repeat the same command to resume."
        advice = advice if resumable else "Without --out, only a hosted model's work can resume."
        print(f"\nInterrupted. {advice}", file=sys.stderr)
        raise typer.Exit(1) from None
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = True


def warn(*warnings: str) -> None:
    """Print each on a line of its own."""
    for warning in warnings:
        print(f"Warning: {printable(shortened(warning))}", file=sys.stderr)


def reserve_stdout_for_json() -> None:
    """Send everything but ``show_json``'s document to standard error, until the process ends.

    Native code and child processes write to file descriptor 1 and not to ``sys.stdout``. It is
    never restored, because threads, exit handlers and C's buffers write after the work is done.
    """
    global _json_descriptor
    _json_descriptor = os.dup(1)
    os.dup2(2, 1)


def show_json(document: dict[str, Any]) -> None:
    """Print the one document of a ``--json`` command."""
    text = json.dumps(document, indent=2)
    if _json_descriptor is None:
        print(text)
        return
    with open(_json_descriptor, "w", encoding="ascii", closefd=False) as stdout:
        print(text, file=stdout)


def show_csv(rows: Sequence[dict[str, Any]]) -> None:
    """Print rows as CSV, in which no text can become a formula."""
    from vocaleval.loaders.tables import csv_bytes

    print(csv_bytes(rows).decode().replace("\r\n", "\n"), end="")


def show_table(
    columns: Sequence[str], *sections: Sequence[Sequence[str]], text_columns: Sequence[str] = ()
) -> None:
    """Print rows under their columns, with a rule between sections. No cell is read as markup.

    The first column and any ``text_columns`` are aligned left.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for position, name in enumerate(columns):
        is_text = not position or name in text_columns
        table.add_column(
            Text(printable(name)), justify="left" if is_text else "right", overflow="fold"
        )
    for section in sections:
        for row in section:
            table.add_row(*(Text(printable(cell)) for cell in row))
        table.add_section()
    Console(width=None if sys.stdout.isatty() else 1000).print(table)  # A log is not folded.


def show_report(report: "Report", as_json: bool = False) -> None:
    """Print a report's tables, notes and signature, or its document."""
    if as_json:
        show_json(dict(report.document))
    else:
        print(printable(report.title))
        for table in report.tables:
            print()
            show_table(table.columns, *table.sections)
            print("", *map(printable, table.note.splitlines()), sep="\n")
        verdict = [report.verdict.text] if report.verdict else []
        for line in (*verdict, *report.notes, str(report.signature or "")):
            print(printable(line), flush=True)


def show_result(result: "Result") -> None:
    """Print a run's result."""
    from vocaleval.evaluation.report.runs import run_report
    from vocaleval.evaluation.result import run_of

    show_report(run_report(run_of(result).task, result))
