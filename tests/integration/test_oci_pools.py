"""Runs on autoscaled OCI pools, through the command line."""

import json
from pathlib import Path

import pytest

from ebbtide.tests.support.files import matching
from ebbtide.tests.support.lab import ROOT, until
from ebbtide.tests.support.oci import COMPARTMENT, DOMAINS, kind_of, of_kind
from ebbtide.tests.support.terraform import validate


def members(lab):
    return {machine["name"] for machine in lab.sim.machines()}


def floor(lab):
    """None while the autoscaler is being replaced."""
    scalers = of_kind(lab.left(), "AutoScalingConfiguration")
    return scalers[0]["inputs"]["policies"][0]["capacity"]["min"] if scalers else None


def changes_since(lab, count):
    return [(call["op"], kind_of(call), call["ok"]) for call in lab.sim.calls()[count:]]


def seconds_left(lab):
    (entry,) = lab.ebbtide("reap", "--json").json
    return int(entry["why"].split()[-2])


def set_load(lab, **load):
    lab.sim.post("/_sim/oci/load", {"cooldown": 0} | load)


def test_the_pool_example_searches_and_leaves_nothing(lab):
    started = lab.start("run", ROOT / "examples/oci-pool/ebbtide.yaml", "--json")
    started.until(lambda: floor(lab), "the autoscaler")
    standing = lab.left()
    run = started.wait(0).json

    trials = Path(run["outputs"], "results/trials.jsonl").read_text().splitlines()
    assert max(json.loads(trial)["accuracy"] for trial in trials) > 0.95
    assert (run["cleanup"], lab.left()) == ("clean", [])
    assert validate(standing) == []


def test_a_pool_follows_the_load_and_the_floor_while_its_job_runs(lab):
    gate = lab.folder / "gate"
    spec = lab.spec(f"""
        name: actors
        resources:
          cloud: oci
          compartment: {COMPARTMENT}
          accelerators: A10
          autoscale: {{min: 1, max: 3}}
        outputs: [results]
        checkpoint_every: 200ms
        run: |
          mkdir results; echo "$NODE_RANK" > results/member
          echo "a member works"
          until [ -e {gate} ]; do sleep 0.2; done
    """)
    started = lab.start("run", spec, "--json")
    started.until_printed("a member works")
    lab.ebbtide("sim", "load", "--cpu", 90, "--cooldown", 0)
    started.until_printed("a member works", times=3)
    working = members(lab)
    assert len(working) == 3

    set_load(lab, cpu=50)
    before = len(lab.sim.calls())
    for _ in range(5):
        for request in [lab.start("scale", "actors", "--min", 2, "--for", "1h") for _ in range(6)]:
            request.wait(0)
    scaler = "AutoScalingConfiguration"
    assert changes_since(lab, before) == [("delete", scaler, True), ("create", scaler, True)]
    assert (floor(lab), members(lab)) == (2, working), "no member dies of a new autoscaler"

    raising = lab.start("scale", "actors", "--min", 9, "--for", "15s")
    started.until(lambda: floor(lab) == 3, "a floor at the spec's max")
    raising.wait(0)
    started.until(lambda: len(changes_since(lab, before)) == 6 and floor(lab) == 2, "the lapse")
    assert members(lab) == working

    started.until(lambda: len(matching(lab.home, "simulated/**/results/member")) == 3, "outputs")
    set_load(lab, cpu=5)
    started.until_printed("has left the pool")
    assert len(members(lab)) == 2
    gate.touch()
    run = started.wait(0).json

    saved = [Path(run["outputs"], node, "results/member") for node in ("", "node-1", "node-2")]
    assert [path.read_text() for path in saved] == ["0\n", "1\n", "2\n"]
    assert (len(run["attempts"]), run["cleanup"], lab.left()) == (1, "clean", [])


def test_a_kept_pool_keeps_its_size_and_takes_a_new_image(lab):
    spec = lab.spec(f"""
        name: kept
        resources:
          cloud: oci
          compartment: {COMPARTMENT}
          accelerators: A10
          autoscale:
            max: 3
            metric: custom
            namespace: queues
            query: QueueDepth[1m].grouping().mean()
            scale_out_above: 100
            scale_in_below: 10
        run: echo "a member works"
        teardown: never
        keep_for: 30d
        max_cost: 60
    """)
    # Everywhere, since a pool tries a domain that is reported full only after the others.
    lab.sim.fault("stockout")
    first = lab.start("run", spec, "--json")
    first.until_printed(f"Warning: {DOMAINS[0]}")
    lab.sim.clear_faults()
    attempts = first.wait(0).json["attempts"]
    assert [attempt["ended_by"] for attempt in attempts] == ["capacity", "exit"]
    alone = seconds_left(lab)
    set_load(lab, custom=500)
    until(lambda: len(members(lab)) == 3, "three members")
    set_load(lab, custom=50)
    grown, before = members(lab), len(lab.sim.calls())
    assert seconds_left(lab) == pytest.approx(alone / 3, rel=0.05), "max_cost follows the size"
    assert lab.billed_machines() == 3

    assert lab.ebbtide("run", spec).text.count("a member works") == 3
    assert (members(lab), changes_since(lab, before)) == (grown, [])

    # The retry refreshes the stack, which reads the autoscaler's size back as drift.
    lab.sim.fault("flaky", times=1)
    lab.ebbtide("run", spec, "--set", "resources.vm_image=ocid1.image.oc1..newer")
    assert changes_since(lab, before) == [
        ("create", "InstanceConfiguration", True),
        ("update", "InstancePool", False),
        ("update", "InstancePool", True),
        ("delete", "InstanceConfiguration", True),
    ]
    assert members(lab) == grown
    (configuration,) = of_kind(lab.left(), "InstanceConfiguration")
    launch = configuration["inputs"]["instanceDetails"]["launchDetails"]
    assert launch["sourceDetails"]["imageId"] == "ocid1.image.oc1..newer"
    assert validate(lab.left()) == []

    set_load(lab, custom=0)
    until(lambda: len(members(lab)) == 1, "one member")
    lab.ebbtide("down", "kept")
    assert lab.left() == []
    deletes = [call for call in lab.sim.calls() if call["op"] == "delete"]
    assert {"InstancePool", "AutoScalingConfiguration", "Vcn"} <= set(map(kind_of, deletes))
    # Only the group is refused, once: a terminated machine's interface lingers in it.
    assert [kind_of(call) for call in deletes if not call["ok"]] == ["NetworkSecurityGroup"]
