"""``vocaleval judge``: can the judge be trusted?"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vocaleval._errors import InputError
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, show_json, show_table
from vocaleval.evaluation.cli.parsing import Commands
from vocaleval.evaluation.core.options import WhichJudgeOptions
from vocaleval.evaluation.report.text import printable

if TYPE_CHECKING:
    from vocaleval.evaluation.benchmarks.vocalcoach.judge.store import StoredJudge

_log = logging.getLogger("vocaleval")

app = typer.Typer(
    cls=Commands, help="Check a judge against a vocal coach or another judge.", no_args_is_help=True
)

_PUBLISHED = {"correction": "79.2%, kappa 0.687", "safety": "84.5%, kappa 0.482"}

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A judged run, or one judge's folder.")]
First = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The stored judge to check. Default: the earliest."),
]


@app.command()
def sample(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write the sheet.")],
    n: Annotated[int, typer.Option("--n", metavar="N", min=1, help="How many cases.")] = 100,
    seed: Annotated[int, typer.Option(help="Another seed draws other cases.")] = 0,
    first: First = None,
    as_json: options.Json = False,
) -> None:
    """Draw a sheet for a vocal coach, stratified by the judge's labels, which it hides."""
    from vocaleval.evaluation.benchmarks.vocalcoach.judge.sheet import write_sheet

    with guarded():
        count = write_sheet(_first(folder, first).judgement(), n, seed, out)
    if as_json:
        show_json({"file": str(out), "cases": count})
    else:
        print(printable(f"{out} has {count} cases. Fill in its label column, then compare with:"))
        print("  vocaleval judge agree DIR FILE.csv")


@app.command()
@options.with_options(WhichJudgeOptions)
def agree(
    folder: Folder,
    other: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE.csv|DIR]", help="The filled sheet, or a second judge's folder."
        ),
    ] = None,
    first: First = None,
    judge: Annotated[
        str | None,
        typer.Option(metavar="SPEC", help="A second judge: one that is stored, or one to ask now."),
    ] = None,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Compare a filled sheet, or a second judge, with the first."""
    from vocaleval.evaluation.benchmarks.vocalcoach.judge import sheet

    with guarded(resumable=True):
        if other and judge:
            raise InputError("Give a sheet or --judge, not both.")
        if keywords["judge_prompts"] and not judge:
            raise InputError("--judge-prompts needs --judge SPEC. Add it.")
        stored = _first(folder, first)
        cases = sheet.cases(stored.judgement())
        if other and not other.is_dir():
            name, labels = str(other), sheet.read_sheet(other, cases)
        else:
            second = _second(stored, other or folder, judge, **keywords)
            if second.wording != stored.wording:
                _log.warning("The two judges were asked in different wording.")
            name = second.label
            labels = {key: case.label for key, case in sheet.cases(second.judgement()).items()}
        report = sheet.compare_labels(cases, labels)
    if as_json:
        show_json({"first": stored.label, "second": name, **report})
    else:
        print(printable(f"Rows: {stored.label}. Columns: {name}."))
        _show_agreement(report)


def _first(folder: Path, name: str | None) -> "StoredJudge":
    from vocaleval.evaluation.benchmarks.vocalcoach.judge.store import finished_judges

    judges = finished_judges(folder)
    if not judges:
        raise InputError(
            f"{folder} holds no finished judge. Run `vocaleval score vocalcoach-claims` on it "
            "with --judge SPEC."
        )
    if len(runs := sorted({str(judge.folder.parents[1]) for judge in judges})) > 1:
        raise InputError(f"{folder} holds several judged runs. Give one: {', '.join(runs)}.")
    if not (named := [judge for judge in judges if name is None or judge.is_called(name)]):
        stored = ", ".join(judge.label for judge in judges)
        raise InputError(f"{folder} has no judge {name!r}. Choose from: {stored}.")
    return named[0]


def _second(
    first: "StoredJudge",
    place: Path,
    spec: str | None,
    judge_url: str | None,
    judge_prompts: str | None,
) -> "StoredJudge":
    """Find or ask the second judge. One that is asked now gets the first's wording by default."""
    from vocaleval.evaluation.benchmarks.vocalcoach.judge.judge import Judge
    from vocaleval.evaluation.benchmarks.vocalcoach.judge.store import finished_judges
    from vocaleval.evaluation.benchmarks.vocalcoach.judge.wording import load_wording
    from vocaleval.evaluation.storage.layout import judge_folder

    wanted = first.wording
    if judge_prompts:
        wording = load_wording(judge_prompts)
        wanted = wording.fingerprint if wording else None
    others = [j for j in finished_judges(place) if not j.folder.samefile(first.folder)]
    if spec is not None:
        others = [
            judge
            for judge in others
            if judge.is_called(spec) and not judge_url
            if judge.wording == wanted or judge.folder.name.startswith(spec)
        ]
    if len(others) == 1:
        return others[0]
    if others or spec is None:
        stored = f" Its others: {', '.join(judge.label for judge in others)}." if others else ""
        raise InputError(f"Give the filled sheet, or name one second judge with --judge.{stored}")
    if (prompts := judge_prompts or first.record["judge"]["messages"]) == "other":
        raise InputError(f"{first.label} was worded by a file. Give it as --judge-prompts FILE.")
    run = first.folder.parents[1]
    second = Judge(spec, judge_url, judge_prompts=prompts)
    return finished_judges(judge_folder(run, second.judge(first.unjudged(), run).judge["id"]))[0]


def _show_agreement(report: dict[str, Any]) -> None:
    for kind, figures in report.items():
        if not figures["n"]:
            print(f"\n{kind}: no cases")
            continue
        kappa = "undefined" if figures["kappa"] is None else f"{figures['kappa']:.3f}"
        paper = (
            f" (the paper's judge and a coach: {_PUBLISHED[kind]})" if kind in _PUBLISHED else ""
        )
        print(f"\n{kind}: {figures['agreement']:.1%} of {figures['n']}, kappa {kappa}{paper}\n")
        labels, counts = figures["confusion_matrix"].values()
        rows = [[label, *map(str, row)] for label, row in zip(labels, counts, strict=True)]
        show_table(["", *labels], rows)
