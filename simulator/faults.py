"""Faults that a user has asked for, and whether one applies to a given call."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

from .errors import CloudError

# In the order in which a cloud would meet them.
REFUSALS = ("denied", "flaky", "quota", "stockout")
DELAYS = ("slow-create", "slow-delete")
COMPUTE_FAULTS = (*REFUSALS, *DELAYS, "lost-reply", "delete-fails")
KINDS = (*COMPUTE_FAULTS, "ssh-drop", "no-driver", "list-fails")

DEFAULT_DELAY = 30.0


@dataclass(eq=False)
class Fault:
    kind: str
    where: str | None
    times: int | None
    # The delay of a slow kind, and the lifetime of any other.
    seconds: float | None
    since: float
    cleared: bool = False

    def applies(self, kind: str, places: Iterable[str]) -> bool:
        if kind != self.kind or self.times == 0:
            return False
        if kind not in DELAYS and self.seconds and time.time() > self.since + self.seconds:
            return False
        return self.where is None or self.where.lower() in (place.lower() for place in places)


class Faults:
    def __init__(self, extra_kinds: Iterable[str] = ()) -> None:
        self.kinds = list(dict.fromkeys([*KINDS, *extra_kinds]))
        self._faults: list[Fault] = []
        # The last one that applied, for a refusal whose words depend on its aim.
        self.latest: Fault | None = None

    def add(
        self,
        kind: str,
        where: str | None = None,
        times: int | None = None,
        seconds: float | None = None,
    ) -> None:
        if kind not in self.kinds:
            raise CloudError(f"There is no fault {kind!r}. Use one of: {', '.join(self.kinds)}.")
        if where is not None and not (isinstance(where, str) and where):
            raise CloudError(f"where must name a cloud, a region or a zone, not {where!r}.")
        if times is not None and not (isinstance(times, int) and times > 0):
            raise CloudError(f"times must be a whole number above 0, not {times!r}.")
        if seconds is not None and not (
            isinstance(seconds, int | float) and 0 < seconds < math.inf
        ):
            raise CloudError(f"seconds must be a number above 0, not {seconds!r}.")
        self._faults.append(Fault(kind, where, times, seconds, time.time()))

    def take(self, kind: str, places: Iterable[str]) -> Fault | None:
        """The fault that applies to this call, if any. It uses up one of the fault's `times`."""
        if fault := self.peek(kind, places):
            self.latest = fault
            if fault.times is not None:
                fault.times -= 1
        return fault

    def peek(self, kind: str, places: Iterable[str]) -> Fault | None:
        places = list(places)
        return next((fault for fault in self._faults if fault.applies(kind, places)), None)

    def targets(self, kind: str) -> list[str]:
        """The `where` of each fault of this kind that is in force, oldest first."""
        return [f.where for f in self._faults if f.where and f.applies(kind, [f.where])]

    def clear(self) -> None:
        for fault in self._faults:
            fault.cleared = True
        self._faults.clear()
