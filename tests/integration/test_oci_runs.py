"""Runs on OCI instances, through the command line."""

import base64
import gzip
import json
from pathlib import Path

from ebbtide.tests.support.files import matching
from ebbtide.tests.support.lab import ROOT, until
from ebbtide.tests.support.oci import COMPARTMENT, DOMAINS, REGION, of_kind
from ebbtide.tests.support.terraform import validate

INSTANCE = "oci:Core/instance:Instance"


def endings(run):
    return [(a["cloud"], a["location"], a["ended_by"]) for a in run["attempts"]]


def test_the_vm_example_learns_and_leaves_nothing(lab):
    spec = ROOT / "examples/oci-vm/ebbtide.yaml"
    plan = lab.ebbtide("plan", spec).text
    assert "The machines terminate themselves at" in plan
    assert "pinned on first contact" in plan
    assert lab.sim.calls() == []

    started = lab.start("run", spec, "--json")
    standing = started.until(lambda: of_kind(found := lab.left(), "Instance") and found)
    run = started.wait(0).json

    assert json.loads(Path(run["outputs"], "results/metrics.json").read_text())["r2"] > 0.35
    assert (run["cleanup"], lab.left()) == ("clean", [])
    assert validate(standing) == []
    (firewall,), (vm,) = of_kind(standing, "SecurityList"), of_kind(standing, "Instance")
    own = [rule["inputs"] for rule in of_kind(standing, "NetworkSecurityGroupSecurityRule")]
    rules = [*firewall["inputs"]["ingressSecurityRules"], *own]
    assert [rule["source"] for rule in rules if rule["protocol"] == "6"] == ["203.0.113.7/32"]
    user_data = gzip.decompress(base64.b64decode(vm["inputs"]["metadata"]["user_data"]))
    assert b"20-startup-script" in user_data


def test_a_checkpoint_crosses_from_a_full_gcp_to_the_oci_domain_with_room(lab):
    spec = lab.spec(f"""
        name: crossing
        resources:
          - {{cloud: gcp, project: lab, regions: [us-central1], accelerators: L4, use_spot: true}}
          - {{cloud: oci, compartment: {COMPARTMENT}, accelerators: V100, use_spot: true}}
        checkpoints: saved
        checkpoint_every: 200ms
        outputs: [saved]
        run: |
          mkdir -p saved
          echo "attempt $EBBTIDE_ATTEMPT" >> saved/history
          if [ "$EBBTIDE_ATTEMPT" = 1 ]; then sleep 600; fi
    """)
    started = lab.start("run", spec, "--json")
    started.until(lambda: matching(lab.home, "simulated/**/checkpoints/**/*.json"), "a checkpoint")
    lab.sim.fault("stockout", "gcp")
    lab.sim.fault("stockout", DOMAINS[0])
    lab.sim.fault("flaky", DOMAINS[1], times=1)
    lab.sim.fault("lost-reply", DOMAINS[1], times=1)
    lab.sim.preempt()
    run = started.wait(0).json

    assert endings(run)[0] == ("gcp", "us-central1-a", "preempted")
    assert [by for cloud, _, by in endings(run)[1:] if cloud == "gcp"] == ["capacity"] * 3
    assert endings(run)[4:] == [("oci", DOMAINS[0], "capacity"), ("oci", DOMAINS[1], "exit")]
    # A plain 500 is retried in place, and the machine whose answer was lost is adopted.
    launches = [(call["location"], call["ok"]) for call in lab.calls("create", INSTANCE)]
    assert launches == [(DOMAINS[0], False), (DOMAINS[1], False), (DOMAINS[1], True)]
    assert Path(run["outputs"], "saved/history").read_text() == "attempt 1\nattempt 2\n"
    assert lab.left() == []


def test_two_nodes_in_the_users_subnet_and_a_permission_lost_before_teardown(lab):
    gate = lab.folder / "gate"
    spec = lab.spec(f"""
        name: pair
        resources:
          cloud: oci
          compartment: {COMPARTMENT}
          cpus: 4
          use_spot: true
          network: {{subnet: ocid1.subnet.oc1..private, private: true, ssh_from: [10.0.0.0/8]}}
        num_nodes: 2
        run: |
          echo "rank $NODE_RANK of $NUM_NODES is up"
          until [ -e {gate} ]; do sleep 0.2; done
    """)
    started = lab.start("run", spec, "--json")
    started.until_printed("of 2 is up", times=2)
    standing = lab.left()
    lab.sim.fault("lost-permission")
    gate.touch()
    result = started.wait(4)

    # Pulumi took each 404 for a delete.
    assert (result.json["outcome"], result.json["cleanup"]) == ("succeeded", "pending")
    names = [vm["name"] for vm in of_kind(lab.left(), "Instance")]
    assert len(names) == 2
    assert all(name in result.text for name in names)

    def reaped():
        lab.ebbtide("reap", code=None)  # it stands back while the watchdog has its own try
        return lab.status("pair")["cleanup"] == "clean"

    lab.sim.clear_faults()
    until(reaped, "a clean end", every=1)
    assert lab.left() == []
    assert not of_kind(standing, "Vcn")
    assert validate(standing) == []


def test_a_kept_vm_is_resized_with_its_disk(lab):
    spec = lab.spec(f"""
        name: kept
        resources: {{cloud: oci, compartment: {COMPARTMENT}, cpus: 8, disk_size: 100}}
        run: echo run >> ~/runs; echo "$(wc -l < ~/runs) runs on this disk"
        teardown: never
        keep_for: 1h
    """)
    larger = ("--set", "resources.cpus=32", "--set", "resources.disk_size=200")

    def size():
        (vm,) = of_kind(lab.left(), "Instance")
        inputs = vm["inputs"]
        return inputs["shapeConfig"]["ocpus"], inputs["sourceDetails"]["bootVolumeSizeInGbs"]

    assert lab.ebbtide("run", spec, "--json").json["cleanup"] == "kept"
    assert "restart, with the disk intact" in lab.ebbtide("plan", spec, *larger).text

    lab.sim.fault("stockout", times=1)
    assert "Out of host capacity" in lab.ebbtide("run", spec, *larger, code=None).text
    assert size() == (4, "100")

    assert "2 runs on this disk" in lab.ebbtide("run", spec, *larger).text
    assert size() == (16, "200")
    assert len(lab.calls("create", INSTANCE)) == 1
    assert validate(lab.left()) == []

    assert "--allow-replace" in lab.ebbtide("run", spec, code=2).text, "a smaller disk"
    assert size() == (16, "200")

    lab.python(f"""
        from ebbtide.infra.oci.api import Compartment, OciApi
        from ebbtide.infra.world import open_world
        place = Compartment(compartment="{COMPARTMENT}", region="{REGION}")
        api = OciApi(open_world(simulate=True), place)
        (vm,) = api.listing("compute", "list_instances")
        api.call("compute", "instance_action", vm.id, "STOP")
    """)
    assert "3 runs on this disk" in lab.ebbtide("run", spec, *larger).text, "after a stop"

    lab.sim.preempt()
    assert "1 runs on this disk" in lab.ebbtide("run", spec, *larger).text, "in place of a lost one"
    lab.ebbtide("down", "kept")
    assert lab.left() == []
