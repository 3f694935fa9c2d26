"""Refusing an option that takes one value, and is given several."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperGroup


class Commands(TyperGroup):
    """A group whose commands do not drop the first of two values, as in --model a --model b."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Find the command, and check its arguments."""
        name, command, rest = super().resolve_command(ctx, args)
        if command and not isinstance(command, TyperGroup):
            context = command.context_class(command, ctx, name, resilient_parsing=True)
            *_, given = command.make_parser(context).parse_args(list(rest))
            for option, count in Counter[Any](given).items():
                if count > 1 and not (option.multiple or option.is_flag):
                    raise typer.BadParameter(
                        f"it is given {count} times, and takes one value. Keep one, and run the "
                        "command again for each of the others.",
                        param_hint=option.opts[0],
                    )
        return name, command, rest
