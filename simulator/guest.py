"""One boot of a machine: its processes, its SSH server and its metadata server."""

import contextlib
import json
import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import psutil

from . import engine, image, init
from .machines import Machine, erase, unmount_below
from .ssh import SshServer
from .web import Request, Response, WebServer

if TYPE_CHECKING:
    from .world import World

log = logging.getLogger(__name__)

MARK = "EBBTIDE_SIM_BOOT"
NO_STARTUP_SCRIPT = "The simulator does not run start-up scripts."


class Guest:
    def __init__(self, world: "World", machine: Machine) -> None:
        self.machine = machine
        self._world = world
        self.after_shutdown: Callable[[], None] | None = None
        """What the cloud does once the machine is off. Set while it shuts down."""
        self._boot_id = os.urandom(6).hex()
        self._folder = world.home / "boots" / self._boot_id
        self._control, theirs = socket.socketpair()
        with theirs:
            command = [image.PYTHON, "-IS", init.__file__]
            self._init = subprocess.Popen(
                command, stdin=theirs.fileno(), env={}, cwd="/", start_new_session=True
            )
        if not self._control.recv(1):
            raise RuntimeError(f"The first process of {machine.name} did not start.")
        self._metadata = WebServer(self._answer_metadata)
        self._home = home = world.machines.disk_folder(machine.disk)
        load, lent = world.machines.gpu_load_file, engine.programs_folder(world.home)
        boot = image.Boot(self._folder, self._init.pid, load, lent)
        self.environment = {
            **image.install(machine, home, boot),
            "GCE_METADATA_HOST": f"127.0.0.1:{self._metadata.port}",
            "OCI_METADATA_BASE_URL": f"http://127.0.0.1:{self._metadata.port}/opc/v2",
            MARK: self._boot_id,
        }
        self.ssh = SshServer(machine, self._admits, self._run, home, boot.sockets)
        threading.Thread(target=self._await_power_off, daemon=True).start()
        if machine.has_startup_script:
            log.info("%s has booted. %s", machine.name, NO_STARTUP_SCRIPT)

    def busy(self) -> bool:
        with contextlib.suppress(psutil.Error):
            if sys.platform != "linux":
                return self.ssh.connected or bool(self._marked())
            return self.ssh.connected or bool(psutil.Process(self._init.pid).children())
        return False

    def shut_down(self, then: Callable[[], None]) -> None:
        """Presses the power button: SSH ends, and every process gets SIGTERM and SIGHUP."""
        self.after_shutdown = then
        self.ssh.close()
        self._init.send_signal(init.POWER_BUTTON)

    def halt(self) -> None:
        # Connections first: a client sees a machine vanish, not its command end.
        self.ssh.close()
        self._control.close()
        if self._init.wait() != 0 or sys.platform != "linux":
            # Only on Linux, and only while it lives, does the first process know every orphan.
            for process in self._marked():
                with contextlib.suppress(psutil.Error):
                    process.kill()
        self._metadata.close()
        engine.stop_containers(self._world.home, self._home)
        unmount_below(self._home)
        erase(self._folder)

    def _marked(self) -> list[psutil.Process]:
        processes = psutil.process_iter(["environ"])
        return [p for p in processes if (p.info["environ"] or {}).get(MARK) == self._boot_id]

    def _run(self, command: str | None, variables: dict[str, str], fds: list[int]) -> None:
        if command is None:
            banner = f"{self.machine.name} is simulated. {NO_STARTUP_SCRIPT}\n"
            os.write(fds[2], banner.encode())
        # Without --norc, bash takes some commands for sshd's and reads the host's bashrc.
        argv = ["bash", "-l"] if command is None else ["bash", "--norc", "-c", command]
        message = {"argv": argv, "env": self.environment | variables, "scratch": str(self._folder)}
        body = json.dumps(message).encode()
        socket.send_fds(self._control, [len(body).to_bytes(init.HEADER_BYTES)], fds)
        self._control.sendall(body)

    def _admits(self, address: str) -> bool:
        with self._world.locked():
            plugin = self._world.machines.plugin_of(self.machine)
            if not (self.machine.running and plugin.admits(self.machine, address)):
                log.info("No route or firewall rule lets SSH reach %s", self.machine.name)
                return False
            return not self._world.faults.take("ssh-drop", self.machine.places)

    def _answer_metadata(self, request: Request) -> Response:
        with self._world.locked():
            return self._world.machines.plugin_of(self.machine).metadata(self.machine, request)

    def _await_power_off(self) -> None:
        self._init.wait()
        with self._world.locked():
            self._world.machines.powered_off(self)
