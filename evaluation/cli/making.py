"""``vocaleval data generate`` and ``vocaleval data export``."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from vocaleval._errors import InputError
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, show_json, warn
from vocaleval.evaluation.core.options import (
    Attributes,
    Data,
    MaterialOptions,
    TaskArgument,
)
from vocaleval.evaluation.report.text import printable


@options.with_options()
def generate(
    task: Annotated[str, typer.Argument(metavar="TASK", help="vocalgrad.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write. Repeat the command to resume.")
    ],
    speech: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Speech files, at any depth.")
    ] = None,
    category: Attributes = None,
    max_sources: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Use N recordings, spread over speakers.")
    ] = None,
    metadata: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table with file_name, and speaker or transcript."),
    ] = None,
    splits: Annotated[
        bool, typer.Option("--splits", help="Write train, validation and test, by speaker.")
    ] = False,
    include_test_speakers: Annotated[
        bool,
        typer.Option("--include-test-speakers", help="Let the benchmark's speakers into training."),
    ] = False,
    beeps: Annotated[
        bool, typer.Option("--beeps", help="Make the beep set, which needs no speech.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Turn a folder of speech into a set in VocalGrad's layout."""
    from vocaleval.dataset_scripts.vocalgrad.beeps import generate_beeps
    from vocaleval.dataset_scripts.vocalgrad.generate import generate as generate_set
    from vocaleval.dataset_scripts.vocalgrad.splits import generate_splits

    given: dict[str, Any] = {"max_sources": max_sources, "metadata": metadata}
    with guarded(resumable=True):
        if task.lower() != "vocalgrad":
            raise InputError(f"There is no generator for {task!r}. Use vocalgrad.")
        if include_test_speakers and not splits:
            raise InputError("--include-test-speakers goes with --splits, without which all stay.")
        if beeps and (speech or splits or any(given.values())):
            raise InputError(
                "--beeps makes ten tones of its own. Give it only --out and --category."
            )
        given["categories"] = category or ()
        if beeps:
            summary = generate_beeps(out, given["categories"])
        elif speech is None:
            raise InputError("Give --speech DIR, a folder of speech, or else --beeps.")
        elif splits:
            given["include_test_speakers"] = include_test_speakers
            summary = generate_splits(speech, out, **given)
        else:
            summary = generate_set(speech, out, **given)
    if as_json:
        show_json(summary)
        return
    sets = {out / name: part for name, part in summary.items()} if splits else {out: summary}
    for folder, part in sets.items():
        print(
            f"{folder} holds {part['rows']:,} clips. Sources: {len(part['sources'])} used, "
            f"{len(part['skipped'])} skipped. Categories: {len(part['categories'])}."
        )
    if not beeps:
        print("The clips are modified copies of your speech: credit its source if you share them.")
    data = shlex.quote(str([*sets][-1])) + (" --variant beep" if beeps else "")
    model = "SPEC" if "attributes" in [*sets.values()][-1] else "baseline:acoustic"
    print(f"Next: vocaleval run vocalgrad --data {data} --model {model}")


@options.with_options(MaterialOptions)
def export(
    task: TaskArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    data: Data = None,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Write a task's data as Parquet, which plain datasets.load_dataset opens."""
    from vocaleval.dataset_scripts.export.card import About
    from vocaleval.dataset_scripts.export.shards import write_export
    from vocaleval.evaluation.tasks.registry import get_task
    from vocaleval.loaders.inventory import missing_remedy

    with guarded():
        chosen = get_task(task, data, **keywords)
        dataset = chosen.dataset.load(data, True)
        summary = write_export(
            dataset,
            list(map(chosen.row, dataset.items)),
            out,
            About(chosen.name, chosen.info.credit, chosen.info.licence, dataset.difference),
            clips=chosen.dataset.clips,
            by_category=chosen.info.has_categories,
            withheld={i.id for i in dataset.items if i.audio and not chosen.dataset.may_share(i)},
        )
    if missing := summary["missing_audio"]:
        warn(f"{missing:,} rows have no audio. {missing_remedy(dataset.items)}")
    if withheld := summary["not_redistributed"]:
        warn(f"{withheld:,} rows have audio that is not for redistribution. Keep it private.")
    if as_json:
        show_json(summary)
        return
    print(printable(f"{out} holds {summary['rows']:,} rows, in {summary['bytes'] / 1e6:,.1f} MB."))
    print(printable(f'Open it with: datasets.load_dataset({str(out)!r}, split="test")'))
