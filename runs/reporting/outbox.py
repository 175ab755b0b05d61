"""Notifications that wait in the ledger, so that any process can send one, and only one does."""

import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import sqlalchemy as sql

from ...infra.local.daemon import spawn
from ..ledger import Ledger
from ..ledger.schema import facts

Channel = Literal["url", "block", "event"]

MOST_TRIES = 3
_RETRY_SECONDS = 240
_STALE_SECONDS = 86400
_POSTED, _WAITING = "notified", "outbox"


@dataclass(frozen=True)
class Message:
    channel: Channel
    to: str
    """A variable's name, a block's, or that of a Prefect event."""
    title: str
    body: str
    payload: dict[str, Any]
    created_at: float
    tries: int = 0
    error: str | None = None
    """Why the last try failed. It never holds a URL."""


class DeliveryError(Exception):
    """Its text is stored and shown, so it holds no secret."""


def was_posted(ledger: Ledger, key: str) -> bool:
    return ledger.fact(_POSTED, key) is not None


def post(ledger: Ledger, key: str, messages: Sequence[Message]) -> bool:
    """Queue the messages unless that key has been posted before, and say whether they were."""
    first = ledger.db.insert(facts).values(owner=_POSTED, key=key, value=time.time())

    def queue(connection: sql.Connection) -> bool:
        if not connection.execute(first.on_conflict_do_nothing().returning(facts.c.key)).all():
            return False
        for each in messages:
            connection.execute(ledger.db.fact_update(_WAITING, f"{key} {each.to}", asdict(each)))
        return True

    return ledger.db.transact(queue)


def waiting(ledger: Ledger) -> dict[str, Message]:
    """Return the undelivered messages of the last 24 hours, by key."""
    every = {key: Message(**value) for key, value in ledger.facts(_WAITING).items()}
    return {key: m for key, m in every.items() if time.time() < m.created_at + _STALE_SECONDS}


def due(ledger: Ledger, channel: Channel) -> dict[str, Message]:
    return {
        key: message
        for key, message in waiting(ledger).items()
        if message.channel == channel
        and message.tries < MOST_TRIES
        and time.time() >= message.created_at + message.tries * _RETRY_SECONDS
    }


def deliver(ledger: Ledger, channel: Channel, send: Callable[[Message], None]) -> None:
    """Send what is due, side by side. What fails is queued again."""

    def attempt(key: str, message: Message) -> None:
        taken = facts.delete().where(facts.c.owner == _WAITING, facts.c.key == key)
        if not ledger.db.write(taken):
            return
        try:
            send(message)
        except Exception as error:
            why = str(error) if isinstance(error, DeliveryError) else type(error).__name__
            again = replace(message, tries=message.tries + 1, error=why)
            ledger.db.write(ledger.db.fact_update(_WAITING, key, asdict(again)))

    with ThreadPoolExecutor(8) as pool:
        for each in due(ledger, channel).items():
            pool.submit(contextvars.copy_context().run, attempt, *each)


def start_sender(ledger: Ledger, channel: Channel, module: str) -> None:
    """Deliver from a process of its own, so that a receiver that hangs delays nothing."""
    if not due(ledger, channel):
        return
    world = ledger.world
    with contextlib.suppress(OSError):  # the next pass of the reaper tries again
        sender = spawn(module, ["--simulate"] * world.simulated, world.folder() / "senders.log")
        threading.Thread(target=sender.wait, daemon=True).start()  # leaves no zombie


def drop_stale(ledger: Ledger) -> None:
    old = time.time() - _STALE_SECONDS
    if stale := [key for key, value in ledger.facts(_WAITING).items() if value["created_at"] < old]:
        ledger.db.write(facts.delete().where(facts.c.owner == _WAITING, facts.c.key.in_(stale)))
