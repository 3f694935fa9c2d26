"""Finding the factories of tasks and models. A factory's signature is its list of options."""

import inspect
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import Any

from vocaleval._errors import InputError, RunError, describe

Options = Mapping[str, Any]
Factory = Callable[..., Any]


def given(options: Options) -> dict[str, Any]:
    """Drop the options that were left at None, False or empty."""
    return {name: value for name, value in options.items() if not _is_unset(value)}


def accepted(factory: Factory, options: Options) -> dict[str, Any]:
    """Return the options that a factory's signature takes."""
    parameters = inspect.signature(factory).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return dict(options)
    return {name: value for name, value in options.items() if name in parameters}


def load_object(path: str) -> Any:
    """Import ``module:name``. Built-ins are registered this way, and load only when chosen."""
    return metadata.EntryPoint("", path, "").load()


def call_plugin(name: str, factory: Factory, /, *arguments: Any, **options: Any) -> Any:
    """Call a plug-in's factory, and name the plug-in if that fails."""
    try:
        return factory(*arguments, **options)
    except (InputError, RunError):
        raise
    except Exception as error:
        raise InputError(
            f"The plug-in {name!r} failed: {describe(error)}. See its package's documentation."
        ) from error


def _is_unset(value: Any) -> bool:
    if isinstance(value, str | list | tuple | dict):
        return not value
    return value is None or value is False
