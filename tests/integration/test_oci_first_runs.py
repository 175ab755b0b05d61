"""A new tenancy's first runs, and the deadline that holds when all of ebbtide is dead."""

import base64
import gzip
import json
import signal

import pytest

from ebbtide.tests.support.clouds import traces, write_job
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.oci import of_kind
from ebbtide.tests.support.processes import signal_all
from ebbtide.tests.support.terraform import validate

OCI = "cloud: oci, compartment: ocid1.compartment.oc1..lab"
DAY = 86400


def abandon(lab, job):
    """Starts the job, kills every process of ebbtide, and returns what the run had printed."""
    run = lab.start("run", job.spec)
    run.until_printed("waiting")
    signal_all(lab.watchdogs(), signal.SIGKILL)
    run.signal(signal.SIGKILL)
    return run.wait().text


def machines(lab):
    return [*of_kind(lab.left(), "Instance"), *of_kind(lab.left(), "InstancePool")]


@pytest.mark.parametrize("cloud", ["oci", "oci-pool"])
def test_abandoned_machines_terminate_themselves_at_their_deadline(lab, cloud):
    assert "no cloud-side deadline" not in abandon(lab, GatedJob(lab, cloud, grace="1s"))
    lab.sim.post("/_sim/oci/advance", {"seconds": DAY})  # max_duration, without the margin
    assert machines(lab)
    lab.sim.post("/_sim/oci/advance", {"seconds": DAY / 12})
    until(lambda: not machines(lab), "the machines to terminate themselves")
    lab.ebbtide("down", "job", code=None)
    assert traces(lab) == []


def test_without_the_policy_the_run_warns_and_reap_ends_the_machine(lab):
    lab.sim.fault("no-deadline-policy")
    printed = " ".join(abandon(lab, GatedJob(lab, "oci", grace="1s")).split())
    assert "There is no cloud-side deadline. The machine cannot end its own bill" in printed
    assert "Allow dynamic-group ebbtide-machines to manage instance-family" in printed
    lab.sim.post("/_sim/oci/advance", {"seconds": 2 * DAY})
    log = lab.home / "simulator/process.log"
    until(lambda: "cannot end its own bill" in log.read_text(), "the timer to be refused")
    assert machines(lab)
    until(lambda: lab.ebbtide("reap", code=None) and not traces(lab), "reap to end it", every=1)


def test_a_tenancy_that_is_subscribed_only_to_frankfurt(lab):
    lab.sim.fault("only-region", "eu-frankfurt-1")
    lab.sim.fault("launch-fails", times=1)
    frankfurt = {"OCI_REGION": "eu-frankfurt-1"}
    spec = write_job(lab, "oci", "print('ran')", resources=f"{{{OCI}}}")
    summary = lab.ebbtide("run", spec, "--json", env=frankfurt).json
    assert [attempt["location"] for attempt in summary["attempts"]] == ["Uocm:EU-FRANKFURT-1-AD-1"]

    both = "resources.regions=[us-phoenix-1, eu-frankfurt-1]"
    plan = lab.ebbtide("plan", spec, "--set", both, "--json", env=frankfurt).json
    assert {"FRANKFURT" in found["location"] for found in plan["candidates"]} == {True}
    assert "not subscribed to us-phoenix-1" in plan["caveats"][-1]


def test_a_reserved_machine_starts_in_its_domain_during_a_stockout(lab):
    lab.sim.fault("stockout")
    reserved = "reservation: ocid1.capacityreservation.oc1..held, defined_tags: {Ops.Team: ml}"
    job = GatedJob(lab, resources=f"{{{OCI}, accelerators: 'A10:1', {reserved}}}")
    run = lab.start("run", job.spec)
    run.until_printed("waiting")
    found = lab.left()
    job.open()
    (machine,) = of_kind(found, "Instance")
    assert machine["location"].endswith("AD-2")
    taggable = [each for each in found if not each["type"].endswith("SecurityRule")]
    assert {str(each["inputs"]["definedTags"]) for each in taggable} == {"{'Ops.Team': 'ml'}"}
    assert validate(found) == []
    script = gzip.decompress(base64.b64decode(machine["inputs"]["metadata"]["user_data"]))
    ours = base64.b64decode(json.loads(script.partition(b"\n")[2])["write_files"][0]["content"])
    assert b"growfs" in ours and b"firewall" not in ours, "one machine has no peers to admit"
    run.wait(0)


def test_a_pool_tries_a_sold_out_domain_last_and_names_its_missing_policy(lab):
    lab.sim.fault("stockout", "Uocm:US-ASHBURN-AD-1")
    lab.sim.fault("no-pool-policy")
    summary = lab.ebbtide("run", write_job(lab, "oci-pool", ""), "--json", code=3).json
    assert [attempt["location"] for attempt in summary["attempts"]] == ["Uocm:US-ASHBURN-AD-2"]
    assert "to use tag-namespaces in tenancy" in summary["reason"]
    assert traces(lab) == []
