"""What ledgers, stacks, kubeconfigs and running processes rely on."""

import asyncio
import contextlib
import importlib.util
import inspect
import json
import os
import sqlite3
from pathlib import Path

import pulumi
from facts import Facts, defined_in

from ebbtide.infra.world import open_world

LEDGERS = Path(__file__).parents[1] / "unit/runs/ledgers"
KUBECONFIG = "{current-context: test, contexts: [{name: test, context: {}}]}"

# Changes to the stored steps that bring out the resources which only some specs have.
_GPU_POOL = {"machine_type": "g2-standard-4", "gpu_type": "nvidia-l4", "gpus": 1}
VARIANTS = {
    "gcp.network": [
        {"private": True, "between_nodes": True},
        {"own": {"subnet": "subnet", "network": "network"}, "between_nodes": True},
    ],
    "gcp.disks": [{"count": 2}],
    "gcp.machines": [{"count": 2, "boot": {"disks": ["first", "second"]}}],
    "oci.network": [{"private": True}, {"subnet": {"id": "subnet", "vcn": "vcn"}}],
    "oci.instances": [{"lives": [0, 1]}],
    "databricks.pool": [{"spot": True}],
    "gke.node_pools": [{"pool": {**_GPU_POOL, "spot": False, "disk_size": 50, "zones": ["a"]}}],
}


@contextlib.contextmanager
def ledger_file():
    folder = Path(os.environ["EBBTIDE_HOME"], "simulated")
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(folder / "ledger.db")) as connection, connection:
        yield connection


def install_ledger():
    with ledger_file() as ledger:
        ledger.executescript((LEDGERS / "0001-kept.sql").read_text())


def pinned_modules():
    """Those that kubeconfigs name, and those by which a running process is recognised."""
    facts = Facts()
    programs = ["runs.watchdog", "deployments.server_process", "simulator.__main__"]
    for name in [*programs, "infra.gke.token", "spec.reference", "__main__"]:
        found = importlib.util.find_spec(f"ebbtide.{name}")
        source = Path(found.origin).read_text() if found else ""
        if '"__main__"' in source or (found and name == "__main__"):
            facts.offers(f"ebbtide.{name}", "runs with python -m")
    return facts


def watchdog_calls():
    """The release's watchdog makes these imports and calls only once its flow has died."""
    from ebbtide.runs.guard import attend, read_duty
    from ebbtide.runs.ledger import Ledger

    facts, ledger = Facts(), Ledger(open_world(True))
    for name in ("vm-mf2tsk", "own-633zwk"):
        environment = ledger.environment(name)
        facts.offers(
            name,
            f"state == 'ended' is {environment.state == 'ended'}",
            f"phase == 'settled' is {ledger.run(environment.run_id).phase == 'settled'}",
            f"wait is a number: {isinstance(read_duty(ledger, environment).wait, int | float)}",
        )
    facts.offers("vm-mf2tsk", f"attend returns {attend(ledger, 'vm-mf2tsk')}")
    return facts


def record_fields():
    """The fields of each step, of its outputs, and of an attempt's request."""
    facts, models = Facts(), defined_in("ebbtide.infra")
    # A step's schema does not list the kinds of cluster, which register themselves.
    clusters = [m for m in models if hasattr(m, "provider_arguments") and "kind" in m.model_fields]
    for kind, step in _step_classes().items():
        facts.add_schema(kind, step.model_json_schema())
        for cluster in clusters if kind.startswith("kubernetes.") else []:
            facts.add_schema(f"{kind}.place.cluster", cluster.model_json_schema())
        facts.add_schema(f"{kind} outputs", step.outputs.model_json_schema())
    (request,) = (m for m in models if "candidate" in inspect.get_annotations(m))
    facts.add_schema("request", request.model_json_schema(), skip=["spec"])
    return facts


def urns():
    """Pulumi replaces a resource whose URN changes. A URN holds its parents' types too."""
    kubeconfig = Path("kubeconfig").absolute()
    kubeconfig.write_text(KUBECONFIG)
    os.environ["EBBTIDE_SIM_KUBECONFIG"] = str(kubeconfig)
    facts, world, classes = Facts(), open_world(True), _step_classes()
    for kind, fields in _stored_steps():
        for variant in [{}, *VARIANTS.get(kind, [])]:
            facts.offers(kind, *_declared(classes[kind].model_validate(fields | variant), world))
    return facts


def _step_classes():
    found = (each for each in defined_in("ebbtide.infra") if hasattr(each, "declare"))
    return {each.kind: each for each in found if "kind" in vars(each)}


def _stored_steps():
    def without_address(fields):
        # A GKE cluster with no address is one that is planned, so nothing asks the cloud for it.
        return fields | {"endpoint": ""} if "endpoint" in fields else fields

    for name in ("0001.sql", "0001-kept.sql"):
        with contextlib.closing(sqlite3.connect(":memory:")) as ledger:
            ledger.executescript((LEDGERS / name).read_text())
            for kind, fields in ledger.execute("select kind, fields from steps").fetchall():
                yield kind, json.loads(fields, object_hook=without_address)


class _Mocks(pulumi.runtime.Mocks):
    def new_resource(self, args):
        return args.name, args.inputs

    def call(self, args):
        return {}


def _declared(step, world):
    """The URNs of a step's resources, without the stack and the project that start each."""
    chains, found = {}, []

    def note(resource):
        parents = chains.get(resource.opts.parent, [])
        chains[resource.resource] = [*parents, resource.type_]
        found.append(f"{'$'.join(chains[resource.resource])}::{resource.name}")

    @pulumi.runtime.test
    def program():
        pulumi.runtime.register_stack_transformation(note)
        step.declare("NAME", world)

    pulumi.runtime.settings.reset_options()
    pulumi.runtime.settings.set_root_resource(None)
    asyncio.set_event_loop(asyncio.new_event_loop())  # Python 3.14 no longer makes one
    pulumi.runtime.set_mocks(_Mocks(), preview=True)
    program()
    return found
