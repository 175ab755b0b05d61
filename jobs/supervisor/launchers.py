"""The two places where a job's scripts run: on the machine itself, or in its container."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import conda, container, engine, host, layout, virtualenv
from .container import Container
from .processes import MARK, WRAPPER, Launcher, Process, has_variable, process_table, send_signal
from .programs import Pause, ProgramError
from .state import State

_BASH_OPTIONS = ["--norc", "-eo", "pipefail", "-c"]
_PULLS = 4


def launcher_of(job: Mapping[str, Any], folder: layout.JobFolder, state: State) -> Launcher:
    return (ContainerLauncher if job["container"] else HostLauncher)(job, folder, state)


class HostLauncher:
    hears_shutdown = True

    def __init__(self, job: Mapping[str, Any], folder: layout.JobFolder, state: State) -> None:
        self._job, self._folder, self._state = job, folder, state
        self._sessions: set[int] = set()
        self.setup_record = virtualenv.setup_record()

    def open_log(self) -> tuple[int, int]:
        return os.pipe()

    def download(self, pause: Pause) -> None:
        pass

    def prepare(self, pause: Pause) -> dict[str, str]:
        return virtualenv.activate(self._job["python"], self._state, pause)

    def start(
        self, phase: str, script: bytes, variables: Mapping[str, str], log: int
    ) -> subprocess.Popen[bytes]:
        (path := self._folder.path / phase).write_bytes(script)
        encoded = {k.encode(): v.encode("utf-8", "surrogateescape") for k, v in variables.items()}
        # Found on the supervisor's PATH, since the job's own can hold anything.
        bash = shutil.which("bash") or "/bin/bash"
        shell = subprocess.Popen(
            [bash, *_BASH_OPTIONS, conda.shell_functions(variables["PATH"]) + WRAPPER, str(path)],
            cwd=layout.workdir(),
            env={**os.environb, **encoded, MARK.encode(): bytes(self._folder.path)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        self._sessions.add(shell.pid)
        return shell

    def exit_code(self, phase: str, shell: subprocess.Popen[bytes]) -> int | None:
        return shell.poll()

    def owns(self, process: Process) -> bool:
        return process.parent == os.getpid() or process.session in self._sessions

    def send(self, pids: list[int], number: signal.Signals) -> None:
        send_signal(pids, number)


class ContainerLauncher:
    """The engine's client only starts a script and waits for it.

    A shutdown ends the client first, so the output comes by a named pipe, and signals go straight
    to the processes. Where the container's processes cannot be seen, as with an engine in a
    virtual machine, both go through the engine.
    """

    hears_shutdown = False

    def __init__(self, job: Mapping[str, Any], folder: layout.JobFolder, state: State) -> None:
        self._job, self._folder, self._state = job, folder, state
        self._files = container.shared_folder() / f"{folder.name}-{folder.command}"
        self._engine: engine.Engine | None = None
        self._container: Container | None = None
        self._first_process: int | None = None
        self.setup_record = container.setup_record()

    def open_log(self) -> tuple[int, int]:
        self._files.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.mkfifo(self._files / "log", 0o600)
        source = os.open(self._files / "log", os.O_RDONLY | os.O_NONBLOCK)
        sink = os.open(self._files / "log", os.O_WRONLY)
        os.set_blocking(source, True)
        return source, sink

    def download(self, pause: Pause) -> None:
        found = engine.provide(bool(self._job["gpus"]), self._state.note, pause)
        # A tag may move, and the commands of one attempt must share one container.
        if self._folder.command == 1 or not Container.existing():
            self._pull(found, pause)
        self._engine = found

    def prepare(self, pause: Pause) -> dict[str, str]:
        if not self._engine:
            self.download(pause)
        assert self._engine
        self._container = Container(self._engine)
        self._container.create(self._job)
        self._first_process = self._container.start()
        return {"PYTHONUNBUFFERED": "1"}

    def start(
        self, phase: str, script: bytes, variables: Mapping[str, str], log: int
    ) -> subprocess.Popen[bytes]:
        assert self._container
        (path := self._files / phase).write_bytes(script)
        mark = f"{MARK}={self._folder.path}"
        command = [*self._container.exec_command(f"-e={mark}"), "sh", "-s"]
        client = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)
        assert client.stdin
        # Variables that the engine is given end up in its records on the disk.
        with contextlib.suppress(BrokenPipeError), client.stdin:
            client.stdin.write(self._entry(path, variables).encode("utf-8", "surrogateescape"))
        # A stop that came before the shell exists would miss it.
        while self._first_process and client.poll() is None:
            if any(has_variable(each.pid, mark) for each in process_table()):
                break
            time.sleep(0.05)
        return client

    def exit_code(self, phase: str, shell: subprocess.Popen[bytes]) -> int | None:
        recorded = layout.read(self._files / f"{phase}.code")
        return shell.poll() if recorded is None else recorded

    def owns(self, process: Process) -> bool:
        """An orphan in the container is the job's, unless `ebbtide ssh` started it."""
        is_orphan = process.parent == self._first_process and process.session != process.parent
        return is_orphan and not has_variable(process.pid, f"{container.VISITOR}=1")

    def send(self, pids: list[int], number: signal.Signals) -> None:
        if self._first_process or not self._container:
            send_signal(pids, number)
        else:
            host.ask(*self._container.exec_command(), "sh", "-c", f"kill -{number:d} -1")

    def _entry(self, script: Path, variables: Mapping[str, str]) -> str:
        output = shlex.quote(str(self._files / "log")) if self._first_process else "&1"
        in_bash = shlex.join([*_BASH_OPTIONS, conda.functions_on_path() + WRAPPER, str(script)])
        in_sh = shlex.join(["-ec", WRAPPER, str(script)])
        return "\n".join(
            [
                "{",
                # Found before the job's own PATH is set.
                'set -- "$(command -v bash)" "$(command -v sh)"',
                f'ulimit -n {host.MOST_FILES} 2>/dev/null || ulimit -n "$(ulimit -Hn)"',
                *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
                f"exec </dev/null >{output} 2>&1",
                "trap : TERM HUP",
                f'if [ -n "$1" ]; then "$1" {in_bash}; else "$2" {in_sh}; fi',
                f"set -- $?; echo $1 > {shlex.quote(f'{script}.code')}; exit $1",
                "}\n",
            ]
        )

    def _pull(self, found: engine.Engine, pause: Pause) -> None:
        image, state = self._job["container"]["image"], self._state
        is_here = found.inspect("image", image) is not None
        if is_here and self._job["ad_hoc"]:
            return
        # A new service account's permissions take minutes to reach the registry.
        give_up, tries = time.monotonic() + self._job["access_patience"], 0
        while True:
            errors = []
            for login in self._logins():
                try:
                    return engine.pull(found, image, login, state.note, pause)
                except ProgramError as error:
                    errors.append(error)
            if "no space left" in str(errors[0]):
                raise ProgramError(f"{errors[0]}\nThe image does not fit. Raise disk_size.")
            if is_here:
                return state.warn(f"Using the copy that the machine has. {errors[0]}")
            if (tries := tries + 1) >= _PULLS and time.monotonic() > give_up:
                raise errors[0]
            if tries == 1:
                state.note(f"Trying again: {errors[0]}")
            pause(min(2 ** (tries - 1), 15))

    def _logins(self) -> list[Mapping[str, str] | None]:
        """The ways to pull, in order. None leaves it to the engine, as for a public image."""
        wanted = self._job["container"]
        if wanted["login"]:
            return [wanted["login"]]
        page = wanted["identity"] and host.ask_metadata(wanted["identity"])
        if not page:
            return [None]
        token = {"username": "oauth2accesstoken", "password": json.loads(page)["access_token"]}
        return [{"server": wanted["image"].partition("/")[0], **token}, None]
