"""What a Job's pods come to in the states that one real node cannot be put in."""

from types import SimpleNamespace

import pytest

from ebbtide.infra.errors import CapacityError, CloudError, QuotaError
from ebbtide.infra.fleet import Node, NodeState
from ebbtide.infra.kubernetes.api import EVENT
from ebbtide.infra.kubernetes.fleet import JobFleet
from ebbtide.infra.kubernetes.scheduling import PodWaiter
from ebbtide.jobs.supervisor import gauges
from ebbtide.spec import Duration

LEAVING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
PREEMPTED = {"type": "DisruptionTarget", "status": "True", "message": "node is shutting down"}


def pod(name, state, phase="Running", metadata=None, **status):
    containers = [{"name": "job", "state": state}]
    return {
        "metadata": {"name": name, "uid": name, **(metadata or {})},
        "spec": {"nodeName": "node"},
        "status": {"phase": phase, "containerStatuses": containers, **status},
    }


def ended(name, code, reason="Error", **more):
    return pod(name, {"terminated": {"exitCode": code, "reason": reason}}, "Failed", **more)


def job(failure=None, **spec):
    conditions = [{"type": "FailureTarget", "status": "True", "reason": failure}] * bool(failure)
    return {"metadata": {}, "spec": spec, "status": {"conditions": conditions}}


def fleet_of(found, pods, events=()):
    shape = SimpleNamespace(image="trainer", gpu_model=None)
    step = SimpleNamespace(
        count=1, queue="research", shape=shape, birth=SimpleNamespace(grace_seconds=1)
    )
    fleet = JobFleet(None, SimpleNamespace(name="ebb-1", step=step))
    fleet.api = SimpleNamespace(
        get=lambda *_: found, find=lambda kind, *_, **__: list(events) if kind is EVENT else pods
    )
    return fleet, step


FAILED, TOLD = job("BackoffLimitExceeded"), pod("a", {"running": {}}, metadata=LEAVING)


@pytest.mark.parametrize(
    ("found", "pods", "fate", "words"),
    [
        (FAILED, [pod("a", {"running": {}}), ended("b", 137)], NodeState.RUNNING, None),
        (job(), [pod("a", {"terminated": {"exitCode": 0}}, "Succeeded")], NodeState.STOPPED, None),
        (FAILED, [TOLD, ended("b", 137, "OOMKilled")], NodeState.REMOVED, "b ran out of memory"),
        (
            FAILED,
            [TOLD, ended("b", 137, conditions=[PREEMPTED])],
            NodeState.PREEMPTED,
            "shutting down",
        ),
        (
            FAILED,
            [pod("a", {}, "Failed", reason="Evicted", message="Low on disk.")],
            NodeState.PREEMPTED,
            "(Low on disk)",
        ),
        (FAILED, [TOLD, ended("b", 139)], NodeState.REMOVED, "b ended with code 139"),
        (FAILED, [ended("a", 127)], NodeState.REMOVED, "the image cannot run a job"),
        (FAILED, [ended("a", 137, metadata=LEAVING)], NodeState.PREEMPTED, "evicted or deleted"),
        (FAILED, [], NodeState.PREEMPTED, "evicted or deleted"),
        (job(suspend=True), [TOLD], NodeState.PREEMPTED, "suspended"),
        (job("DeadlineExceeded"), [TOLD], NodeState.REMOVED, "reached its deadline"),
        (None, [TOLD], NodeState.REMOVED, "was deleted"),
    ],
)
def test_a_pod_shares_the_fate_of_its_group(found, pods, fate, words):
    fleet, node = fleet_of(found, pods)[0], Node("a", "a", 0, "", "", "")
    assert fleet.fate(node) is fate
    assert words in fleet.cause_of_loss(node) if words else fleet.cause_of_loss(node) is None


QUOTA = {"reason": "FailedCreate", "message": "pods is forbidden: exceeded quota: gpus"}
NO_MOUNT = {"type": "Warning", "message": "MountVolume.SetUp failed"}


@pytest.mark.parametrize(
    ("found", "pods", "events", "error", "words", "billed"),
    [
        (job(suspend=True), [], [], CapacityError, "queue research has not admitted", 0),
        (job(), [], [QUOTA], QuotaError, "exceeded quota: gpus", 0),
        (FAILED, [ended("a", 137, conditions=[PREEMPTED])], [], CapacityError, "shutting down", 1),
        (job(), [pod("a", {"waiting": {}}, "Pending")], [NO_MOUNT], CloudError, "MountVolume", 1),
    ],
)
def test_pods_that_do_not_start_say_why(found, pods, events, error, words, billed):
    (fleet, step), metered = fleet_of(found, pods, events), []
    world = SimpleNamespace(poll=0, boot_timeout=0)
    waiter = PodWaiter(world, fleet, step, Duration("0s"), lambda _: None, metered.append)
    with pytest.raises(CloudError, match=words) as raised:
        waiter.wait(lambda _: None)
    assert (type(raised.value), metered) == (error, [billed])


def test_a_pod_is_measured_against_its_own_limits_under_cgroup_v2(tmp_path, monkeypatch):
    files = {
        "cgroup.controllers": "cpu memory",
        "cpu.max": "200000 100000",
        "cpu.stat": "usage_usec 5000000",
        "memory.current": "600",
        "memory.max": "1000",
        "memory.stat": "anon 300\ninactive_file 200",
        "memory.events": "oom 3\noom_kill 2",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    clock = iter([0, 10])
    monkeypatch.setattr(gauges, "CGROUP", tmp_path)
    monkeypatch.setattr(gauges, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    gauge = gauges.PodGauge()
    assert gauge.cpu() is None
    (tmp_path / "cpu.stat").write_text("usage_usec 10000000")
    assert (gauge.cpu(), gauge.memory(), gauge.oom_kills()) == (25, 40, 2)
