"""Importing the user's own code, which a spec names as ``python:module:function``."""

import functools
import importlib
import os
import sys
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
