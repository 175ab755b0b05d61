"""The values that the worker sends to a node's supervisor: go, stop, the limit, what is saved."""

import threading
import time
from typing import Any

from ..runner import Limit
from ..supervisor import protocol
from .channel import Channel


class Orders:
    """Sends each value at once if there is a channel, and again on every new channel."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self._limit: Limit | None = None
        self._channel: Channel | None = None
        self._lock = threading.RLock()

    def get(self, key: str) -> Any:
        return self._values.get(key)

    def set(self, key: str, value: Any) -> None:
        with self._lock:
            if self._values.get(key) != value:
                self._values[key] = value
                self._post({key: value})

    def set_limit(self, limit: Limit | None) -> None:
        with self._lock:
            if limit != self._limit:
                self._limit = limit
                self._post({"limit": self._time_left()})

    def all(self) -> dict[str, Any]:
        with self._lock:
            return self._values | ({"limit": self._time_left()} if self._limit else {})

    def attach(self, channel: Channel) -> None:
        with self._lock:
            self._channel = channel
            self._post(self.all())

    def heartbeat(self) -> None:
        self._post({})

    def _time_left(self) -> dict[str, Any] | None:
        """Gives the limit in seconds from now, since the machine's clock is not the worker's."""
        limit = self._limit
        return limit and {"name": limit.name, "seconds": limit.at - time.time()}

    def _post(self, orders: dict[str, Any]) -> None:
        if channel := self._channel:
            channel.post(protocol.json_frame(orders))
