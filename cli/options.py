"""Arguments that many commands share."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..spec import settings
from ..spec.errors import SpecError

if TYPE_CHECKING:
    from ..infra.world import World
    from ..runs.ledger import Ledger


def complete_run(context: typer.Context, incomplete: str) -> list[str]:
    """Offer the shell the names and ids of recent runs."""
    simulate = any(each.params.get("simulate") for each in (context, context.find_root()))
    try:
        rows = ledger_of(simulate).runs(limit=200)
    except Exception:  # a traceback would garble the line being typed
        return []
    words = dict.fromkeys(word for row in rows for word in (row.name, row.id))
    return [word for word in words if word.startswith(incomplete)]


Simulate = Annotated[
    bool, typer.Option("--simulate", help="Use the simulator, as EBBTIDE_SIMULATE=1 does.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
SpecFile = Annotated[
    Path, typer.Argument(metavar="SPEC", help="A spec's YAML file, or its folder.")
]
RunName = Annotated[
    str,
    typer.Argument(
        metavar="RUN",
        help="A run's id, or a spec's name for its latest run.",
        autocompletion=complete_run,
    ),
]
Node = Annotated[int, typer.Option("--node", "--rank", help="Which node.", min=0)]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a field, such as envs.EPOCHS=3."),
]

DEFAULT_SPEC = "ebbtide.yaml"


def spec_path(given: Path) -> Path:
    return given / DEFAULT_SPEC if given.is_dir() else given


def world_of(simulate: bool) -> "World":
    from ..infra.world import open_world

    return open_world(simulate or settings.simulate_by_default())


def ledger_of(simulate: bool) -> "Ledger":
    from ..runs.ledger import Ledger

    return Ledger(world_of(simulate))


def block_reader(world: "World") -> Callable[[str], str | None]:
    """Return a reader of Secret blocks that connects to Prefect only when it is called."""

    def read_block(block: str) -> str | None:
        from .foreground import connect_prefect

        connect_prefect(world)
        from ..tasks import preflight

        return preflight.read_block(block)

    return read_block


def seconds_of(text: str, option: str) -> float:
    from ..spec.models.units import Duration

    try:
        return Duration(text).seconds
    except ValueError as error:
        raise SpecError(f"{option}: {error}") from None


def moment_of(text: str, option: str, now: float) -> float:
    """Return the time that long ago, or of that date. A date with no zone is in UTC."""
    if not re.match(r"\s*\d+[-/]|\s*\d+\.\d+\.", text):
        return max(now - seconds_of(text, option), 0)
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise SpecError(f"{option}: {text!r} is no date. Write it like 2026-12-01.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def pair_of(text: str, option: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise SpecError(f"{option}: write KEY=VALUE.")
    return key, value
