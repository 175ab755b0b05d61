"""Proves each cloud that you name, and what no source could settle. It costs real money.

See docs/reference/verification.md.
"""

import json
import shutil
from pathlib import Path

import pytest

from ebbtide.infra.gcp.api import GcpApi
from ebbtide.tests.live import account
from ebbtide.tests.live.account import answer, databricks, ebbtide, gcp, given, oci, run, write_job
from ebbtide.tests.support.lab import ROOT, until

needs = pytest.mark.needs
pytestmark = pytest.mark.timeout(3 * 3600)

GCP, OCI, DATABRICKS = "GCP_PROJECT", "OCI_COMPARTMENT", "DATABRICKS_NODE"
POOL, SINGLE = {"autoscale": {"min": 1, "max": 2}}, {"autoscale": {"max": 0}}


def behind_jump_host(cloud):
    network = {"via": given(f"{cloud}_JUMP_HOST"), "ssh_from": given(f"{cloud}_JUMP_RANGE")}
    return {"network": network | {"subnet": given(f"{cloud}_SUBNET"), "private": True}}


def reserved(cloud):
    machine = {"instance_type": given(f"{cloud}_RESERVED_TYPE"), "cpus": None}
    return machine | {"reservation": given(f"{cloud}_RESERVATION")}


def case(id, resources, *variables):
    return pytest.param(resources, id=id, marks=needs(*variables))


@pytest.mark.parametrize(
    "resources",
    [
        case("gcp", gcp(), GCP),
        case("gcp-iap", gcp(network={"via": "iap"}, secure_boot=True), GCP),
        case(
            "gcp-os-login", gcp(project=given("GCP_LOCKED"), network={"via": "iap"}), "GCP_LOCKED"
        ),
        case("gcp-gpu", gcp(accelerators=given("GCP_GPU")), GCP, "GCP_GPU"),
        case("gcp-flex", gcp(accelerators=given("GCP_FLEX"), flex_start=True), GCP, "GCP_FLEX"),
        case("gcp-reserved", gcp(**reserved("GCP")), GCP, "GCP_RESERVATION"),
        case("gcp-jump-host", gcp(**behind_jump_host("GCP")), GCP, "GCP_JUMP_HOST"),
        case("oci", oci(), OCI),
        case("oci-pool", oci(**POOL), OCI),
        case("oci-gpu", oci(accelerators=given("OCI_GPU"), cpus=None), OCI, "OCI_GPU"),
        case("oci-reserved", oci(**reserved("OCI")), OCI, "OCI_RESERVATION"),
        case("oci-jump-host", oci(**behind_jump_host("OCI")), OCI, "OCI_JUMP_HOST"),
        case("databricks", databricks(), DATABRICKS),
        case("databricks-job", databricks(compute="job", **SINGLE), DATABRICKS),
    ],
)
def test_doctor_passes_and_the_job_works_under_a_deadline(tmp_path, resources):
    ebbtide("doctor", spec := write_job(tmp_path, resources))
    summary = run(spec)
    assert answer(summary) == "ebbebb"
    assert [warning for warning in summary["warnings"] if "deadline" in warning] == []


@needs(GCP)
def test_a_spot_machine_hears_of_its_preemption_in_time_to_save(tmp_path):
    source = """
import os, signal, sys, time
if os.path.exists('state/saved'):
    os.replace('state/saved', 'answer')
    sys.exit(0)

def save(*_):
    time.sleep(40)  # longer than a shutdown lasts
    open('state/saved', 'w').write('saved')
    sys.exit(1)

signal.signal(signal.SIGTERM, save)
print('job is waiting', flush=True)
time.sleep(3600)
"""
    spec = write_job(tmp_path, gcp(use_spot=True), source, checkpoints="state", stop_timeout="1m")
    with account.started(spec) as (process, run_id):
        (machine,) = (m for m in account.machines(spec, run_id) if m.type.endswith(":Instance"))
        GcpApi(account.world()).call("POST", f"compute/v1/{machine.id}/simulateMaintenanceEvent")
        assert process.wait() == 0
    summary = ebbtide("status", run_id)
    assert [attempt["ended_by"] for attempt in summary["attempts"]] == ["preempted", "exit"]
    assert answer(summary) == "saved"


@pytest.mark.parametrize(
    "resources",
    [
        case("gcp", gcp(), GCP, "GCP_STORAGE"),
        case("oci", oci(), OCI, "SLOW"),
        case("oci-pool", oci(**POOL), OCI, "SLOW"),
    ],
)
def test_an_abandoned_machine_ends_itself(tmp_path, resources):
    fields = {"max_duration": "15m", "grace": "1m"}
    fields |= {"storage": given("GCP_STORAGE")} if resources["cloud"] == "gcp" else {}
    spec = write_job(tmp_path, resources, account.WAITS, **fields)
    with account.started(spec) as (process, run_id):
        assert account.machines(spec, run_id)
        account.abandon(process, run_id)
        until(lambda: not account.machines(spec, run_id), "its end", timeout=2 * 3600, every=60)


@pytest.mark.parametrize("resources", [case("gcp", gcp(), GCP), case("oci", oci(), OCI)])
def test_two_nodes_find_each_other_by_name_through_their_firewalls(tmp_path, resources):
    source = """
import os, socket, time
master = os.environ['MASTER_ADDR'], int(os.environ['MASTER_PORT'])
if os.environ['NODE_RANK'] == '0':
    socket.create_server(master).accept()[0].sendall(socket.getfqdn().encode())
else:
    time.sleep(10)
    socket.gethostbyname(socket.create_connection(master, 60).recv(300).decode())
open('answer', 'w').write('met')
"""
    assert answer(run(write_job(tmp_path, resources, source, num_nodes=2))) == "met"


@needs(OCI)
def test_a_pools_members_take_seven_labels_beside_the_tags_that_oci_adds(tmp_path):
    labels = {f"label{number}": "x" for number in range(7)}
    assert answer(run(write_job(tmp_path, oci(**POOL), labels=labels))) == "ebbebb"


@needs(DATABRICKS)
def test_databricks_saves_the_outputs_of_a_driver_that_died(tmp_path):
    spec = write_job(tmp_path, databricks(**SINGLE), f"{account.ANSWERS}; os._exit(9)")
    assert answer(run(spec, code=1)) == "ebbebb"


@needs(DATABRICKS)
def test_a_cancel_reaches_the_driver_through_the_volume_in_time_to_save(tmp_path):
    with account.started(write_job(tmp_path, databricks(**SINGLE), account.WAITS)) as (job, run_id):
        ebbtide("cancel", run_id, code=None)
        assert job.wait() == 130
    assert answer(ebbtide("status", run_id)) == "saved"


@needs(DATABRICKS)
def test_the_outputs_of_a_notebook_whose_cell_raises_are_saved(tmp_path):
    notebook = f"# Databricks notebook source\n{account.ANSWERS}\n# COMMAND ----------\n1 / 0\n"
    spec = write_job(tmp_path, databricks(**SINGLE), notebook, run={"notebook": "job.py"})
    assert answer(run(spec, code=1)) == "ebbebb"


@needs("GKE_PROJECT")
@pytest.mark.parametrize(
    "resources",
    [
        case("cpu", {}),
        case("gpu", {"accelerators": given("GKE_GPU"), "instance_type": None}, "GKE_GPU"),
        case("subnet", {"network": {"subnet": given("GKE_SUBNET")}}, "GKE_SUBNET"),
    ],
)
def test_gke_serves_the_example_and_moves_it_to_a_new_pool(tmp_path, resources):
    """Its model is trained in a rehearsal, for free."""
    shutil.copytree(ROOT / "examples/serve", tmp_path, dirs_exist_ok=True)
    trained = ebbtide("run", tmp_path / "train.yaml", "--simulate")
    (model,) = {path.parent.parent for path in Path(trained["outputs"]).rglob("saved_model.pb")}
    entry = resources | {"project": given("GKE_PROJECT")}
    fields = [f"resources.{key}={json.dumps(value)}" for key, value in entry.items()]
    fields += ["name=live-gke", f"model.path={model}", "container.memory=4", "keep_for=3h"]
    options = [part for field in fields for part in ("--set", field)]
    try:
        ebbtide("run", tmp_path, *options)
        ebbtide("run", tmp_path, *options, "--set", "resources.disk_size=60")
    finally:
        assert ebbtide("down", "live-gke")["cleanup"] == "clean"


@pytest.mark.parametrize(
    "resources",
    [
        case(
            "own",
            {"cloud": "kubernetes", "namespace": given("KUBERNETES_NAMESPACE")},
            "KUBERNETES_NAMESPACE",
        ),
        case("gke", {"cloud": "gke", "project": given("GKE_PROJECT"), "cpus": 2}, "GKE_PROJECT"),
    ],
)
def test_a_job_runs_in_two_pods(tmp_path, resources):
    job = {"name": "live-pods", "resources": resources, "container": "python:3.12", "num_nodes": 2}
    job |= {"run": "echo $NUM_NODES > answer", "outputs": ["answer"], "max_duration": "20m"}
    (tmp_path / "ebbtide.yaml").write_text(json.dumps(job))
    summary = ebbtide("run", tmp_path)
    assert (Path(summary["outputs"], "answer").read_text(), summary["cleanup"]) == ("2\n", "clean")
