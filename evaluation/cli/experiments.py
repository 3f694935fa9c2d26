"""The command of an experiment, which is made from its Python function."""

from collections.abc import Callable
from typing import Any

from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, show_report, warn


def command_for(experiment: Callable[..., Any]) -> Callable[..., None]:
    """Return a command with the function's name, summary and declared options."""

    @options.with_options(experiment)
    def command(as_json: options.Json = False, **keywords: Any) -> None:
        with guarded(resumable=keywords["out"] is not None):
            found = experiment(**options.with_arguments(keywords))
        if found is None:  # Rank 0 has the result.
            return
        show_report(found.as_report(), as_json)
        warn(*found.warnings)

    command.__name__ = experiment.__name__
    command.__doc__ = str(experiment.__doc__).partition("\n")[0]
    return command
