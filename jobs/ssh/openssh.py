"""Lets OpenSSH's own client, and so scp, rsync and editors, reach a run's machines."""

import contextlib
import os
import shlex
import threading
from collections.abc import Sequence
from pathlib import Path

from ...infra.local.files import write_whole
from ...spec.errors import SpecError
from .channel import ConnectionLostError, wait
from .connection import open_route
from .hosts import SshHost
from .job_config import spec_of
from .visit import Visit, reaching

_CHUNK = 1 << 18


def host_blocks(visit: Visit, folder: Path, proxy: Sequence[str]) -> str:
    """Writes the key and the host keys into `folder`, and returns a `Host` block for each node.

    `proxy` is a command that calls `relay`, and takes the node's rank as one more argument.
    """
    hosts = {rank: _ssh_host(visit, rank) for rank in sorted(visit.nodes) or [0]}
    _write_private(folder / "key", visit.context.private_key())
    blocks = []
    for rank, host in hosts.items():
        with reaching(host):
            known_hosts = _pin(host, rank, folder)
        settings = {
            "User": _quoted(host.node.user),
            "IdentityFile": _quoted(str(folder / "key")),
            "IdentitiesOnly": "yes",
            "HostKeyAlias": _alias(rank),
            "UserKnownHostsFile": _quoted(str(known_hosts)),
            "StrictHostKeyChecking": "yes",
            "UpdateHostKeys": "no",
            "CheckHostIP": "no",
            "ServerAliveInterval": "30",
            "ProxyCommand": shlex.join([*proxy, str(rank)]).replace("%", "%%"),
        }
        name = spec_of(visit.context).name + (f"-{rank}" if rank else "")
        lines = (f"  {key} {value}\n" for key, value in settings.items())
        blocks.append(f"Host {name}\n{''.join(lines)}")
    return "\n".join(blocks)


def relay(visit: Visit, rank: int, folder: Path) -> None:
    """Joins stdin and stdout to the node's SSH server, until that hangs up."""
    host = _ssh_host(visit, rank)
    with reaching(host):
        _pin(host, rank, folder)  # after a preemption, the node is another machine
        try:
            reader, writer = open_route(host.route())
        except OSError as error:
            raise ConnectionLostError(str(error)) from error

    async def send(data: bytes) -> None:
        writer.write(data) if data else writer.close()
        await writer.drain()

    def upstream() -> None:
        with contextlib.suppress(OSError, ConnectionLostError):
            while data := os.read(0, _CHUNK):
                wait(send(data))
            wait(send(b""))

    threading.Thread(target=upstream, daemon=True).start()
    with contextlib.suppress(OSError, ConnectionLostError), open(1, "wb", closefd=False) as sink:
        while data := wait(reader.read(_CHUNK)):
            sink.write(data)
            sink.flush()


def _ssh_host(visit: Visit, rank: int) -> SshHost:
    if not isinstance(host := visit.host(rank), SshHost):
        raise SpecError(
            f"{host.node.name} is a pod, which has no SSH server. Use `ebbtide ssh`, or give that "
            "name to kubectl or to your editor's Kubernetes extension."
        )
    return host


def _pin(host: SshHost, rank: int, folder: Path) -> Path:
    """Writes the node's `known_hosts`, with the keys on which the run itself insists."""
    if not host.pinned_keys():
        host.connect()
    path = folder / f"known_hosts-{rank}"
    _write_private(path, "".join(f"{_alias(rank)} {key}\n" for key in host.pinned_keys()))
    return path


def _alias(rank: int) -> str:
    return f"ebbtide-node-{rank}"


def _write_private(path: Path, text: str) -> None:
    """The file is never readable by others, not even while it is written."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_whole(path, text)


def _quoted(text: str) -> str:
    if any(part in text for part in ('"', "\n", "\\", "${")):
        raise SpecError(f"OpenSSH's configuration cannot name {text!r}. Use another EBBTIDE_HOME.")
    return f'"{text.replace("%", "%%")}"'
