"""Prepares the workdir on the driver, then runs the job in the task's own interpreter.

No other interpreter has the cluster's Spark session.
"""

from __future__ import annotations

import glob
import importlib
import json
import os
import runpy
import signal
import sys
import tempfile
import time
import traceback
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...supervisor import archive
from . import home
from .capture import Capture, Stopped
from .chunks import joined
from .sidecar import MARK, results_of

_CANCEL_WAIT = 120


class Job:
    def __init__(self, folder: str, volume: str) -> None:
        self.folder = folder
        with open(f"{folder}/job.json", encoding="utf-8") as file:
            self.plan = json.load(file)
        self.runtime: Any = importlib.import_module("databricks.sdk.runtime")
        scope = self.plan["secret_scope"]
        read = self.runtime.dbutils.secrets.get
        secrets = {name: read(scope, key) for name, key in self.plan["secrets"].items()}
        self._setup_variables = {**self.plan["envs"], **secrets, "EBBTIDE_VOLUME": volume}
        self.variables = {**self._setup_variables, **self.plan["command_envs"], **secrets}
        self.home = home.open_home(self.plan)
        self.workdir = os.path.join(self.home, "workdir")
        self.mark = uuid.uuid4().hex
        self.finished = False
        self._capture = Capture(folder, self.home, list(secrets.values()), self.mark)

    def prepare(self) -> None:
        Path(self.folder, "started").write_bytes(b"")
        results, is_first = results_of(self.plan, self.home), self.plan["command"] == 1
        if is_first:
            self._unpack("workdir")
            results.record("upload")
        else:
            home.require_unpacked(self.home)
        root = os.path.normpath(
            os.path.join(self.workdir, os.path.dirname(self.plan["file"] or ""))
        )
        self._prepare_executors(root)
        if is_first:
            self._unpack("inputs")
            results.record("input")
            home.mark_unpacked(self.home)
        os.chdir(self.workdir)
        os.environ.update(_single_node_variables())
        # pip then installs into the task's own environment, which the executors share.
        os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        os.environ.update({**self._setup_variables, MARK: self.mark})
        if self.plan["setup"]:
            home.set_up(self.home, self.plan["setup"])
        os.environ.update(self.variables)
        time.tzset()
        paths = self.variables.get("PYTHONPATH", "").split(os.pathsep)
        sys.path[:0] = [root, *(os.path.abspath(path) for path in paths if path)]
        importlib.invalidate_caches()

    def run(self) -> None:
        names = ("spark", "sc", "dbutils", "display")
        given = {name: getattr(self.runtime, name) for name in names if hasattr(self.runtime, name)}
        sys.argv = [self.plan["file"] or self.plan["module"], *self.plan["arguments"]]
        if self.plan["file"]:
            runpy.run_path(os.path.abspath(self.plan["file"]), given, "__main__")
        else:
            runpy.run_module(self.plan["module"], given, "__main__", alter_sys=True)

    def finish(self, code: int, reason: str | None) -> dict[str, Any]:
        """Have the log and the outputs saved, and return the result that the sidecar wrote."""
        self.finished = True
        os.chdir(tempfile.gettempdir())
        result = self._capture.end(code, reason)
        print(result["tail"], end="", flush=True)  # for the run's page in Databricks
        if result["stopped_by"] == "cancel":
            # The cancel follows once the results are seen. Ending first would show as a failure.
            time.sleep(_CANCEL_WAIT)
        return result

    def _unpack(self, name: str) -> None:
        if count := self.plan["parts"][name]:
            stream = joined(lambda part: Path(self.folder, name, part).read_bytes(), count)
            archive.extract(stream, self.workdir, trusted=True)

    def _prepare_executors(self, root: str) -> None:
        """Gives Spark's executors the job's variables and modules."""
        context = self.runtime.spark.sparkContext
        context.environment.update(
            {
                key: value
                for key, value in self.variables.items()
                if key not in ("PATH", "PYTHONPATH")
            }
        )
        # A kept cluster refuses other content under a name that it has seen.
        bundle = os.path.join(tempfile.gettempdir(), f"ebbtide-{self.mark}.zip")
        with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as modules:
            for path in _modules(root):
                modules.write(path, os.path.relpath(path, root))
        context.addPyFile(bundle)


class NotebookJob(Job):
    """Wraps the user's notebook, which `%run` executes between `begin` and `end`."""

    def begin(self, shell: Any) -> None:
        # After an error or `dbutils.notebook.exit`, Databricks runs no further cell.
        shell.events.register("post_run_cell", self._after_cell)
        notebook = self.runtime.dbutils.notebook
        leave = notebook.exit

        def save_and_leave(*arguments: Any, **options: Any) -> Any:
            self.end()
            return leave(*arguments, **options)

        notebook.exit = save_and_leave
        self.prepare()

    def end(self) -> None:
        if not self.finished:
            _raise_if_failed(self.finish(0, None))

    def _after_cell(self, result: Any) -> None:
        error = result.error_before_exec or result.error_in_exec
        if error and not self.finished:
            code, reason = _judge(error, "the notebook")
            self.finish(code or 1, reason or "the notebook called sys.exit")


def _modules(root: str) -> Iterator[str]:
    for parent, folders, files in os.walk(root):
        # zipimport finds a package with no __init__.py only by its folder's own entry.
        yield from (os.path.join(parent, name) for name in folders)
        paths = (os.path.join(parent, name) for name in files if name.endswith(".py"))
        yield from filter(os.path.isfile, paths)


def _single_node_variables() -> dict[str, str]:
    """Returns the variables of a one-node job, so that the same script also runs on a VM."""
    return {
        "NODE_RANK": "0",
        "NUM_NODES": "1",
        "NODE_IPS": "127.0.0.1",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "29500",
        "GPUS_PER_NODE": str(len(glob.glob("/dev/nvidia[0-9]*"))),
    }


def _judge(error: BaseException, subject: str) -> tuple[int, str | None]:
    """Returns an error's exit code and reason, and prints what `python` would have printed."""
    if isinstance(error, home.PreparationError):
        return error.code, str(error)
    if isinstance(error, Stopped):
        return 128 + signal.SIGTERM, f"{subject} was stopped"
    if isinstance(error, SystemExit):
        if not isinstance(error.code, int | None):
            print(error.code, file=sys.stderr)
        code = (error.code or 0) if isinstance(error.code, int | None) else 1
        return int(code), f"{subject} exited {int(code)}" if code else None
    frames = error.__traceback__
    while frames and frames.tb_next and _is_ours(frames.tb_frame.f_globals):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    return 1, f"{subject} raised {type(error).__name__}: {error}".rstrip(": ")


def _is_ours(namespace: dict[str, Any]) -> bool:
    return namespace is globals() or namespace is vars(runpy)


def _raise_if_failed(result: dict[str, Any]) -> None:
    if result["reason"]:
        raise RuntimeError(result["reason"])


def main(folder: str, volume: str) -> None:
    """Runs the job, and raises if it failed. On Databricks even `sys.exit(0)` fails a run."""
    job = Job(folder, volume)
    code, reason = 0, None
    try:
        job.prepare()
        job.run()
    except BaseException as error:
        code, reason = _judge(error, "run")
    _raise_if_failed(job.finish(code, reason))
