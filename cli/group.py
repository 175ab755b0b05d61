"""The class of ebbtide's command groups."""

from typing import Any

from .help import HelpGroup


class CommandGroup(HelpGroup):
    """Does not validate the parameters that a command line leaves out.

    Typer imports pydantic to validate even those, which is a fifth of the time of `status`.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for command in (self, *self.commands.values()):
            for parameter in command.get_params(ctx):
                if not parameter.required:
                    _skip_when_absent(parameter)
        return super().parse_args(ctx, args)


def _skip_when_absent(parameter: Any) -> None:
    process = parameter.process_value
    empty = () if parameter.multiple or parameter.nargs == -1 else None
    parameter.process_value = lambda ctx, value: empty if value is None else process(ctx, value)
