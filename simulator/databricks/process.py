"""The local process that stands in for a cluster's driver for one task."""

import contextlib
import importlib.util
import json
import os
import shlex
import shutil
import signal
import subprocess
import sysconfig
import venv
from pathlib import Path

import psutil

from .. import image
from ..store import Json

_MARK = "EBBTIDE_SIM_TASK"
_LOG_LIMIT = 5 << 20


class Driver:
    def __init__(self, folder: Path, disk: Path, task: Json) -> None:
        """Starts the task, which goes through a pipe as it holds secrets. `disk` outlives it."""
        self._folder, self._disk = folder, disk
        self._mark = os.urandom(8).hex()
        for path in (folder / "home", disk):
            path.mkdir(parents=True, exist_ok=True)
        python = _make_environment(folder / "env")
        with (folder / "stdout").open("wb") as output:
            self._process = subprocess.Popen(
                [python, "-I", "-m", f"{__package__}.repl.task", str(folder)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=folder / "home",
                env=self._variables(python),
                start_new_session=True,
            )
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(task).encode() + b"\n")
            self._process.stdin.flush()

    def wait(self) -> Json:
        """Waits for the task, cleans up after it, and returns its output in the API's form."""
        code = self._process.wait()
        report = self._folder / "report.json"
        if report.exists():
            output = json.loads(report.read_text())
        else:
            output = {"error": "Fatal error: The Python kernel is unresponsive.", "died": code}
            # A real driver outlives its REPL, and so do the REPL's children, for a while.
            psutil.wait_procs(self._started(but_spark=True), timeout=30)
        self.kill()
        with contextlib.suppress(OSError), (self._folder / "stdout").open("rb") as log:
            skipped = log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_LIMIT))
            output |= {"logs": log.read().decode(errors="replace"), "logs_truncated": skipped > 0}
        with contextlib.suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        return output

    def kill(self) -> None:
        if self._process.poll() is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        for process in self._started():
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _started(self, but_spark: bool = False) -> list[psutil.Process]:
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(_MARK) == self._mark
            and not (but_spark and "SPARK_HOME" in process.info["environ"])
        ]

    def _variables(self, python: Path) -> dict[str, str]:
        java = shutil.which("java")
        folders = [python.parent, *([Path(java).parent] if java else []), "/usr/bin", "/bin"]
        return {
            **image.inherited_variables(),
            **({"JAVA_HOME": home} if (home := os.environ.get("JAVA_HOME")) else {}),
            "PATH": os.pathsep.join(map(str, folders)),
            "HOME": str(self._folder / "home"),
            "TMPDIR": str(self._disk),
            "LANG": "C.UTF-8",
            "PYSPARK_PYTHON": str(python),
            "SPARK_LOCAL_IP": "127.0.0.1",
            _MARK: self._mark,
        }


def _make_environment(folder: Path) -> Path:
    """Makes the task's own virtual environment over the worker's packages. Returns its python."""
    venv.EnvBuilder(symlinks=True).create(folder)
    lines = image.package_lines()
    if not importlib.util.find_spec("pip"):
        bundled = Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl")
        lines += [f"{wheel}\n" for wheel in bundled]
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "runtime.pth").write_text("".join(lines))
    python = folder / "bin" / "python"
    pip = python.with_name("pip")
    pip.write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} -m pip "$@"\n')
    pip.chmod(0o755)
    return python
