"""A simulator for tests, in a process of its own or in this one."""

import contextlib
import json
import os
import subprocess
import sys
import time

from ebbtide.simulator.client import Simulator
from ebbtide.simulator.plugin import Call


def eventually(condition, timeout=60):
    give_up = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.05)
    return result


@contextlib.contextmanager
def simulator_process(home, **variables):
    """Yields a client that also has the `process` and its `endpoints`."""
    command = [sys.executable, "-m", "ebbtide.simulator", "--home", str(home)]
    process = subprocess.Popen(command, env=os.environ | variables)

    def endpoints():
        assert process.poll() is None, "the simulator ended before it was ready"
        with contextlib.suppress(FileNotFoundError):
            found = json.loads((home / "endpoints.json").read_text())
            return found if found["pid"] == process.pid else None

    try:
        found = eventually(endpoints)
        client = Simulator(found["url"], found["token"])
        client.process, client.endpoints = process, found
        yield client
    finally:
        process.terminate()
        process.wait()


class Cloud:
    """Calls a `World` in this process as Pulumi would."""

    def __init__(self, world, **config):
        self.world = world
        self.config = config

    def create(self, type, /, **inputs):
        call = Call(inputs, self.config, type, inputs.get("name", "unnamed"))
        with self.world.locked():
            self.world.handler(type).check(call)
            return self.world.create(call)

    def update(self, resource, **changes):
        call = Call(resource.inputs | changes, self.config, resource.type)
        call.old_inputs = resource.inputs
        with self.world.locked():
            self.world.update(resource, call)

    def delete(self, resource):
        with self.world.locked():
            self.world.delete(resource)
