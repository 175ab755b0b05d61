"""Real OpenSSH servers that play machines, and just enough of a run around an `SshRunner`."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import asyncssh
import psutil

from ebbtide.infra.cloud import MachineCloud
from ebbtide.infra.fleet import Capabilities, Node, NodeState
from ebbtide.infra.local import tools
from ebbtide.infra.local.processes import has_arguments
from ebbtide.infra.request import Candidate, LaunchRequest
from ebbtide.infra.world import BucketStandIn
from ebbtide.infra.worlds import RealWorld
from ebbtide.jobs.runner import Command
from ebbtide.jobs.ssh.runner import SshRunner
from ebbtide.spec.catalog import Offer
from ebbtide.spec.loading.env_files import job_variables
from ebbtide.spec.models.train import TrainSpec
from ebbtide.tests.support.ports import free_port
from ebbtide.tests.support.processes import marked, signal_all

KEY = asyncssh.generate_private_key("ssh-ed25519")


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return found


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Host:
    """An sshd whose sessions have a home of their own, and `python3` and `sudo` of our choosing."""

    def __init__(self, folder, number, rank, python, variables):
        self.folder, self.home, self.port = folder, folder / "home", free_port()
        self.home.mkdir(parents=True)
        (folder / "bin").mkdir()
        self.program("python3", f'exec "{python}" "$@"')
        self.program("sudo", f'echo "sudo $*" >> "{folder}/sudo.log"')
        (folder / "authorized").write_bytes(KEY.export_public_key())
        self.new_host_key()
        self.fate, self.reachable = NodeState.RUNNING, True
        address = f"192.0.2.{number + 1}"
        self.node = Node(f"id-{number}", f"vm-{number}", rank, address, "127.0.0.1", "user")
        given = {"PATH": f"{folder}/bin:/usr/bin:/bin", **variables}
        settings = " ".join(f'"{name}={value}"' for name, value in given.items())
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/authorized\nStrictModes no\nPermitUserRC no\n"
            f"PasswordAuthentication no\nSetEnv {settings}\n"
        )
        self.listen()

    def program(self, name, script):
        path = self.folder / "bin" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def new_host_key(self):
        key = asyncssh.generate_private_key("ssh-ed25519")
        (self.folder / "host_key").touch(0o600)
        (self.folder / "host_key").write_bytes(key.export_private_key())
        self.public_key = key.export_public_key().decode().strip()

    def listen(self):
        prefix = tools.conda_prefix("openssh")
        sshd = next(path for path in (prefix / "bin/sshd", prefix / "sbin/sshd") if path.exists())
        log = self.folder / "sshd.log"
        command = [sshd, "-D", "-f", self.folder / "config", "-E", log]
        self._server = subprocess.Popen(command, env=self._accounts())
        until(lambda: listening(self.port) or self._server.poll() is not None)
        assert self._server.poll() is None, log.read_text()

    def _accounts(self):
        """sshd gets a list of users of its own, so the host's is neither needed nor changed."""
        uid, gid = os.getuid(), os.getgid()
        (self.folder / "passwd").write_text(
            f"user:x:{uid}:{gid}::{self.home}:/bin/bash\nsshd:x:65534:65534::/:/bin/false\n"
        )
        (self.folder / "group").write_text(f"user:x:{gid}:\n")
        if uid == 0:  # only as root does sshd confine itself to this folder
            os.makedirs("/var/empty", 0o755, exist_ok=True)
        return {
            "LD_PRELOAD": str(tools.conda_prefix("nss_wrapper") / "lib/libnss_wrapper.so"),
            "NSS_WRAPPER_PASSWD": str(self.folder / "passwd"),
            "NSS_WRAPPER_GROUP": str(self.folder / "group"),
        }

    def cut(self):
        """Ends the server and its connections. What has detached itself lives on."""
        if self._server.poll() is None:
            server = psutil.Process(self._server.pid)
            server.suspend()
            for process in (*server.children(recursive=True), server):
                with contextlib.suppress(psutil.Error):
                    if process.name().startswith("sshd"):
                        process.kill()
            self._server.wait()

    def processes(self, *arguments):
        """All that this server's sessions have started."""
        return [p for p in marked("HOME", str(self.home)) if has_arguments(p, *arguments)]

    def take(self, fate=NodeState.REMOVED):
        self.fate = fate
        self.cut()
        while processes := self.processes():
            signal_all(processes, signal.SIGKILL)

    def record(self, name):
        """The text of one of the supervisor's files."""
        return "".join(path.read_text() for path in self.home.glob(f".ebbtide/*/*/{name}.json"))

    def file(self, name):
        return self.home / "workdir" / name


class Site(RealWorld, MachineCloud):
    """The world, the cloud and the fleet in one."""

    poll, backoff = 0.2, 0.05
    elastic, capabilities, publishes_keys, s3_endpoint = False, Capabilities(), True, None
    account = chain = scopes = inventory = diagnose = None

    def __init__(self, folder):
        super().__init__()
        self.base, self.hosts, self.runs = folder, [], []
        self.code = folder / "code"
        self.code.mkdir()
        self.environment_store = Memo()

    def boot(self, rank=0, python=sys.executable, **variables):
        number = len(self.hosts)
        self.hosts.append(Host(self.base / f"host-{number}", number, rank, python, variables))
        return self.hosts[-1]

    def run(self, run_id="job-1", attempt=1, gpus=0, **fields):
        resources = {"cloud": "gcp", "project": "some-project"}
        spec = {"name": "job", "resources": resources, "workdir": str(self.code), **fields}
        self.runs.append(Run(self, TrainSpec.model_validate(spec), run_id, attempt, gpus))
        return self.runs[-1]

    def close(self):
        for run in self.runs:
            run.cancelled.set()
            run.runner.close()
        for host in self.hosts:
            host.take()

    def fleet(self, request, builder):
        return self

    def nodes(self):
        return [host.node for host in self.hosts if host.fate is NodeState.RUNNING]

    def fate(self, node):
        return self._host(node.address).fate

    def authorize(self, node):
        pass

    def tunnel(self, node):
        return None

    def host_keys(self, node):
        return [self._host(node.address).public_key] if self.publishes_keys else None

    def route(self, address, port):
        return "127.0.0.1", self._host(address).port

    def bucket_stand_in(self, url):
        if self.s3_endpoint:
            return BucketStandIn(s3_endpoint=self.s3_endpoint)
        return BucketStandIn(folder=self.base / "buckets" / url.partition("://")[2])

    def machine_program(self, package, program):
        return str(tools.conda_program(package, program))

    def _host(self, address):
        return next(host for host in self.hosts if host.node.address == address)


class Memo:
    def __init__(self):
        self.values = {}

    def get(self, key):
        return json.loads(self.values.get(key, "null"))

    def set(self, key, value):
        self.values[key] = json.dumps(value)


class Log:
    def __init__(self):
        self.data = bytearray()

    @property
    def size(self):
        return len(self.data)

    def append(self, data):
        self.data += data


class CancelledError(Exception):
    pass


class Run:
    """The `RunnerContext`."""

    def __init__(self, site, spec, run_id, attempt, gpus):
        self.world = self.cloud = site
        self.spec, self.run_id, self.attempt = spec, run_id, attempt
        offer = Offer(cloud="gcp", machine="any", region="anywhere", gpu_count=gpus)
        self.request = LaunchRequest(
            spec=spec,
            candidate=Candidate(entry=0, offer=offer),
            environment="job",
            labels={},
            public_key="",
            kept=False,
            deadline=None,
        )
        self.folder = site.folder("runs", run_id)
        self.builder = self.seed = self.time_limit = self.outputs = None
        self.missing, self.metrics, self.usage = [], {}, {}
        self.store, self.environment_store = Memo(), site.environment_store
        self.options = {}
        self.values, self.logs, self.said, self.metered = {}, {}, [], []
        self.cancelled = threading.Event()
        self.command = Command()
        self.runner = SshRunner(self)

    def private_key(self):
        return KEY.export_private_key().decode()

    def secrets(self):
        return self.values

    def envs(self):
        return job_variables(self.spec)

    def limit(self):
        return self.time_limit

    def pause(self, seconds):
        if self.cancelled.wait(seconds):
            raise CancelledError

    def meter(self, machines):
        self.metered.append(machines)

    def log(self, node=0):
        return self.logs.setdefault((self.command.number, node), Log())

    def note(self, text):
        self.said.append(text)

    warn = note

    def publish(self, *, outputs=None, endpoint=None):
        self.outputs = Path(outputs) if os.path.isabs(outputs) else outputs

    def report_results(self, *, missing_outputs, metrics):
        self.missing, self.metrics = missing_outputs, metrics

    def report_usage(self, node, usage):
        self.usage[node] = usage

    def text(self, node=0):
        return self.log(node).data.decode(errors="replace")

    def told(self, words):
        return any(words in text for text in self.said)

    def execute(self):
        self.runner.connect()
        self.runner.upload()
        return self.runner.execute()

    def then(self, run, **envs):
        """Makes the runner of the next command, as `Job` does."""
        self.runner.finish_command()
        self.runner.close()
        self.command = Command(self.command.number + 1, run, envs)
        self.runner = SshRunner(self)
        return self

    def finish(self):
        ending = self.execute()
        self.runner.stop()
        self.runner.collect()
        self.runner.close()
        return ending

    def begin(self):
        """Runs `finish` in the background, until `ending` or `abandon` is called."""

        def work():
            try:
                self._result = self.finish()
            except Exception as error:
                self._result = error

        self._thread = threading.Thread(target=work, daemon=True)
        self._thread.start()
        return self

    def is_over(self):
        return not self._thread.is_alive()

    def ending(self):
        self._thread.join(180)
        assert not self._thread.is_alive()
        if isinstance(self._result, Exception):
            raise self._result
        return self._result

    def abandon(self):
        """The worker goes away, and another takes its place."""
        self.cancelled.set()
        with contextlib.suppress(CancelledError):
            self.ending()
        self.cancelled.clear()
        self.runner.close()
        self.runner = SshRunner(self)
