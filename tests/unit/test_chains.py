"""A flow's chain of tasks is the chain of stages that `plan` and a revert walk."""

from types import SimpleNamespace

import pytest
from prefect import Task

from ebbtide import tasks
from ebbtide.flows.provision import CHAINS
from ebbtide.infra.errors import TransientError
from ebbtide.infra.stage import StageContext, stage_name
from ebbtide.runs import registry
from ebbtide.runs.environment.replay import ReplayingBuilder
from ebbtide.spec import (
    DatabricksResources,
    GcpResources,
    GkeResources,
    KubernetesResources,
    OciResources,
)

COMPARTMENT = "ocid1.compartment.oc1..lab"
ENTRIES = [
    GcpResources(project="lab"),
    OciResources(compartment=COMPARTMENT),
    OciResources(compartment=COMPARTMENT, autoscale={"min": 1, "max": 2}),
    DatabricksResources(instance_type="i3.xlarge"),
    GkeResources(project="lab", location="us-central1"),
    KubernetesResources(),
]


def recorder(calls):
    """Notes each stage with its arguments. A stage's result is its own name."""

    def run(stage, *arguments):
        calls.append((stage_name(stage), [each for each in arguments if each is not None]))
        return stage_name(stage)

    return run


def test_every_cloud_is_compared():
    assert {entry.cloud for entry in ENTRIES} == set(CHAINS) == set(registry.CLOUDS)


@pytest.mark.parametrize(
    ("entry", "kind"),
    [*((entry, "train") for entry in ENTRIES), *((entry, "serve") for entry in ENTRIES[-2:])],
    ids=lambda value: getattr(value, "cloud", value),
)
def test_both_chains_call_the_same_stages_with_the_same_arguments(entry, kind, monkeypatch):
    in_flow, in_plan, names = [], [], []

    def call(task, *arguments):
        names.append(task.name)
        return task.fn(*arguments)

    monkeypatch.setattr(Task, "__call__", call)
    attempt = type("Attempt", (SimpleNamespace,), {"__hash__": object.__hash__})
    CHAINS[entry.cloud](attempt(resources=entry, kind=kind, run_stage=recorder(in_flow)))
    monkeypatch.setattr(StageContext, "run", staticmethod(recorder(in_plan)))
    request = SimpleNamespace(spec=SimpleNamespace(kind=kind))
    registry.cloud(entry.cloud, None).chain()(StageContext(None, request, entry, None))
    assert in_flow == in_plan
    assert names == [name for name, _ in in_plan]
    assert len(names) >= 3


def test_each_public_task_has_a_description_retries_and_no_cache():
    modules = [tasks, *(getattr(tasks, cloud) for cloud in registry.CLOUDS)]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    found = [each for each in public if isinstance(each, Task)]
    assert len(found) == 36
    for task in found:
        assert (bool(task.description), task.retries, task.persist_result) == (True, 4, False)


def test_the_retry_of_a_stage_sees_what_its_first_try_saw():
    disk, calls, failures = {"size": 100}, [], [TransientError("503")]

    def apply(size):
        calls.append(f"grow to {size}")
        disk["size"] = size

    def reboot(title, work):
        calls.append(title)
        if failures:
            raise failures.pop()

    def stage(builder):
        before = builder.find("disk")
        builder.apply(200)
        if before < 200:
            builder.perform("reboot", None)

    builder = ReplayingBuilder(
        SimpleNamespace(find=lambda *_: disk["size"], apply=apply, perform=reboot)
    )
    with pytest.raises(TransientError):
        stage(builder)
    builder.rewind()
    stage(builder)
    assert calls == ["grow to 200", "reboot", "reboot"]
