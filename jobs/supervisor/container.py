"""The machine's one container, in which every command of a job is executed.

It idles between commands and lasts as long as the machine, so what `setup` installs stays.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import host, layout, programs
from .engine import Engine
from .programs import ProgramError

VISITOR = "EBBTIDE_VISITOR"
"""Marks the processes of `ebbtide ssh`, which the end of a job leaves alone."""
_SHAPE = "ebbtide.shape"
# The first process needs no program but the shell, and reaps orphans while it waits. Its end kills
# all the others, so when the engine stops it at a shutdown, it lets them finish first.
_IDLE = """\
exec 3<&0
(trap '' TERM HUP; read _ <&3) &
trap 'kill -9 $!; while kill -0 -1; do (sleep 0.2); done 2>/dev/null; exit' TERM
wait $!"""


def shared_folder() -> Path:
    """Holds the scripts and pipes that the container reads, at the same path."""
    return layout.base() / "shared"


class Container:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        place = f"{socket.gethostname()} {Path.home()}"
        self.name = f"ebbtide-{hashlib.sha256(place.encode()).hexdigest()[:12]}"

    @classmethod
    def existing(cls) -> Container | None:
        record = layout.read(_record())
        return cls(Engine(*record["engine"])) if record else None

    def create(self, job: Mapping[str, Any]) -> None:
        """Makes the container, unless one of the same image and settings is there."""
        wanted = job["container"]
        if not (image := self.engine.inspect("image", wanted["image"])):
            raise ProgramError(f"The machine has no image {wanted['image']}.")
        variables = dict(each.partition("=")[::2] for each in image["Config"].get("Env") or [])
        binds = _binds(job, variables.get("HOME") or "/root")
        arguments = create_arguments(self.engine, binds, job["gpus"], wanted["shm_size"])
        shape = hashlib.sha256(repr([image["Id"], arguments]).encode()).hexdigest()
        found = self.engine.inspect("container", self.name)
        if found and found["Config"]["Labels"].get(_SHAPE) == shape and _record().exists():
            return
        self._delete()
        setup_record().unlink(missing_ok=True)
        layout.write(_record(), {"engine": self.engine, "sources": dict.fromkeys(binds.values())})
        named = [f"--name={self.name}", f"--label={_SHAPE}={shape}"]
        self.engine.call(
            "create the container", "create", *named, *arguments, wanted["image"], "-c", _IDLE
        )

    def start(self) -> int | None:
        """Makes sure that it runs. Returns its first process, if this user can see into that."""
        record = layout.read(_record())
        # A container goes on showing what was at a path when it started.
        sources = {path: _identity(path) for path in record["sources"]}
        if sources != record["sources"] or not (state := self._state())["Running"]:
            try:
                self.engine.call("start the container", "restart", "-t", "0", self.name)
            except ProgramError as error:
                lacks_shell = re.search(r"\bsh\b.*not found", str(error))
                fix = " The image needs a shell, sh." if lacks_shell else ""
                raise ProgramError(f"{error}{fix}") from None
            layout.write(_record(), {**record, "sources": sources})
            state = self._state()
        if not state["Running"]:
            said = self.engine.call("read the container's log", "logs", self.name).strip()
            raise ProgramError(
                f"The container ended at once, with code {state['ExitCode']}. The image needs a "
                f"shell, sh, and must be built for {os.uname().machine}. {said}"
            )
        with contextlib.suppress(OSError):
            Path(f"/proc/{state['Pid']}/environ").read_bytes()
            if _IDLE.encode() in Path(f"/proc/{state['Pid']}/cmdline").read_bytes():
                return state["Pid"]
        return None

    def exec_command(self, *options: str) -> list[str]:
        """Add the program and its arguments to run it in the container, in the workdir."""
        return self.engine.command("exec", "-i", f"-w={layout.workdir()}", *options, self.name)

    def remove(self) -> None:
        """Removes it, and gives the login user the files that it left in the workdir."""
        self._delete()
        if self.engine.prefix:
            owner = f"{os.getuid()}:{os.getgid()}"
            programs.as_root("chown", "-Rh", "--from=0", owner, str(layout.workdir()))
        _record().unlink()

    def _delete(self) -> None:
        if self.engine.inspect("container", self.name):
            host.ask(*self.engine.command("kill", self.name))  # podman's `rm` would wait for it
            self.engine.call("remove the container", "rm", "--force", "--volumes", self.name)

    def _state(self) -> dict[str, Any]:
        if not (found := self.engine.inspect("container", self.name)):
            raise ProgramError(f"The container {self.name} has been removed.")
        return found["State"]


def create_arguments(
    engine: Engine, binds: Mapping[str, str], gpus: int, shm_size: int | None
) -> list[str]:
    """`binds` maps paths in the container to the machine's. No argument holds a variable."""
    return [
        *("--interactive", "--entrypoint=sh", "--user=0:0", "--no-healthcheck"),
        # At a shutdown the engine would otherwise kill the job 10 s into its last save.
        "--stop-timeout=60",
        "--network=host",
        f"--shm-size={shm_size}" if shm_size else "--ipc=host",
        "--security-opt=label=disable",
        *(engine.gpu_arguments() if gpus else []),
        *(f"--volume={source}:{target}" for target, source in sorted(binds.items())),
    ]


def setup_record() -> Path:
    return layout.base() / "container-setup.json"


def visit_command(terminal: bool) -> list[str] | None:
    """What runs a program of the user's in the container. None while there is no container."""
    if not (container := Container.existing()):
        return None
    if not layout.any_supervised():
        container.start()
    elif (
        not (container.engine.inspect("container", container.name) or {})
        .get("State", {})
        .get("Running")
    ):
        return None
    options = [f"-e={VISITOR}=1", *(["-t", "-e=TERM"] if terminal else [])]
    return container.exec_command(*options)


def _binds(job: Mapping[str, Any], home: str) -> dict[str, str]:
    """The workdir has the machine's own path, so that links and open files mean the same."""
    shared_folder().mkdir(exist_ok=True)
    own = [layout.workdir(), shared_folder()]
    binds = {f"{home}/workdir": str(layout.workdir())}
    for path, target in layout.links(job).items():
        if path.startswith(("/", "~/")):
            binds[home + path[1:] if path[0] == "~" else path] = str(target)
        else:
            own.append(target)
    return {**binds, **{str(path): str(path) for path in own}}


def _identity(path: str) -> list[int]:
    if not os.path.exists(path):
        os.makedirs(path)
    status = os.stat(path)
    return [status.st_dev, status.st_ino]


def _record() -> Path:
    return layout.base() / "container.json"
