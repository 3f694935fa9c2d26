"""``vocaleval data``: check, download and generate."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from vocaleval._errors import InputError
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, printable, show_json, show_table

app = typer.Typer(help="Check, download or generate a benchmark's data.", no_args_is_help=True)

_FAULTS = ("missing", "unreadable", "wrong_length")
_FAULTS_SHOWN = 10


@app.command()
def check(
    task: options.Task,
    data: options.Data = None,
    category: options.Categories = None,
    no_audio: Annotated[
        bool, typer.Option("--no-audio", help="Check the index alone, and fetch no audio.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Report counts, balance, faulty files and whether this is the official release."""
    from vocaleval.evaluation.tasks import get_task
    from vocaleval.loaders import inventory

    with guarded(resumable=True):
        chosen = get_task(task)
        release = chosen.open(data)
        fields = (*chosen.balance_by, chosen.cluster_by)
        items = release.in_categories(category or ())
        report = inventory.check(release, items, fields, audio=not no_audio)
    if as_json:
        show_json({"task": chosen.name, **report})
    else:
        _show_check(report)
        if report["official"]:
            print(chosen.credit)
    with guarded():
        if faults := sum(len(report[kind]) for kind in _FAULTS):
            raise InputError(
                f"{faults} audio files of {release.source} are missing or faulty. Fetch or "
                "generate them again."
            )


def _show_check(report: dict[str, Any]) -> None:
    print(printable(f"{report['data']}: {report['items']:,} clips"))
    if report["official"]:
        print("This is the official release, going by its ids and labels.\n")
    else:
        print(f"This is custom data, not the official release: {report['difference']}.\n")
    rows = []
    for field, counts in report["counts"].items():
        low, high = min(counts.values()), max(counts.values())
        each = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        rows.append([field, f"{len(counts):,}", each, "yes" if low == high else "no"])
    show_table(["field", "values", "clips each", "balanced"], rows)
    if not report["audio_checked"]:
        print("\nThe audio was not checked.")
        return
    print("\nAudio:", ", ".join(f"{len(report[k])} {k.replace('_', ' ')}" for k in _FAULTS))
    for kind in _FAULTS:
        for fault in report[kind][:_FAULTS_SHOWN]:
            print(f"  {kind.replace('_', ' ')}: {printable(fault)}")
        if len(report[kind]) > _FAULTS_SHOWN:
            print("  ... --json lists them all.")


@app.command()
def download(
    task: options.Task,
    data: options.Data = None,
    category: options.Categories = None,
    limit: options.Limit = None,
    as_json: options.Json = False,
) -> None:
    """Fill the Hub cache, for a machine without internet."""
    from vocaleval.evaluation.tasks import get_task
    from vocaleval.loaders import inventory

    with guarded(resumable=True):
        chosen = get_task(task)
        release = chosen.open(data)
        count = len(
            inventory.download(release.source, chosen.select(release, category or (), limit))
        )
    if as_json:
        show_json({"task": chosen.name, "data": str(release.source), "files": count})
    elif release.source.revision is None:
        print(f"{release.source} is a folder, so there is nothing to download.")
    else:
        from huggingface_hub.constants import HF_HUB_CACHE

        print(f"{count:,} audio files of {release.source} are in {HF_HUB_CACHE}.")
        print("With that cache and HF_HUB_OFFLINE=1, the same --data makes no request.")
        if release.difference is None:
            print(chosen.credit)


@app.command()
def generate(
    task: options.Task,
    speech: Annotated[Path, typer.Option(metavar="DIR", help="Speech files, at any depth.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write. Repeat the command to resume.")
    ],
    category: options.Categories = None,
    max_sources: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Use N recordings, spread over speakers.")
    ] = None,
    metadata: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table with file_name, and speaker or transcript."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Turn a folder of speech into a set in VocalGrad's layout."""
    from vocaleval.dataset_scripts.vocalgrad.generate import generate as generate_set

    with guarded(resumable=True):
        if task.lower() != "vocalgrad":
            raise InputError(f"There is no generator for {task!r}. Use vocalgrad.")
        summary = generate_set(
            speech, out, categories=category or (), max_sources=max_sources, metadata=metadata
        )
    if as_json:
        show_json(summary)
        return
    print(
        f"{out} holds {summary['rows']:,} clips. Sources: {len(summary['sources'])} used, "
        f"{len(summary['skipped'])} skipped. Categories: {len(summary['categories'])}.\n"
        "The clips are modified copies of your speech: credit its source if you share them.\n"
        f"Next: vocaleval run vocalgrad --data {shlex.quote(str(out))} --model baseline:acoustic"
    )
