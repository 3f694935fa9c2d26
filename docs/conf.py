"""Sphinx's settings. The source folder is the repository, so that links reach the metric cards."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from sphinx.application import Sphinx

import vocaleval
from vocaleval.evaluation.cli import app as command_line
from vocaleval.evaluation.report.text import markdown_text

project, release = "vocaleval", vocaleval.__version__
root_doc = "docs/index"
include_patterns = ["docs/**.md", "metrics/*/README.md", "CONTRIBUTING.md", "CHANGELOG.md"]
exclude_patterns = [".*", "demo", "runs", "site", "src", "tests"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4
smartquotes = False  # It would turn the two hyphens of a flag into a dash.
autodoc_typehints = "none"
autodoc_member_order = "bysource"
html_theme, html_title, html_show_copyright = "furo", project, False

_COMMANDS = "<!-- commands -->"


def _plain(text: str) -> str:
    return markdown_text(" ".join(text.split()))


def _command_pages(command: Any, name: str, parent: Any = None) -> Iterator[str]:
    """Yield the Markdown for a command, or for each command of a group."""
    context = command.context_class(command, info_name=name, parent=parent)
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from _command_pages(inner, word, context)
        return
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = ["| Argument or option | Meaning |", "|---|---|"]
    for flags, text in records:
        escaped = flags.replace("|", "\\|")
        rows.append(f"| `{escaped}` | {_plain(text)} |")
    yield f"## {context.command_path.removeprefix('vocaleval ')}"
    yield from (_plain(command.help), f"```text\n{usage}\n```", "\n".join(rows))


def _insert_commands(app: Sphinx, page: str, source: list[str]) -> None:
    if _COMMANDS in source[0]:
        pages = _command_pages(typer.main.get_command(command_line), "vocaleval")
        source[0] = source[0].replace(_COMMANDS, "\n\n".join(pages))


def _write_front_page(app: Sphinx, error: Exception | None) -> None:
    redirect = f'<meta http-equiv="refresh" content="0; url={root_doc}.html">'
    Path(app.outdir, "index.html").write_text(redirect)


def setup(app: Sphinx) -> None:
    """Generate the command line's reference, and lead from the site's root to the first page."""
    app.connect("source-read", _insert_commands)
    app.connect("build-finished", _write_front_page)
