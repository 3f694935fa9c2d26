"""Leaderboards as rows of numbers, as tables of text, and as plots."""

from collections.abc import Iterator, Sequence
from typing import Any

from vocaleval.evaluation.core.display import (
    INTERVAL,
    Bars,
    Table,
    format_interval,
    format_metric,
)
from vocaleval.evaluation.report.boards.board import Board, BoardEntry, BoardScore
from vocaleval.evaluation.report.boards.expense import expense_of, expense_table
from vocaleval.evaluation.report.text import markdown, markdown_text, printable


def board_rows(boards: Sequence[Board], *, by_category: bool) -> list[dict[str, Any]]:
    """Return a flat row for each entry, unrounded. All rows have the same keys."""
    rows = [_row(board, entry, by_category) for board in boards for entry in board.entries]
    keys = dict.fromkeys(key for row in rows for key in row)
    return [keys | row for row in rows]


def board_table(board: Board, *, intervals: bool) -> Table:
    """Lay out a board, with its notes and credits."""
    columns = ["rank", "model"]
    for metric in board.metrics:
        columns += [metric, INTERVAL] if intervals and board.runs else [metric]
    rows = []
    for entry in board.entries:
        marks = board.marks_of(entry)
        row = [board.rank_of(entry), f"{entry.name} ({', '.join(marks)})" if marks else entry.name]
        for metric in board.metrics:
            score = entry.scores.get(metric)
            row.append(format_metric(metric, score.value if score else None))
            if intervals and board.runs:
                row.append(format_interval(score.interval if score else None, "", metric=metric))
        if board.runs:
            row += [_coverage(entry), entry.unranked.reason if entry.unranked else entry.verdict]
        rows.append(row)
    if board.runs:
        columns += ["coverage", "verdict"]
    return Table(columns, [rows], "\n".join(_notes(board)))


def category_table(board: Board, *, intervals: bool) -> Table | None:
    """Lay out the score of each entry in each category, if there are any."""

    def cell(score: BoardScore | None) -> str:
        if score is None:
            return "-"
        value = format_metric(board.category_metric, float(score.value))
        if score.interval and intervals:
            return f"{value} ({format_interval(score.interval, metric=board.category_metric)})"
        return value

    columns, rows = [board.category_title, *board.categories], []
    if board.has_unanswered:
        columns.append("coverage")
    for entry in board.entries:
        if not entry.by_category:
            continue
        name = f"{entry.name} ({entry.unranked.status})" if entry.unranked else entry.name
        row = [name, *(cell(entry.by_category.get(category)) for category in board.categories)]
        rows.append([*row, _coverage(entry)] if board.has_unanswered else row)
    return Table(columns, [rows]) if rows else None


def board_markdown(board: Board, *, intervals: bool, by_category: bool) -> str:
    """Return a board as a section of a Markdown page."""
    table = board_table(board, intervals=intervals)
    blocks = [f"### {markdown_text(board.title)}", markdown(table.columns, *table.sections)]
    if by_category and (categories := category_table(board, intervals=intervals)):
        blocks.append(markdown(categories.columns, *categories.sections))
    if expenses := expense_table(board):
        blocks.append(markdown(expenses.columns, *expenses.sections))
    blocks.append(" ".join(map(markdown_text, table.note.splitlines())))
    for text, code in footnotes(board):
        blocks += [markdown_text(text), *([f"    {printable(code)}"] if code else [])]
    return "\n\n".join(filter(None, blocks))


def footnotes(board: Board) -> Iterator[tuple[str, str]]:
    """Yield a sentence with a command for each run that needs one, and then the signatures."""
    for entry in board.entries:
        if (unranked := entry.unranked) and unranked.remedy:
            yield f"{entry.name}: {unranked.status}. {unranked.remedy}", unranked.command
    for signature, names in board.signatures.items():
        is_shared = len(board.signatures) == 1
        yield "Signature:" if is_shared else f"Signature of {', '.join(names)}:", signature


def board_plot(board: Board) -> Bars:
    """Plot the metric that ranks. Runs without a rank are left out, and the note has any marks."""
    metric, rows, notes = board.metrics[0], [], [f"{board.title}.", *_credits(board)]
    for entry in board.entries:
        if entry.unranked or not (score := entry.scores.get(metric)):
            continue
        label = f"{entry.name} (published)" if entry.credit else entry.name
        if entry.caveats:
            label += "\N{DAGGER}"
            notes.append(f"\N{DAGGER}{entry.name}: {', '.join(entry.caveats)}.")
        if entry.coverage not in (None, 1):
            label += f" (coverage {_coverage(entry)})"
        rows.append((label, score.value, score.interval))
    return Bars(metric, rows, board.chance, " ".join(notes), metric)


def _coverage(entry: BoardEntry) -> str:
    return "" if entry.coverage is None else f"{entry.coverage:.1%}"


def _notes(board: Board) -> list[str]:
    meanings = (f"{metric}: {meaning}" for metric, meaning in board.meanings.items())
    return [*meanings, *board.notes, *_credits(board)]


def _credits(board: Board) -> list[str]:
    return [f"[{number}] {credit}." for number, credit in enumerate(board.credits, 1)]


def _row(board: Board, entry: BoardEntry, by_category: bool) -> dict[str, Any]:
    run, unranked = entry.run, entry.unranked
    row: dict[str, Any] = {"task": board.task.name, "board": board.title}
    row |= {
        "rank": entry.rank,
        "rank_worst": entry.rank_worst,
        "name": entry.name,
        "kind": entry.kind,
    }
    row |= {"metric": board.metrics[0], **_columns("score", entry.scores.get(board.metrics[0]))}
    row |= {
        "coverage": entry.coverage,
        "items": run and run.total,
        "verdict": entry.verdict or None,
    }
    row |= {"status": unranked and unranked.status, "marks": ", ".join(entry.marks) or None}
    row["note"] = unranked and f"{unranked.reason} {unranked.remedy} {unranked.command}".strip()
    row |= {"model": run and run.summary.model, "official": run and run.summary.official}
    row |= {"folder": run and run.folder and str(run.folder), "credit": entry.credit or None}
    row["signature"] = run.summary.signature if run and not run.is_unfinished else None
    for metric in board.metrics:
        row |= _columns(metric, entry.scores.get(metric))
    if by_category:
        for name in board.categories:
            row |= _columns(f"{board.category_metric}/{name}", entry.by_category.get(name))
    return row | expense_of(entry)


def _columns(name: str, score: BoardScore | None) -> dict[str, float | None]:
    low, high = (score and score.interval) or (None, None)
    return {name: score.value if score else None, f"{name}_low": low, f"{name}_high": high}
