"""Stops and starts kept instances. A stopped one bills only for its disk."""

from datetime import datetime

from ..local.polling import poll_until
from ..power import MachineBilling
from ..step import Pause
from .api import GcpApi, Json
from .fleet import GcpFleet

_OFF = ("TERMINATED", "STOPPED")
_STOP_TIMEOUT = 600


class GcpPower:
    self_stop_command = ("sudo", "-n", "poweroff")
    self_stop_check = None

    def __init__(self, api: GcpApi, fleet: GcpFleet) -> None:
        self._api, self._fleet = api, fleet

    def billing(self) -> list[MachineBilling]:
        return [_billing(self._api.get(path)) for path in self._fleet.paths]

    def stop(self, pause: Pause) -> None:
        for path in self._fleet.paths:
            # One that is starting or stopping would refuse the call.
            poll_until(
                lambda path=path: self._status(path) in ("RUNNING", *_OFF),
                every=self._api.poll,
                timeout=_STOP_TIMEOUT,
                pause=pause,
            )
            if self._status(path) not in _OFF:
                # An instance with a local SSD refuses a stop that does not say what becomes of it.
                self._api.operate("POST", f"{path}/stop?discardLocalSsd=true")

    def start(self, pause: Pause) -> None:
        self._fleet.wake(pause, until=None, restart=False)

    def _status(self, path: str) -> str:
        instance = self._api.get(path)
        return instance["status"] if instance else _OFF[0]


def _billing(instance: Json | None) -> MachineBilling:
    if instance is None:
        return MachineBilling(bills=False)
    bills = instance["status"] not in _OFF
    at = instance.get("lastStartTimestamp" if bills else "lastStopTimestamp")
    return MachineBilling(bills, datetime.fromisoformat(at).timestamp() if at else None)
