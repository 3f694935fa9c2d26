"""``vocaleval leaderboard``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, show_csv, show_json, show_table
from vocaleval.evaluation.report.text import printable

if TYPE_CHECKING:
    from vocaleval.evaluation.report.boards.board import Board


def leaderboard(
    runs: Annotated[list[Path], typer.Argument(metavar="DIR", help="Folders of runs.")],
    format: options.TableFormat = "table",
    by_category: Annotated[
        bool, typer.Option("--by-category", help="Add the score in each category or class.")
    ] = False,
    intervals: Annotated[
        bool, typer.Option(help="Show 95% intervals. CSV always has them.")
    ] = True,
    published: Annotated[
        bool,
        typer.Option("--published", help="Also list published figures that no run is ranked with."),
    ] = False,
    data: options.MovedSets = None,
    as_json: options.Json = False,
) -> None:
    """Rank runs, as a table for the terminal, Markdown, a spreadsheet or LaTeX."""
    from vocaleval.evaluation.api.reports import leaderboards
    from vocaleval.evaluation.report.boards.latex import boards_latex
    from vocaleval.evaluation.report.boards.tables import board_markdown, board_rows

    with guarded():
        format = options.table_format(format)
        boards = leaderboards(runs, options.places(data), published)
    layout = {"intervals": intervals, "by_category": by_category}
    if as_json:
        show_json({"leaderboard": board_rows(boards, by_category=by_category)})
    elif format == "csv":
        show_csv(board_rows(boards, by_category=by_category))
    elif format == "latex":
        print(boards_latex(boards, **layout))
    elif format == "markdown":
        print("\n\n".join(board_markdown(board, **layout) for board in boards))
    else:
        for position, board in enumerate(boards):
            print(end="\n" if position else "")
            _show_board(board, **layout)


def _show_board(board: "Board", *, intervals: bool, by_category: bool) -> None:
    from vocaleval.evaluation.report.boards.expense import expense_table
    from vocaleval.evaluation.report.boards.tables import board_table, category_table, footnotes

    print(printable(board.title), end="\n\n")
    table = board_table(board, intervals=intervals)
    show_table(table.columns, *table.sections, text_columns=("model", "verdict"))
    if by_category and (categories := category_table(board, intervals=intervals)):
        print()
        show_table(categories.columns, *categories.sections)
    if expenses := expense_table(board):
        print()
        show_table(expenses.columns, *expenses.sections)
    lines = [*table.note.splitlines(), *(" ".join(pair) for pair in footnotes(board))]
    print("", *map(printable, lines), sep="\n")
