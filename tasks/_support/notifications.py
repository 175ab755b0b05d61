"""The notifications that need Prefect: its events, and its notification blocks.

Run as a module, it sends those that wait for a block.
"""

import sys
from typing import Any

from prefect.events import emit_event

from ...infra.world import World, open_world
from ...runs.ledger import Ledger
from ...runs.reporting import outbox
from ...runs.reporting.outbox import DeliveryError, Message


def resource(world: World, run_id: str | None, name: str | None = None) -> dict[str, str]:
    """The resource of a run's events. Those that belong to no run are the reaper's."""
    subject = f"run.{run_id}" if run_id else "reaper"
    return {
        "prefect.resource.id": f"ebbtide.{'simulated.' * world.simulated}{subject}",
        "ebbtide.simulated": str(world.simulated).lower(),
        **({"prefect.resource.name": name} if name else {}),
    }


def pass_on_waiting(ledger: Ledger) -> None:
    """Give Prefect what any process has queued for it, such as a watchdog."""

    def emit(message: Message) -> None:
        about = resource(ledger.world, message.payload.get("run"), message.payload.get("name"))
        emit_event(message.to, about, payload=message.payload)

    outbox.deliver(ledger, "event", emit)
    outbox.start_sender(ledger, "block", "ebbtide.tasks._support.notifications")


def _send(message: Message) -> None:
    import prefect.blocks.notifications  # noqa: F401 (it registers the blocks' types)
    from prefect.blocks.abstract import NotificationBlock
    from prefect.blocks.core import Block

    try:
        block: Any = Block.load(message.to, _sync=True)  # pyright: ignore[reportCallIssue]
    except ValueError:
        raise DeliveryError("Prefect has no such block") from None
    if not isinstance(block, NotificationBlock):
        raise DeliveryError("it is no notification block")
    with block.raise_on_failure():
        block.notify(message.body, message.title, _sync=True)  # pyright: ignore


if __name__ == "__main__":
    outbox.deliver(Ledger(open_world("--simulate" in sys.argv)), "block", _send)
