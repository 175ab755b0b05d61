"""Runs the simulator in the foreground: python -m ebbtide.simulator --home DIR."""

import argparse
import fcntl
import json
import logging
import os
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from ..spec import settings

if TYPE_CHECKING:
    from .world import World

PACKAGES = ("gcp", "oci", "databricks", "kubernetes")
# The server behind this name answers for every other Pulumi package.
ECHO = "echo"
TICK_SECONDS = 0.5


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ebbtide.simulator", description=__doc__)
    parser.add_argument("--home", type=Path, help="the folder that holds the simulator's state")
    home: Path = (parser.parse_args().home or settings.simulator_home()).resolve()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = os.open(home / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit(f"A simulator is already running in {home}.")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    # A working folder that is deleted later would break imports.
    os.chdir(home)
    serve(home)


def serve(home: Path) -> None:
    stop_signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: stop_signals.append(received))
    endpoints_file = home / "endpoints.json"
    endpoints_file.unlink(missing_ok=True)
    # Its fork handlers stall each subprocess, and no child here uses gRPC before it execs.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

    from .world import World

    world = World(home)
    _servers = _start_servers(world, endpoints_file)  # gRPC stops a server that is collected

    # Deleting the folder ends the simulator too: no one could find it, or its machines, again.
    while not stop_signals and home.exists() and not world.idle_for(settings.idle_seconds()):
        time.sleep(TICK_SECONDS)
        if world.store.all() and home.exists():
            with world.locked():
                world.tick()
    _stop(world, endpoints_file)


def _start_servers(world: "World", endpoints_file: Path) -> list[object]:
    """Start the servers, on their last ports if those are free, and publish their addresses."""
    from .provider import ProviderServer
    from .store import write_private
    from .web import WebServer

    ports_file = endpoints_file.with_name("ports.json")
    ports = json.loads(ports_file.read_text()) if ports_file.exists() else {}
    with world.locked():
        web = WebServer(world.answer, ports.get("http", 0))
        world.url = f"http://127.0.0.1:{web.port}"
        servers = {name: ProviderServer(world, name, ports.get(name, 0)) for name in PACKAGES}
        echo = ProviderServer(world, ECHO, ports.get(ECHO, 0))
        world.resume()
        world.tick()
    providers = {name: server.port for name, server in servers.items()}
    write_private(ports_file, json.dumps({"http": web.port, ECHO: echo.port, **providers}))
    endpoints = {"pid": os.getpid(), "url": world.url, "token": world.token, "providers": providers}
    endpoints |= {"echo_port": echo.port, "modelled_types": world.modelled_types}
    write_private(endpoints_file, json.dumps(endpoints))
    return [web, echo, *servers.values()]


def _stop(world: "World", endpoints_file: Path) -> None:
    with world.locked():
        try:
            world.close()
            world.store.save()
        except Exception:
            logging.exception("The simulator did not stop cleanly")
        finally:
            endpoints_file.unlink(missing_ok=True)
            # With the lock still held, so that a call in flight cannot boot another machine.
            logging.shutdown()
            os._exit(0)


if __name__ == "__main__":
    main()
