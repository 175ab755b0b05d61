"""Notifications that wait in the ledger, so that any process can send them.

A sender claims a message, and deletes it only once it is sent. If the sender dies, the claim
expires and another sends the message.
"""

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
_CLAIM_SECONDS = 600
_POSTED, _WAITING, _CLAIMED = "notified", "outbox", "sending"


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
    expired = ledger.db.now() - _CLAIM_SECONDS
    claimed = {key for key, at in ledger.facts(_CLAIMED).items() if at > expired}
    return {
        key: message
        for key, message in waiting(ledger).items()
        if message.channel == channel
        and key not in claimed
        and message.tries < MOST_TRIES
        and time.time() >= message.created_at + message.tries * _RETRY_SECONDS
    }


def deliver(ledger: Ledger, channel: Channel, send: Callable[[Message], None]) -> None:
    """Send what is due, side by side. What fails is queued again."""

    def attempt(key: str, message: Message) -> None:
        if not _claim(ledger, key, message):
            return
        ending: sql.Executable = facts.delete().where(_fact(_WAITING, key))
        try:
            send(message)
        except Exception as error:
            why = str(error) if isinstance(error, DeliveryError) else type(error).__name__
            again = replace(message, tries=message.tries + 1, error=why)
            ending = facts.update().where(_fact(_WAITING, key)).values(value=asdict(again))
        ledger.db.write(ending, facts.delete().where(_fact(_CLAIMED, key)))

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
        ours = facts.c.owner.in_([_WAITING, _CLAIMED])
        ledger.db.write(facts.delete().where(ours, facts.c.key.in_(stale)))


def _claim(ledger: Ledger, key: str, message: Message) -> bool:
    """Claim the message, unless another sender holds it or has tried it since it was read."""
    now = ledger.db.now()
    # An update that changes nothing locks the row, so senders decide one after another.
    lock = facts.update().where(_fact(_WAITING, key)).values(key=key).returning(facts.c.value)

    def claim(connection: sql.Connection) -> bool:
        if [row.value["tries"] for row in connection.execute(lock)] != [message.tries]:
            return False
        claimed_at = connection.scalar(sql.select(facts.c.value).where(_fact(_CLAIMED, key)))
        if claimed_at is not None and claimed_at > now - _CLAIM_SECONDS:
            return False
        connection.execute(ledger.db.fact_update(_CLAIMED, key, now))
        return True

    return ledger.db.transact(claim)


def _fact(owner: str, key: str) -> sql.ColumnElement[bool]:
    return (facts.c.owner == owner) & (facts.c.key == key)
