"""Ports for servers that cannot be given a socket."""

import contextlib
import itertools
import os
import socket

# Below the ports that the system hands out, which another process could get before ours binds.
# Each parallel worker has a range of its own.
_FIRST = 20_000 + 500 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 24)
_PORTS = itertools.cycle(range(_FIRST, _FIRST + 500))


def free_port():
    for port in itertools.islice(_PORTS, 500):
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError(f"no port is free from {_FIRST} on")
