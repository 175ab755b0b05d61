"""Runs that overlap share one network, and keep their own firewall rules."""

import signal

from ebbtide.tests.support.clouds import RESOURCES, traces
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.processes import signal_all

NETWORK = "gcp:compute/network:Network"


def of_kind(resources, kind):
    return [found for found in resources if found["type"].endswith(f":{kind}")]


def start_all(lab, job, *changes):
    runs = [lab.start("run", job.spec, "--json", *(f"--set={c}" for c in own)) for own in changes]
    for run in runs:
        run.until(lambda run=run: "waiting" in run.text, "the job", 900)
    return runs


def test_eight_runs_at_once_need_one_network_and_cannot_reach_each_other(lab):
    lab.ebbtide("sim", "fault", "quota", "--networks", 1)
    job = GatedJob(lab)
    elsewhere = ["resources.regions=[us-east4]", "resources.network.via=iap"]
    runs = start_all(lab, job, ["num_nodes=2"], elsewhere, *[[]] * 6)

    subnets = [found["inputs"] for found in of_kind(lab.left(), "Subnetwork")]
    assert len({subnet["ipCidrRange"] for subnet in subnets}) == len(subnets) == 2
    assert [nat["location"] for nat in of_kind(lab.left(), "RouterNat")] == ["us-east4"]
    tags = [found["inputs"]["tags"][0] for found in of_kind(lab.left(), "Instance")]
    assert (len(tags), len(set(tags))) == (9, 8)
    for rule in (found["inputs"] for found in of_kind(lab.left(), "Firewall")):
        assert len(rule["targetTags"]) == 1 and rule["targetTags"][0] in tags
        assert rule.get("sourceTags", rule["targetTags"]) == rule["targetTags"]
        assert not any(source.startswith("10.") for source in rule.get("sourceRanges", []))
    assert {entry["action"] for entry in lab.ebbtide("reap", "--json").json} == {"left"}

    job.open()
    assert [run.wait(0).json["cleanup"] for run in runs] == ["clean"] * 8
    assert (len(lab.calls("create", NETWORK)), traces(lab), lab.stacks()) == (1, [], [])


def test_the_network_outlives_its_maker_and_reap_deletes_it_if_the_last_user_dies(lab):
    job = GatedJob(lab, "oci", grace="1s")
    (maker,) = start_all(lab, job, [])
    (last,) = start_all(lab, job, [])
    (firewall,) = of_kind(lab.left(), "SecurityList")
    assert [rule["protocol"] for rule in firewall["inputs"]["ingressSecurityRules"]] == ["1"]
    assert [len(of_kind(lab.left(), kind)) for kind in ("Vcn", "NetworkSecurityGroup")] == [1, 2]

    maker.signal(signal.SIGINT)
    assert maker.wait(130).json["cleanup"] == "clean"
    assert [len(of_kind(lab.left(), kind)) for kind in ("Vcn", "NetworkSecurityGroup")] == [1, 1]
    for watchdog in lab.watchdogs():
        watchdog.kill()
    last.signal(signal.SIGKILL)
    last.wait()
    while any("due in" in entry["why"] for entry in lab.ebbtide("reap", "--json").json):
        pass
    assert (traces(lab), lab.stacks()) == ([], [])


def test_a_run_in_another_region_completes_the_network_of_one_that_died_making_it(lab):
    job = GatedJob(lab, grace="1s")
    lab.sim.fault("slow-create", seconds=2)
    first = lab.start("run", job.spec)
    first.until(lambda: of_kind(lab.left(), "Subnetwork"), "the subnet", every=0.02)
    signal_all(lab.watchdogs(), signal.SIGKILL)
    first.signal(signal.SIGKILL)

    job.open()
    lab.ebbtide("run", job.spec, "--set=resources.regions=[us-east4]")
    lab.ebbtide("reap")
    assert (len(lab.calls("create", NETWORK)), traces(lab)) == (1, [])


def test_with_no_network_to_spare_a_run_names_the_quota_and_leaves_nothing(lab):
    lab.ebbtide("sim", "fault", "quota", "--networks", 0)
    spec = lab.spec(f"name: job\nresources: {RESOURCES['gcp']}\nrun: 'true'")
    summary = lab.ebbtide("run", spec, "--json", code=3).json
    assert "Quota 'NETWORKS' exceeded" in summary["reason"]
    assert (summary["cleanup"], traces(lab), lab.stacks()) == ("clean", [], [])
