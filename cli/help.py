"""Lays out `--help`: commands under headings, whole summaries, and examples last."""

import inspect
from collections import defaultdict
from typing import Any

from typer.core import TyperGroup

_EXAMPLE = "Example: "


class HelpGroup(TyperGroup):
    """Lists commands under their `rich_help_panel`, without loading Rich, which is slow to import.

    A command's docstring ends with its examples, each on a line that starts with `Example: `.
    """

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        for command in (self, *self.commands.values()):
            _split_help(command)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        listed = {name: each for name, each in self.commands.items() if not each.hidden}
        width = max(map(len, listed))
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for name, command in listed.items():
            heading = getattr(command, "rich_help_panel", None) or "Commands"
            sections[heading].append((name.ljust(width), command.short_help or ""))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


def _split_help(command: Any) -> None:
    """Move the examples to the end of the page, and keep the summary from being cut to one line."""
    lines = inspect.cleandoc(command.help or "").splitlines()
    if examples := [line.removeprefix(_EXAMPLE) for line in lines if line.startswith(_EXAMPLE)]:
        command.help = "\n".join(line for line in lines if not line.startswith(_EXAMPLE)).strip()
        # A paragraph that starts with \b is not rewrapped.
        command.epilog = "\b\nExamples:\n" + "\n".join(f"  {line}" for line in examples)
    command.short_help = " ".join((command.help or "").partition("\n\n")[0].split())
