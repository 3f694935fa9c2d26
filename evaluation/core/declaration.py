"""Declaring an option once. Its keyword, its documentation, its check and its flag all follow.

An option is a parameter, or a field of a ``TypedDict``, whose type is annotated with ``Option``.
"""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from types import NoneType
from typing import Any, NamedTuple, TypeVar, cast, get_args

from vocaleval._errors import unknown_name, whole_number
from vocaleval._keywords import option

Function = TypeVar("Function", bound=Callable[..., Any])

_END_OF_ARGUMENTS = re.compile(r"\n\n(?=Returns:|Raises:|Examples:)")


@dataclass(frozen=True)
class Option:
    """What there is to know about an option, besides its name and its type.

    Attributes:
        help: Its meaning, for both the command's help and the function's docstring.
        metavar: What stands for its value in the command's help.
        panel: Its heading in the command's help.
        default: The value of a switch in a ``TypedDict``, whose other fields default to None.
        least: Makes it a whole number, no smaller than this.
        choices: Its allowed values. The first is the default.
        check: Takes its name and a given value. Returns the value to use, or raises.
        is_repeated: Its flag may be given several times.
        is_argument: The command takes it by position.
        has_flag: False for what only Python can give.
        is_recorded: ``run.json`` keeps this option of a model, to ask the model again.
    """

    help: str
    metavar: str | None = None
    panel: str | None = None
    default: bool = False
    least: int | None = None
    choices: Sequence[str] = ()
    check: Callable[[str, Any], Any] | None = None
    is_repeated: bool = False
    is_argument: bool = False
    has_flag: bool = True
    is_recorded: bool = False


class Declared(NamedTuple):
    """An option with its name, type and default. A required one has ``Parameter.empty``."""

    name: str
    kind: Any
    option: Option
    default: Any

    def checked(self, value: Any) -> Any:
        """Return the value to use."""
        if self.kind is bool:
            return bool(value)
        if value is None:  # It stands for the default, unless it has a meaning of its own.
            may_be_none = self.kind is Any or NoneType in get_args(self.kind)
            if may_be_none:
                return None
            if self.default is not Parameter.empty:
                return self.default
        if self.option.least is not None:
            return whole_number(self.name, value, self.option.least)
        if self.option.choices and value not in self.option.choices:
            raise unknown_name(option(self.name), value, self.option.choices)
        return self.option.check(self.name, value) if self.option.check else value


@functools.cache
def declared(owner: Any) -> dict[str, Declared]:
    """Return the options of a ``TypedDict``, or of a function that ``takes_options``."""
    if isinstance(owner, type):
        entries = [(name, hint, _default(hint)) for name, hint in owner.__annotations__.items()]
    else:
        signature = getattr(owner, "declaration", None) or inspect.signature(owner)
        parameters = signature.parameters.values()
        entries = [(p.name, p.annotation, p.default) for p in parameters]
    return {
        name: Declared(name, hint.__origin__, hint.__metadata__[-1], default)
        for name, hint, default in entries
        if isinstance(getattr(hint, "__metadata__", [None])[-1], Option)
    }


def only(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that belong to a group."""
    return {name: value for name, value in options.items() if name in declared(group)}


def checked(owner: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Check the options that are declared, and drop those that are at their default."""
    found = dict(options)
    for name, declaration in declared(owner).items():
        if name in found:
            found[name] = declaration.checked(found[name])
            if found[name] is declaration.default:
                del found[name]
    return found


def takes_options(function: Function) -> Function:
    """Spell out a function's ``**options: Unpack[Group]``, and check every option on each call.

    If the group has ``model_options``, that gets the keywords that nothing declares.
    """
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    (group,) = get_args(rest.annotation)
    keywords = [
        Parameter(name, Parameter.VAR_KEYWORD, annotation=hint)
        if name == "model_options"
        else Parameter(name, Parameter.KEYWORD_ONLY, default=_default(hint), annotation=hint)
        for name, hint in group.__annotations__.items()
    ]
    whole = signature.replace(parameters=sorted([*own, *keywords], key=lambda p: p.kind))

    @functools.wraps(function)
    def call(*arguments: Any, **given: Any) -> Any:
        try:
            values = whole.bind(*arguments, **given).arguments
        except TypeError as error:
            raise TypeError(f"{function.__name__}() {error}") from None
        return function(**checked(call, values))

    shown = [p.replace(annotation=_bare(p.annotation)) for p in whole.parameters.values()]
    vars(call).update(declaration=whole, __signature__=whole.replace(parameters=shown))
    call.__doc__ = _documented(inspect.getdoc(function) or "", declared(call))
    return cast(Function, call)


def _bare(hint: Any) -> Any:
    """Return a type without its ``Option``, which would swamp the signature in ``help``."""
    return hint.__origin__ if hasattr(hint, "__metadata__") else hint


def _default(hint: Any) -> bool | None:
    return hint.__metadata__[-1].default if hint.__origin__ is bool else None


def _documented(docstring: str, options: Mapping[str, Declared]) -> str:
    """Replace ``**options`` in a docstring with each option that it does not describe."""
    head, *tail = _END_OF_ARGUMENTS.split(docstring, maxsplit=1)
    lines = [re.sub(r"\n    \*\*options:.*", "", head)]
    for name, declaration in options.items():
        if f"\n    {name}:" not in head:
            text = f"{name}: {declaration.option.help}"
            lines += textwrap.wrap(text, 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
    return "\n\n".join(["\n".join(lines), *tail])
