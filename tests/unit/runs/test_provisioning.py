"""Failover, keeping, reverting and limits, with stacks that only record their steps."""

import contextlib
import sqlite3

import pytest

from ebbtide.infra.engine.stack import StackState
from ebbtide.infra.errors import (
    AuthError,
    CapacityError,
    PartialCapacityError,
    QuotaError,
    TransientError,
)
from ebbtide.infra.gcp.cloud import Gcp
from ebbtide.infra.gcp.fleet import GcpFleet
from ebbtide.infra.gcp.policies import Policies
from ebbtide.infra.step import SharedStep
from ebbtide.infra.world import Access
from ebbtide.infra.worlds import SimulatedWorld
from ebbtide.jobs.runner import AttemptResult, JobError
from ebbtide.runs import registry
from ebbtide.runs.environment.step_store import StepStore
from ebbtide.runs.lifecycle import finalize
from ebbtide.runs.reporting.summary import summarize
from ebbtide.spec.errors import SpecError
from ebbtide.tests.support.provisioning import provision
from ebbtide.tests.support.scripted import Scripted

CPUS = {"cloud": "gcp", "project": "lab", "instance_type": "n2-standard-8"}
REGIONS = [CPUS | {"regions": ["us-central1"]}, CPUS | {"regions": ["us-east4"]}]
KEPT = {"teardown": "never", "keep_for": "1h"}
OUTPUTS = {"subnet": "subnet", "tag": "tag", "names": ["machine"], "disks": ["disk"]}


class FakeCloud:
    def __init__(self):
        self.stacks = {}
        self.refusals = []
        """Raised in turn, each by one create or change of machines."""

    def machines(self):
        return [step.machine_type for step in self.stacks.values() if step.machines]

    def resources(self):
        return []


class FakeStack:
    unanswered = ()

    def __init__(self, cloud, name, step):
        self._cloud, self._name, self._step = cloud, name, step

    def create(self):
        pass

    def up(self, adopt, refresh):
        if self._step.machines and self._cloud.refusals:
            raise self._cloud.refusals.pop(0)
        self._cloud.stacks[self._name] = self._step
        if isinstance(self._step, SharedStep):
            return self._step.preview_outputs(self._name)
        return self._step.outputs(**{key: OUTPUTS[key] for key in self._step.outputs.model_fields})

    def destroy(self, keep_stack=False):
        self._cloud.stacks.pop(self._name, None)

    def repair_state(self, record):
        return StackState()


@pytest.fixture
def cloud(monkeypatch):
    cloud = FakeCloud()
    monkeypatch.setattr(
        StepStore, "stack", lambda _, name, step, check=None: FakeStack(cloud, name, step)
    )
    monkeypatch.setattr(Gcp, "inventory", lambda *_: cloud)
    monkeypatch.setattr(Gcp, "zones", lambda _, entry, offer: [f"{offer.region}-{z}" for z in "ab"])
    monkeypatch.setattr(GcpFleet, "missing", lambda _: False)
    monkeypatch.setattr(GcpFleet, "wake", lambda *_, **__: None)
    monkeypatch.setattr(SimulatedWorld, "access", lambda *_: Access())
    monkeypatch.setattr(Policies, "enforces", lambda *_: False)
    monkeypatch.setattr(SimulatedWorld, "own_address", lambda _: "203.0.113.7")
    monkeypatch.setattr(SimulatedWorld, "backoff", 0)
    monkeypatch.setattr(SimulatedWorld, "poll", 0)
    monkeypatch.setattr(registry, "runner", lambda cloud, kind: Scripted)
    return cloud


@pytest.fixture
def play(ledger, begin, cloud):
    """Plays one run to its end, as `train` does, and returns its summary."""

    def play(ending=None, **fields):
        run, error = begin(**fields), None
        try:
            job = provision(run)
            job.runner.ending = ending or AttemptResult("exit")
            job.execute()
            job.collect()
        except (AuthError, CapacityError, JobError, SpecError, KeyboardInterrupt) as raised:
            error = raised
        finalize.finalize_run(run, error)
        run.release()
        return summarize(ledger, run.id)

    return play


@pytest.mark.parametrize(
    ("refusals", "tried", "code"),
    [
        ([CapacityError("full")], ["us-central1-a capacity", "us-central1-b exit"], 0),
        ([QuotaError("none", "region")], ["us-central1-a quota", "us-east4-a exit"], 0),
        ([TransientError("503")], ["us-central1-a exit"], 0),
        ([QuotaError("none", "account")], ["us-central1-a quota"], 3),
        ([AuthError("denied")], ["us-central1-a error"], 3),
    ],
)
def test_each_refusal_leads_to_its_own_next_place(cloud, play, refusals, tried, code):
    cloud.refusals += refusals
    summary = play(resources=REGIONS)
    assert [f"{a['location']} {a['ended_by']}" for a in summary["attempts"]] == tried
    assert (summary["exit_code"], summary["cleanup"], cloud.stacks) == (code, "clean", {})


@pytest.mark.parametrize(
    ("refusal", "bills"), [(CapacityError, False), (PartialCapacityError, True)]
)
def test_a_refusal_is_free_unless_some_machines_had_started(cloud, play, ledger, refusal, bills):
    cloud.refusals += [refusal("full"), refusal("full")]
    assert play(resources=REGIONS[0])["exit_code"] == 3
    with contextlib.closing(sqlite3.connect(ledger.world.folder() / "ledger.db")) as stored:
        assert stored.execute("select total(machines) from charges").fetchone() == (2 * bills,)


@pytest.mark.parametrize(("waiting", "attempts", "code"), [(None, 2, 3), ("1h", 3, 0)])
def test_only_wait_for_capacity_starts_another_round(cloud, play, waiting, attempts, code):
    cloud.refusals += [CapacityError("full"), CapacityError("full")]
    summary = play(resources=REGIONS[0], **{"wait_for_capacity": waiting} if waiting else {})
    assert (len(summary["attempts"]), summary["exit_code"], cloud.stacks) == (attempts, code, {})


@pytest.mark.parametrize(
    ("refusals", "ending", "outcome", "machine"),
    [
        ([], None, "succeeded", "n2-standard-32"),
        ([], AttemptResult("exit", "run exited 7", 7), "failed", "n2-standard-32"),
        ([], KeyboardInterrupt(), "cancelled", "n2-standard-8"),
        ([CapacityError("full")], None, "failed", "n2-standard-8"),
    ],
)
def test_a_resize_is_kept_or_reverted(cloud, play, refusals, ending, outcome, machine):
    play(resources=CPUS, **KEPT)
    stacks = set(cloud.stacks)
    cloud.refusals += refusals
    summary = play(ending, resources=CPUS | {"instance_type": "n2-standard-32"}, **KEPT)
    assert (summary["outcome"], summary["cleanup"]) == (outcome, "kept")
    assert (cloud.machines(), set(cloud.stacks)) == ([machine], stacks)


def test_a_kept_machine_does_not_move_to_another_region(cloud, play):
    play(resources=REGIONS[0], **KEPT)
    before = dict(cloud.stacks)
    assert "--allow-replace" in play(resources=REGIONS[1], **KEPT)["reason"]
    assert cloud.stacks == before


def test_a_machine_that_has_used_up_max_cost_is_not_kept(cloud, play):
    summary = play(resources=CPUS | {"price_per_hour": 10**9}, max_cost=1, **KEPT)
    assert (summary["cleanup"], cloud.stacks) == ("clean", {})
