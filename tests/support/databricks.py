"""A simulated workspace in this process, and a run's side of the runner's contract."""

import contextlib
import threading
import time
from pathlib import Path
from types import SimpleNamespace

from ebbtide.infra.databricks.steps import (
    ClusterOutputs,
    ClusterStep,
    SecretScopeOutputs,
    SecretScopeStep,
    VolumeStep,
    Workspace,
)
from ebbtide.infra.world import Access
from ebbtide.infra.worlds import SimulatedWorld
from ebbtide.jobs.databricks.runner import DatabricksRunner
from ebbtide.jobs.runner import Command
from ebbtide.simulator.databricks.clusters import CLUSTER
from ebbtide.simulator.databricks.pools import POOL
from ebbtide.simulator.databricks.secrets import SCOPE
from ebbtide.simulator.databricks.volumes import VOLUME
from ebbtide.simulator.databricks.wire import USER
from ebbtide.simulator.web import WebServer
from ebbtide.simulator.world import World
from ebbtide.spec import from_dict
from ebbtide.tests.support.simulator import Cloud

RUNTIME = "17.3.x-cpu-ml-scala2.13"


class _Worker(SimulatedWorld):
    poll = 0.1

    def __init__(self, root, access):
        self.root, self._access = root, access

    def access(self, cloud):
        return self._access


class Bench:
    """`world` is the product's, `sim` the simulator's, and `client` the real SDK's."""

    def __init__(self, folder, sim, url):
        self.folder, self.sim = folder, sim
        self.cloud = Cloud(sim)
        self.plugin = sim.plugins[0]
        self.world = _Worker(folder / "worker", Access(url, sim.token))
        self.client = Workspace().client(self.world)

    def pool(self, name="ebb-t-1", **changes):
        inputs = {"nodeTypeId": "i3.xlarge", "idleInstanceAutoterminationMinutes": 0}
        return self.cloud.create(POOL, instancePoolName=name, **inputs | changes)

    def cluster(self, pool, name="ebb-t-2", **changes):
        size = {"minWorkers": 1, "maxWorkers": 4}
        inputs = {"sparkVersion": RUNTIME, "autoscale": size, "noWait": True}
        return self.cloud.create(
            CLUSTER, clusterName=name, instancePoolId=pool.id, **inputs | changes
        )

    def volume(self, name="data", **changes):
        inputs = {"catalogName": "main", "schemaName": "ml", "volumeType": "MANAGED"}
        self.cloud.create(VOLUME, name=name, **inputs | changes)
        return self.plugin.volumes.root / "main" / "ml" / name

    def scope(self, name="ebb-t-4"):
        return self.cloud.create(SCOPE, name=name)

    def fault(self, kind, **options):
        with self.sim.locked():
            self.sim.faults.add(kind, **options)


@contextlib.contextmanager
def bench(folder):
    sim = World(folder / "simulator", ["databricks.plugin:Databricks"])
    server = WebServer(sim.answer)
    sim.url = f"http://127.0.0.1:{server.port}"
    ended = threading.Event()

    def tick():
        while not ended.wait(0.1):
            with sim.locked():
                sim.tick()

    threading.Thread(target=tick, daemon=True).start()
    try:
        yield Bench(folder, sim, sim.url)
    finally:
        ended.set()
        with sim.locked():
            sim.close()
        server.close()


class Memo(dict):
    set = dict.__setitem__


class Log(bytearray):
    append = bytearray.extend
    size = property(len)


class Job:
    """A `RunnerContext` on a running cluster. Each `runner()` is what a new worker would make."""

    attempt, command = 1, Command()

    def __init__(self, bench, cluster, folder, files, secrets=None, **fields):
        self.bench, self.world, self.folder, self.run_id = bench, bench.world, folder, folder.name
        for name, text in files.items():
            (path := folder / "code" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self._secrets = secrets or {}
        entry = {"cloud": "databricks", "instance_type": "i3.xlarge"}
        given = {"name": "job", "resources": entry, "run": "python job.py", **fields}
        spec = from_dict({**given, "workdir": str(folder / "code"), "secrets": [*self._secrets]})
        self.request = SimpleNamespace(
            spec=spec, resources_as=lambda _: spec.resources[0], deadline=None
        )
        volume = VolumeStep(workspace=Workspace(), volume="main.ml.data", location=None, user=USER)
        outputs = {
            ClusterStep: ClusterOutputs(cluster_id=cluster.id),
            VolumeStep: volume.preview_outputs("ebb-t-3"),
            SecretScopeStep: SecretScopeOutputs(scope="ebb-t-4"),
        }
        self.builder = SimpleNamespace(
            find=lambda kind: SimpleNamespace(step=volume, outputs=outputs[kind])
        )
        self.store, self.output, self.until = Memo(), Log(), None
        self.options = {}
        self.said, self.metered, self.outputs = [], [], None
        self.missing, self.metrics = [], {}
        self.note = self.warn = self.said.append
        self.meter, self.pause = self.metered.append, time.sleep

    def runner(self):
        return DatabricksRunner(self)

    def then(self, run, **envs):
        """Goes on to the next command, and returns its runner."""
        self.command, self.output = Command(self.command.number + 1, run, envs), Log()
        return self.runner()

    def staged(self):
        runner = self.runner()
        runner.connect()
        runner.upload()
        return runner

    def run(self):
        runner = self.staged()
        ending = runner.execute()
        runner.collect()
        return ending

    def start(self, until="ready"):
        """Leaves the job running with no worker attached, once its log says `until`."""

        def leave(seconds):
            if until in self.text:
                raise KeyboardInterrupt
            time.sleep(seconds)

        runner, self.pause = self.staged(), leave
        with contextlib.suppress(KeyboardInterrupt):
            raise AssertionError(f"it ended: {runner.execute()}\n{self.text}")
        self.pause = time.sleep

    def runs(self):
        listed = self.bench.client.jobs.list_runs()
        return [run for run in listed if run.run_name == f"{self.run_id}-1"]

    @property
    def text(self):
        return self.output.decode(errors="replace")

    def secrets(self):
        return self._secrets

    def envs(self):
        return self.request.spec.envs

    def limit(self):
        return self.until

    def log(self, node=0):
        return self.output

    def emit(self, event, **details):
        self.said.append(event)

    def publish(self, *, outputs):
        self.outputs = Path(outputs)

    def report_results(self, *, missing_outputs, metrics):
        self.missing, self.metrics = missing_outputs, metrics


def runs_of(lab):
    """The workspace's runs, as the REST API lists them."""
    runs, token = [], ""
    while token is not None:
        page = lab.sim.get(f"/api/2.2/jobs/runs/list?page_token={token}")
        runs += page.get("runs", [])
        token = page.get("next_page_token")
    return runs


def volume_of(lab, name="main.default.ebbtide"):
    return lab.home.joinpath("simulator", "databricks", "Volumes", *name.split("."))
