"""Importing the user's own code: by ``python:module:function``, or from an entry point."""

import functools
import importlib
import os
import sys
from importlib import metadata
from typing import Any

from vocaleval._errors import InputError, describe


def imported(path: str, example: str = "my_model:answer") -> Any:
    """Import ``module:name``, looking in the working directory first."""
    module_name, _, name = path.rpartition(":")
    if not module_name or not name or module_name.endswith(".py") or "/" in module_name:
        raise InputError(
            f"Cannot read 'python:{path}'. Write python:module:function, as in python:{example} "
            f"for a file {example.partition(':')[0]}.py in the working directory."
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    importlib.invalidate_caches()
    try:
        return functools.reduce(getattr, name.split("."), importlib.import_module(module_name))
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot load {name!r} from {module_name!r}: {describe(error)}. Check that "
            f"`from {module_name} import {name}` works in the working directory."
        ) from None


def plugin_names(group: str) -> list[str]:
    """Return the names that installed packages register in a group of entry points."""
    return sorted(metadata.entry_points(group=group).names)


def load_plugin(group: str, name: str) -> Any:
    """Import what an installed package registers under a name, or return None if none does."""
    entries = {entry.value: entry for entry in metadata.entry_points(group=group, name=name)}
    if len(entries) > 1:
        raise InputError(
            f"Several packages register {name!r} in {group}: {', '.join(entries)}. Uninstall "
            "all but one."
        )
    for path, entry in entries.items():
        try:
            return entry.load()
        except Exception as error:
            raise InputError(
                f"The plug-in {name!r} ({path}) cannot be loaded: {describe(error)}. Reinstall "
                "or update its package."
            ) from None
    return None
