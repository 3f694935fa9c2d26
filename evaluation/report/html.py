"""The templates, which escape everything that they are given."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vocaleval.evaluation.analysis.presentation import status_of
from vocaleval.evaluation.core.display import Curves, Scatter, format_interval, format_metric
from vocaleval.evaluation.report.boards.expense import expense_plots, expense_table
from vocaleval.evaluation.report.boards.tables import category_table
from vocaleval.evaluation.report.command import command_of
from vocaleval.evaluation.report.comparison import comparison_pairs
from vocaleval.evaluation.report.glossary import glossary_of
from vocaleval.evaluation.report.names import run_title, short_place
from vocaleval.evaluation.report.runs import report_of
from vocaleval.evaluation.report.standing import why_unofficial, why_unranked

if TYPE_CHECKING:
    import jinja2

_FOLDER = Path(__file__).with_name("templates")


def render(template: str, **values: Any) -> str:
    """Fill in a whole template."""
    return _environment().get_template(template).render(**values)


def part(name: str, *arguments: Any, **keywords: Any) -> str:
    """Return one of the parts in ``parts.html``, in the element that the style sheet needs."""
    macro = getattr(_environment().get_template("parts.html").module, name)
    return f'<div class="ve">{macro(*arguments, **keywords)}</div>'


def asset(name: str) -> str:
    """Return the style sheet or the script."""
    return (_FOLDER / name).read_text("utf-8")


def _inline_svg(plot: Curves | Scatter) -> str:
    from vocaleval.evaluation.report.drawing import inline_svg  # Loads Matplotlib.

    return inline_svg(plot)


@cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: f"{100 * share:.2f}%"
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.globals |= {
        "comparison_pairs": comparison_pairs,
        "category_table": category_table,
        "expense_table": expense_table,
        "expense_plots": expense_plots,
        "inline_svg": _inline_svg,
        "format_metric": format_metric,
        "format_interval": format_interval,
        "status_of": status_of,
        "command_of": command_of,
        "report_of": report_of,
        "run_title": run_title,
        "short_place": short_place,
        "why_unofficial": why_unofficial,
        "glossary_of": glossary_of,
        "why_unranked": why_unranked,
    }
    return environment
