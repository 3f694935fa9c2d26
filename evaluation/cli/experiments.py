"""The command of an experiment, which is made from its Python function."""

from collections.abc import Callable
from typing import Any

from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, show_findings, show_json, show_table, warn
from vocaleval.evaluation.report.text import printable


def command_for(experiment: Callable[..., Any]) -> Callable[..., None]:
    """Return a command with the function's name, summary and declared options."""

    @options.with_options(experiment)
    def command(as_json: options.Json = False, **keywords: Any) -> None:
        with guarded(resumable=keywords["out"] is not None):
            found = experiment(**options.with_arguments(keywords))
        if as_json:
            show_json(found.to_dict())
        elif experiment.__name__ == "audit":
            _show_audit(found)
        else:
            show_findings(found)
        warn(*found.warnings)

    command.__name__ = experiment.__name__
    command.__doc__ = str(experiment.__doc__).partition("\n")[0]
    return command


def _show_audit(found: Any) -> None:
    from vocaleval.evaluation.experiments.audit import audit_table
    from vocaleval.evaluation.result import run_of

    table, noun = audit_table(found.to_dict()), run_of(found).task.info.noun
    print(printable(f"{found.task}: {found.model}, on {found.items:,} {noun}"), end="\n\n")
    show_table(table.columns, *table.sections)
    print(f"\n{table.note}")
