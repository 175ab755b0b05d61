"""Identifies the process that holds a lease or a lock, and tells whether it is alive."""

import contextlib
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable

from ...infra.local.processes import is_alive, started_before
from .database import LedgerError

LEASE_SECONDS = 60
"""A holder on another host counts as dead this long after its last heartbeat."""
HEARTBEAT_SECONDS = 5


def new_holder() -> str:
    return f"{_host()} {os.getpid()} {secrets.token_hex(4)}"


def holds(holder: str | None, heartbeat_at: float, now: float) -> bool:
    """Whether the lease is in force. It ends at once if its holder has died on this host."""
    if holder is None or now > heartbeat_at + LEASE_SECONDS:
        return False
    host, pid, _ = holder.split(" ")
    return host != _host() or is_alive(int(pid))


def is_asleep(holder: str | None, heartbeat_at: float, now: float) -> bool:
    """Whether the lease has run out while its holder lives on this host, as after a suspend."""
    if holder is None or now <= heartbeat_at + LEASE_SECONDS:
        return False
    host, pid, _ = holder.split(" ")
    return host == _host() and started_before(int(pid), time.time() - (now - heartbeat_at))


def describe(holder: str | None) -> str:
    host, pid, _ = (holder or "? ? ?").split(" ")
    return f"process {pid} on {host.partition('/')[0]}"


class Heartbeat:
    """Calls `beat` from a thread until stopped."""

    def __init__(self, beat: Callable[[], object]) -> None:
        self._stopped = threading.Event()
        threading.Thread(target=self._run, args=(beat,), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self, beat: Callable[[], object]) -> None:
        while not self._stopped.wait(HEARTBEAT_SECONDS):
            # The database may be back before the lease ends. A takeover blocks our later writes.
            with contextlib.suppress(LedgerError):
                beat()


def _host() -> str:
    # Containers can share a host name and still not see each other's processes.
    try:
        namespace = os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        namespace = 0
    return f"{socket.gethostname().replace(' ', '-')}/{namespace}"
