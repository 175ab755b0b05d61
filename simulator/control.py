"""The simulator's own API, under /_sim."""

import math
import os
from collections.abc import Sequence
from functools import cached_property

from .errors import CloudError
from .machines import WORKER_ADDRESS, Machine
from .plugin import Plugin
from .store import Json
from .web import Request, Route

HEALTH = "/_sim/health"


class Control(Plugin):
    def routes(self) -> Sequence[Route]:
        return [
            Route("GET", HEALTH, lambda _: {"ok": True, "pid": os.getpid()}, bearer=False),
            Route("GET", "/_sim/echo", lambda _: WORKER_ADDRESS, bearer=False),
            Route("GET", "/_sim/route", self._route),
            Route("GET", "/_sim/jump-host", lambda _: self._jump_host),
            Route("GET", "/_sim/relayed", lambda _: self.store.section("relayed")),
            Route("GET", "/_sim/resources", self._resources),
            Route("GET", "/_sim/calls", lambda _: self.store.calls()),
            Route("GET", "/_sim/machines", self._machines),
            Route("GET", "/_sim/traffic", lambda _: self.world.machines.traffic()),
            Route("POST", "/_sim/reset", lambda _: self.world.reset()),
            Route("POST", "/_sim/faults", self._add_fault),
            Route("DELETE", "/_sim/faults", lambda _: self.world.faults.clear()),
            Route("POST", "/_sim/preempt", self._preempt),
            Route("POST", "/_sim/gpu-load", self._set_gpu_load),
        ]

    @cached_property
    def _jump_host(self) -> Json:
        from . import jump_host

        return jump_host.start(self.world)

    def _route(self, request: Request) -> Json:
        if request.query.get("port", "22") != "22":
            raise CloudError("A simulated machine listens on port 22 only.", 404)
        port = self.world.machines.route(request.query.get("host", ""))
        return {"host": "127.0.0.1", "port": port}

    def _resources(self, _: Request) -> list[Json]:
        fields = ("type", "name", "location", "labels", "inputs", "echoed")
        return [{name: getattr(r, name) for name in fields} for r in self.store.all()]

    def _machines(self, _: Request) -> list[Json]:
        return [self._describe(machine) for machine in self.world.machines.all()]

    def _add_fault(self, request: Request) -> None:
        body = request.json()
        kind = body.get("kind", "")
        self.world.faults.add(kind, body.get("where"), body.get("times"), body.get("seconds"))
        if kind == "ssh-drop":
            self.world.machines.cut_connections()

    def _set_gpu_load(self, request: Request) -> None:
        percent = request.json().get("percent")
        if not (isinstance(percent, int | float) and 0 <= percent <= 100):
            raise CloudError(f"percent must be from 0 to 100, not {percent!r}.")
        self.world.machines.set_gpu_load(percent)

    def _preempt(self, request: Request) -> Json:
        body = request.json()
        rank, name, notice = body.get("rank"), body.get("name"), body.get("notice")
        if not (notice is None or (isinstance(notice, int | float) and 0 <= notice < math.inf)):
            raise CloudError(f"notice must be a number of seconds, not {notice!r}.")
        running = [m for m in self.world.machines.all() if m.running]
        chosen = [m for m in running if name in (None, m.name) and rank in (None, m.rank)]
        if not chosen:
            names = ", ".join(machine.name for machine in running)
            hint = f"Running: {names}." if names else "None is running."
            raise CloudError(f"There is no such machine to preempt. {hint}", 404)
        # Of several, the newest with the lowest rank: a kept machine may exist beside a run's.
        machine = min(reversed(chosen), key=lambda m: m.rank or 0)
        described = self._describe(machine)
        self.world.machines.preempt(machine, notice)
        return described

    def _describe(self, machine: Machine) -> Json:
        return {
            "name": machine.name,
            "rank": machine.rank,
            "location": machine.places[-1],
            "running": machine.running,
            "public_ip": machine.public_ip or None,
            "private_ip": machine.private_ip,
            "home": str(self.world.machines.disk_folder(machine.disk)),
        }
