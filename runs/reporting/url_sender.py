"""A process that sends the waiting notifications through Apprise. It needs no Prefect server."""

import logging
import os
import sys
from typing import TYPE_CHECKING

from ...infra.world import open_world
from ..ledger import Ledger
from . import outbox
from .outbox import DeliveryError, Message

if TYPE_CHECKING:
    import apprise


def receiver_in(variable: str) -> "apprise.Apprise":
    """Raises DeliveryError unless the variable holds a URL that Apprise takes."""
    import apprise

    # It logs a URL that it cannot use, and the URL is a secret.
    logging.getLogger("apprise").disabled = True
    if not (url := os.environ.get(variable, "").strip()):
        raise DeliveryError(f"{variable} is not set on this worker")
    receiver = apprise.Apprise()
    if not receiver.add(url):
        raise DeliveryError(f"{variable} holds no Apprise URL, such as json://HOST/PATH")
    return receiver


def _send(message: Message) -> None:
    receiver = receiver_in(message.to)
    if not receiver.notify(message.body, title=message.title, body_format="text"):
        raise DeliveryError("the receiver refused it, or did not answer")


if __name__ == "__main__":
    outbox.deliver(Ledger(open_world("--simulate" in sys.argv)), "url", _send)
