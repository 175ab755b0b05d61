"""One stack, driven without a flow, in states that real providers and teams leave it in."""

import json
import shutil
import socket
from functools import partial
from pathlib import Path

import pytest

from ebbtide.infra.engine.cli import DetachedCli
from ebbtide.infra.engine.stack import Stack
from ebbtide.infra.errors import InvalidError, classify
from ebbtide.infra.gcp.cloud import Gcp
from ebbtide.infra.gcp.errors import RULES
from ebbtide.infra.gcp.steps import DisksStep, ServiceAccountStep
from ebbtide.infra.worlds import SimulatedWorld
from ebbtide.simulator.client import Simulator

NAME = "ebb-test-000000-1"


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setenv("EBBTIDE_HOME", str(tmp_path))
    for name in ("EBBTIDE_SIM_HOME", "EBBTIDE_SIM_BACKEND_URL"):
        monkeypatch.delenv(name, raising=False)
    world = SimulatedWorld()
    yield world
    world.simulator.stop()


def stack_of(world, step):
    return Stack(world, NAME, step, partial(classify, rules=RULES))


def test_a_stack_made_without_the_cli_equals_one_made_with_it_and_encrypts(world, monkeypatch):
    step = ServiceAccountStep(project="lab", labels={}, reads=[], writes=[])
    stack_of(world, step).create()  # a backend's first stack is left to the CLI
    second = Stack(world, f"{NAME}0", step, partial(classify, rules=RULES))
    with monkeypatch.context() as patched:
        patched.delattr(DetachedCli, "run")
        patched.delattr(DetachedCli.__base__, "run")
        second.create()
    file = world.folder("pulumi") / f".pulumi/stacks/ebbtide/{second.name}.json"
    theirs = file.with_stem(NAME).read_text().replace(NAME, second.name)
    assert json.loads(file.read_text()) == json.loads(theirs)

    second.up()
    second.create()
    latest = json.loads(file.read_text())["checkpoint"]["latest"]
    assert latest["secrets_providers"]["type"] == "passphrase"
    assert latest["resources"], "creating it again has left it as it was"


def test_another_worker_makes_anew_what_a_provider_recorded_as_half_made(world):
    disk = {"count": 1, "image": "debian-12", "size": 10, "type": "pd-balanced"}
    step = DisksStep(project="lab", labels={}, zone="us-central1-a", **disk)
    inventory = Gcp(world).inventory(step.scope)
    first = stack_of(world, step)
    first.create()
    first.up()
    file = world.folder("pulumi") / ".pulumi/stacks/ebbtide" / f"{NAME}.json"
    state = json.loads(file.read_text())
    state["checkpoint"]["latest"]["resources"][-1]["initErrors"] = [
        "timeout while waiting for state"
    ]
    file.write_text(json.dumps(state))
    inventory.delete(*inventory.resources())
    shutil.rmtree(world.folder("stacks"))

    second = stack_of(world, step)
    second.repair_state(print)
    second.up()
    assert [found.name for found in inventory.resources()] == [f"{NAME}-0"]


def test_deleting_an_account_waits_until_iam_stops_listing_it(world):
    step = ServiceAccountStep(project="lab", labels={}, reads=[], writes=[])
    stack = stack_of(world, step)
    stack.create()
    stack.up()
    inventory = Gcp(world).inventory(step.scope)
    inventory.delete(*inventory.resources())
    assert inventory.resources() == []


def test_a_lock_that_has_gone_does_not_shorten_the_wait_for_the_next(world):
    stack = stack_of(world, ServiceAccountStep(project="lab", labels={}, reads=[], writes=[]))
    stack.create()
    met = world.folder("stacks", NAME) / "locked"
    met.touch()
    stack.repair_state(print)  # an export works under a lock, so it shows nothing
    assert met.exists()
    stack.destroy(keep_stack=True)
    assert not met.exists()


@pytest.mark.parametrize("left", ["", '{"user.cache_control":"","user.'], ids=["empty", "half"])
def test_a_stack_is_destroyed_when_pulumi_died_writing_the_attributes_of_its_files(world, left):
    step = ServiceAccountStep(project="lab", labels={}, reads=[], writes=[])
    stack = stack_of(world, step)
    stack.create()
    stack.up()
    backend = world.folder("pulumi") / ".pulumi"
    lock = backend / "locks/organization/ebbtide" / NAME / "dead.json"
    holder = {"pid": 1, "username": "u", "hostname": socket.gethostname()}
    lock.write_text(json.dumps(holder | {"timestamp": "2026-01-01T00:00:00Z"}))
    for path in (Path(f"{lock}.attrs"), *backend.rglob("*.attrs")):
        path.write_text(left)

    assert stack.repair_state(print).ids
    stack.destroy()

    assert not (backend / "stacks/ebbtide" / f"{NAME}.json").exists()
    assert not lock.exists()
    running = world.simulator.endpoints()
    assert Simulator(running["url"], running["token"]).resources() == []


def test_a_lock_that_outlived_its_stack_is_removed(world):
    stack = stack_of(world, ServiceAccountStep(project="lab", labels={}, reads=[], writes=[]))
    lock = world.folder("pulumi", ".pulumi/locks/organization/ebbtide", NAME) / "dead.json"
    lock.write_text(json.dumps({"pid": 1, "username": "u", "hostname": socket.gethostname()}))
    stack.destroy()
    assert not lock.exists()


def test_an_old_cli_is_refused_with_the_cure(tmp_path):
    program = tmp_path / "pulumi"
    program.write_text("#!/bin/sh\necho v3.100.0\n")
    program.chmod(0o755)
    with pytest.raises(InvalidError, match=r"Pulumi 3\.100\.0.*\nUpgrade it"):
        DetachedCli(program, "file://", lambda: None)
