"""Simulated machines: their addresses, disks and power. Call with the world's lock held."""

import hashlib
import math
import os
import random
import re
import shutil
import socket
import stat
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from . import engine
from .errors import CloudError
from .store import Json

if TYPE_CHECKING:
    from .guest import Guest
    from .plugin import Plugin
    from .world import World

# The worker's pretend public address. It and the machines' are reserved for documentation.
WORKER_ADDRESS = "203.0.113.7"
_PUBLIC = [f"{net}.{host}" for net in ("198.51.100", "192.0.2") for host in range(1, 255)]


@dataclass(eq=False)
class Machine:
    # The cloud's id for it.
    id: str
    name: str
    # As `Resource.places`: the cloud, the region and the zone.
    places: list[str]
    # Lines of authorized_keys for each user. A change takes effect at the next login.
    keys: dict[str, list[str]]
    # Names the folder that is its home. Machines given the same name find the same files.
    disk: str
    public: bool = True
    # Such as "NVIDIA L4", with each one's memory in MiB.
    gpu_model: str = ""
    gpu_count: int = 0
    gpu_memory: int = 0
    has_startup_script: bool = False

    # The rest is set by `Machines`.
    plugin: str = ""
    running: bool = False
    private_ip: str = ""
    public_ip: str = ""
    # In OpenSSH's formats.
    host_key: str = field(default="", repr=False)
    host_public_key: str = ""
    has_driver: bool = True
    # True from the notice of a preemption on.
    preempted: bool = False
    # The loopback port that serves as port 22 of each address.
    ports: dict[str, int] = field(default_factory=dict)

    @property
    def rank(self) -> int | None:
        found = re.search(r"-(\d+)$", self.name)
        return int(found[1]) if found else None


class Machines:
    def __init__(self, world: "World") -> None:
        self._world = world
        # These dicts are the machines' own attributes, so every change to one is saved.
        self._records = world.store.section("machines")
        self._traffic = world.store.section("traffic")
        self._machines = {id: Machine(**record) for id, record in self._records.items()}
        self._records.update({id: vars(machine) for id, machine in self._machines.items()})
        self._guests: dict[str, Guest] = {}
        self.gpu_load_file = world.home / "gpu-load"

    def get(self, id: str) -> Machine | None:
        return self._machines.get(id)

    def all(self) -> list[Machine]:
        return list(self._machines.values())

    def boot(self, machine: Machine, plugin: "Plugin") -> Machine:
        """Gives a new machine its addresses and host key, and starts it.

        `plugin` is asked whom to let in (`admits`), and is told of a preemption or a power-off.
        """
        from .ssh import new_host_key

        machine.plugin = type(plugin).__name__
        machine.private_ip = self._private_address()
        machine.host_key, machine.host_public_key = new_host_key()
        machine.has_driver = not self._world.faults.take("no-driver", machine.places)
        self.start(machine)
        self._machines[machine.id], self._records[machine.id] = machine, vars(machine)
        return machine

    def start(self, machine: Machine) -> None:
        """Starts a stopped machine. It gets a new public address unless it still holds one."""
        from .guest import Guest

        if machine.id in self._guests:
            return
        if machine.public and not machine.public_ip:
            taken = {other.public_ip for other in self.all()}
            machine.public_ip = random.choice([ip for ip in _PUBLIC if ip not in taken])
        machine.preempted = False
        self._guests[machine.id] = Guest(self._world, machine)
        machine.running = True

    def stop(self, machine: Machine, keep_address: bool = False) -> None:
        """Kills every process. The disk stays."""
        self._halt(machine)
        machine.running = False
        if not keep_address:
            machine.public_ip, machine.ports = "", {}

    def destroy(self, machine: Machine, keep_disk: bool = False) -> None:
        self.stop(machine)
        self._machines.pop(machine.id, None)
        self._records.pop(machine.id, None)
        if not keep_disk:
            self.erase_disk(machine.disk)

    def disk_folder(self, disk: str) -> Path:
        # Short, since paths of sockets and of scripts' interpreters below it have limits.
        return self._world.home / "disks" / hashlib.sha256(disk.encode()).hexdigest()[:12]

    def erase_disk(self, disk: str) -> None:
        self._erase_disk_at(self.disk_folder(disk))

    def plugin_of(self, machine: Machine) -> "Plugin":
        return next(p for p in self._world.plugins if type(p).__name__ == machine.plugin)

    def preempt(self, machine: Machine, notice: float | None = None) -> None:
        """Warns the machine at once, and has its cloud take it after `notice` seconds.

        The default is the notice that the machine was created with. If there is none, this
        returns once the machine is off.
        """
        guest, plugin = self._guests[machine.id], self.plugin_of(machine)
        machine.preempted = True
        seconds = plugin.preemption_notice(machine) if notice is None else notice

        def is_off() -> bool:
            return self._guests.get(machine.id) is not guest

        def take() -> None:
            if not self._world.wait(seconds, is_off):
                plugin.preempt(machine)
                self._world.wait(math.inf, lambda: not self.is_shutting_down(machine))

        if seconds:
            self._world.spawn(take)
        else:
            take()

    def shut_down(self, machine: Machine, then: Callable[[], None]) -> None:
        """Begins the operating system's shutdown, and calls `then` once the machine is off."""
        if (guest := self._guests.get(machine.id)) is None:
            then()
        elif not guest.after_shutdown:
            guest.shut_down(then)

    def is_shutting_down(self, machine: Machine) -> bool:
        guest = self._guests.get(machine.id)
        return bool(guest and guest.after_shutdown)

    def powered_off(self, guest: "Guest") -> None:
        if self._guests.get(guest.machine.id) is not guest:
            return
        self.stop(guest.machine, keep_address=True)
        if guest.after_shutdown:
            guest.after_shutdown()
        else:
            self.plugin_of(guest.machine).powered_off(guest.machine)

    def route(self, address: str) -> int:
        for machine in self.all():
            if machine.running and address in machine.ports:
                return machine.ports[address]
        raise CloudError(f"No running machine has the address {address}.", 404)

    def connect(self, machine: Machine) -> socket.socket:
        """A connection to a running machine's SSH server, past its firewall."""
        ours, theirs = socket.socketpair()
        self._guests[machine.id].ssh.adopt(theirs)
        return ours

    def count_relay(self, way: str) -> None:
        """Notes a connection that came by a jump host or a proxy."""
        relayed = self._world.store.section("relayed")
        relayed[way] = relayed.get(way, 0) + 1

    def environment(self, machine: Machine) -> dict[str, str]:
        """The variables that a running machine's processes start with."""
        return self._guests[machine.id].environment

    def cut_connections(self) -> None:
        """Applies a new `ssh-drop` fault to the connections that are open."""
        for guest in self._guests.values():
            if guest.ssh.connected and self._world.faults.take("ssh-drop", guest.machine.places):
                guest.ssh.cut()

    def set_gpu_load(self, percent: float) -> None:
        (draft := self.gpu_load_file.with_suffix(".new")).write_text(str(round(percent)))
        draft.replace(self.gpu_load_file)

    def traffic(self) -> Json:
        """Bytes carried over SSH in both directions, by machine name, past machines included."""
        totals = dict(self._traffic)
        for guest in self._guests.values():
            totals[guest.machine.name] = totals.get(guest.machine.name, 0) + guest.ssh.carried
        return totals

    def busy(self) -> bool:
        return any(guest.busy() for guest in self._guests.values())

    def resume(self) -> None:
        erase(self._world.home / "boots")
        for machine in self.all():
            if machine.running:
                self.start(machine)

    def reset(self) -> None:
        for machine in self.all():
            self.destroy(machine)
        for folder in self._world.home.glob("disks/*"):
            self._erase_disk_at(folder)
        self.gpu_load_file.unlink(missing_ok=True)

    def close(self) -> None:
        """Machines stay marked as running, so that the next simulator boots them again."""
        for machine in self.all():
            self._halt(machine)

    def _erase_disk_at(self, folder: Path) -> None:
        engine.remove_containers(self._world.home, folder)
        unmount_below(folder)
        erase(folder)

    def _halt(self, machine: Machine) -> None:
        if guest := self._guests.pop(machine.id, None):
            guest.halt()
            self._traffic[machine.name] = self._traffic.get(machine.name, 0) + guest.ssh.carried

    def _private_address(self) -> str:
        # All of 127/8 is loopback on Linux. Random, so that two simulators on a host differ too.
        taken = {machine.private_ip for machine in self.all()}
        while True:
            address = "127." + ".".join(str(random.randint(2, 254)) for _ in range(3))
            if address not in taken:
                return address


def unmount_below(folder: Path) -> None:
    """Ends the FUSE mounts of a machine that is off, which outlive their processes."""
    if sys.platform != "linux":
        return
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, escaped, kind, *_ = line.split()
        point = os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), escaped))
        if kind.startswith(b"fuse") and Path(point).is_relative_to(folder.resolve()):
            subprocess.run(["fusermount3", "-uz", point], capture_output=True, check=False)


def erase(folder: Path) -> None:
    """Removes a folder, also where a job has made parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    folder.chmod(stat.S_IRWXU)
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder)
