"""A user's machine in small: its own EBBTIDE_HOME, project folder and simulator."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from ebbtide.infra.local.processes import has_arguments, is_alive
from ebbtide.simulator.client import Simulator
from ebbtide.tests.support.forked import ForkedCli
from ebbtide.tests.support.processes import marked, signal_all

ROOT = Path(__file__).resolve().parents[2]
CLI = [Path(sys.executable).with_name("ebbtide")]
# The CLI with loopback alone. Ray asks the clouds' metadata addresses, whatever its settings.
ISOLATED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *CLI]
GCP = "{cloud: gcp, project: lab, regions: [us-central1], accelerators: 'L4:1', use_spot: true}"
VOLUME = "databricks:index/volume:Volume"
INSTANCE = "gcp:compute/instance:Instance"

_CREDENTIALS = (
    "GOOGLE_",
    "OCI_",
    "TF_VAR_",
    "DATABRICKS_",
    "AWS_ACCESS",
    "AWS_SECRET",
    "KUBECONFIG",
)
_OWN = ("EBBTIDE_", "PULUMI_", "PREFECT_", "PYTHONDONTWRITEBYTECODE", "PYTEST_")
_SHARED = ("EBBTIDE_CACHE", "EBBTIDE_SIM_TRANSCRIPT")
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}


# A shell's background job ignores Ctrl-C, and would hand that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


def until(condition, what="the condition", timeout=300, every=0.1):
    """Wait until `condition()` is true, and return its value."""
    give_up = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(every)
    return value


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def text(self):
        return self.stdout + self.stderr


class Started:
    """A command in the background, leading a process group as one typed in a terminal does."""

    def __init__(self, program, arguments, lab, env, output=None):
        """With no `program`, the command is the CLI, forked."""
        number = len(lab.started)
        self._out, self._err = (lab.folder / f"command-{number}.{end}" for end in ("out", "err"))
        with self._out.open("wb") as out, self._err.open("wb") as err:
            if program is None:
                files = [os.ttyname(output)] * 2 if output else [self._out, self._err]
                self.process = ForkedCli(arguments, lab.project, env, *files)
            else:
                self.process = subprocess.Popen(
                    [*program, *arguments],
                    cwd=lab.project,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output or out,
                    stderr=output or err,
                    start_new_session=True,
                )
        self.pid = self.process.pid

    @property
    def text(self):
        return self._out.read_text(errors="replace") + self._err.read_text(errors="replace")

    def until(self, condition, what="the condition", timeout=300, every=0.1):
        """Like `until`, but fails at once, with the output, if the command ends first."""

        def check():
            ended = self.process.poll() is not None
            value = condition()
            assert value or not ended, f"ended before {what}:\n{self.text[-4000:]}"
            return value

        return until(check, what, timeout, every)

    def until_printed(self, text, times=1):
        self.until(lambda: self.text.count(text) >= times, f"printing {text!r}")

    def signal(self, number):
        os.killpg(self.pid, number)

    def wait(self, code=None, timeout=600):
        """The result. If `code` is given, the command must exit with it."""
        self.process.wait(timeout)
        read = (path.read_text(errors="replace") for path in (self._out, self._err))
        result = Result(self.process.returncode, *read)
        assert code in (None, result.code), (
            f"exit {result.code}, not {code}:\n{result.text[-6000:]}"
        )
        return result


class Lab:
    def __init__(self, folder, prefect_env=None, *, fork=False):
        """Without `prefect_env`, the first run starts a Prefect server of the lab's own.

        With `fork`, plain commands skip their imports: see `forked`.
        """
        self.fork = fork
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.project = self.folder / "project"
        self.project.mkdir(parents=True, exist_ok=True)
        self.started = []
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_CREDENTIALS + _OWN)}
        self.env = {
            **inherited,
            **{k: os.environ[k] for k in _SHARED if k in os.environ},
            **OFFLINE,
            "EBBTIDE_HOME": str(self.home),
            "EBBTIDE_SIMULATE": "1",
            "PREFECT_HOME": str(self.folder / "prefect-client"),
            "LAB_FOLDER": str(self.folder),
            **(prefect_env or {}),
        }
        self._first_env = dict(self.env)

    def write(self, name, text):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def spec(self, text, name="ebbtide.yaml"):
        return str(self.write(name, text))

    def configure(self, **fields):
        """Write `config.yaml`."""
        self.home.mkdir(exist_ok=True)
        (self.home / "config.yaml").write_text(json.dumps(fields))

    def start(self, *arguments, env=None, program=None, output=None):
        """`env` adds variables, and removes those whose value is None.

        `output` is a descriptor for stdout and stderr, in place of the files that `text` reads.
        """
        merged = {k: v for k, v in (self.env | (env or {})).items() if v is not None}
        is_pipe = output and not os.isatty(output)
        if not program and (is_pipe or not self._can_fork(merged)):
            program = CLI
        started = Started(program, list(map(str, arguments)), self, merged, output)
        self.started.append(started)
        return started

    def _can_fork(self, env):
        """Python and the libraries read variables as they load. ebbtide reads its own later."""
        changed = {name for name, _ in env.items() ^ self._first_env.items()}
        return self.fork and all(name.startswith("EBBTIDE_") for name in changed)

    def ebbtide(self, *arguments, code=0, env=None, timeout=600):
        """Run a command to its end. It must exit with `code`, unless that is None."""
        return self.start(*arguments, env=env).wait(code, timeout)

    def python(self, source, code=0):
        return self.start("-c", textwrap.dedent(source), program=[sys.executable]).wait(code)

    def status(self, run):
        return self.ebbtide("status", run, "--json").json

    @property
    def sim(self):
        folder = Path(self.env.get("EBBTIDE_SIM_HOME") or self.home / "simulator")
        if not (folder / "endpoints.json").exists():
            self.ebbtide("sim", "resources")
        published = json.loads((folder / "endpoints.json").read_text())
        return Simulator(published["url"], published["token"])

    def left(self):
        """What the simulator still holds, apart from users' data."""
        return [found for found in self.sim.resources() if found["type"] != VOLUME]

    def calls(self, op, type=INSTANCE):
        return [call for call in self.sim.calls() if (call["op"], call["type"]) == (op, type)]

    def billed_machines(self):
        """How many the ledger counts now."""
        query = "select total(machines) from charges where ended_at is null"
        with contextlib.closing(sqlite3.connect(self.home / "simulated/ledger.db", 60)) as ledger:
            return ledger.execute(query).fetchone()[0]

    def locks(self):
        return list(self.home.glob("simulated/pulumi/.pulumi/locks/**/*.json"))

    def stacks(self):
        return list(self.home.glob("simulated/pulumi/.pulumi/stacks/*/*.json"))

    def processes(self, *arguments):
        """Live processes that this lab's commands started, however detached."""
        ours = marked("LAB_FOLDER", str(self.folder))
        # The system still shows the fork server's environment for a forked command.
        for started in self.started:
            if isinstance(started.process, ForkedCli) and started.process.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    ours.append(psutil.Process(started.pid))
        return [found for found in ours if is_alive(found) and has_arguments(found, *arguments)]

    def watchdogs(self):
        return self.processes("ebbtide.runs.watchdog")

    def close(self):
        # The simulator goes last and gently, because it takes its machines' processes with it.
        for _ in range(20):
            simulators = self.processes("ebbtide.simulator")
            others = [process for process in self.processes() if process not in simulators]
            signal_all(others or simulators, signal.SIGKILL if others else signal.SIGTERM)
            if not others and not simulators:
                break
            _wait_gone(others or simulators)
        for started in self.started:
            started.process.wait(30)
        assert not self.processes()


def _wait_gone(processes):
    until(lambda: not any(map(is_alive, processes)), "the lab's processes to end", 120, 0.05)
