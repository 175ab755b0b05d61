"""What each kind of refusal does to a run."""

from ebbtide.tests.support.clouds import traces
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import GCP

L4 = "cloud: gcp, project: lab, accelerators: 'L4:1'"


def places(summary):
    return [(attempt["location"], attempt["ended_by"]) for attempt in summary["attempts"]]


def test_a_stockout_moves_on_a_quota_skips_the_region_and_a_5xx_is_retried(lab):
    spec = lab.spec(f"""
        name: job
        resources:
          - {{{L4}, regions: [us-central1], use_spot: true}}
          - {{{L4}, regions: [us-east4]}}
        run: 'true'
    """)
    lab.sim.fault("stockout", where="us-central1-a")
    lab.sim.fault("quota", where="us-central1-b")
    lab.sim.fault("flaky", where="us-east4", times=1)
    summary = lab.ebbtide("run", spec, "--json").json
    tried = [("us-central1-a", "capacity"), ("us-central1-b", "quota"), ("us-east4-a", "exit")]
    assert places(summary) == tried
    assert [attempt["spot"] for attempt in summary["attempts"]] == [True, True, False]
    assert [call["ok"] for call in lab.calls("create")] == [False, False, False, True]
    assert (traces(lab), lab.stacks()) == ([], [])


def test_an_account_wide_quota_and_a_denial_each_stop_after_one_try(lab):
    spec = lab.spec(f"name: job\nresources: [{GCP}, {{{L4}}}]\nrun: 'true'")
    lab.sim.fault("quota", where="gcp", times=1)
    summary = lab.ebbtide("run", spec, "--json", code=3).json
    assert places(summary) == [("us-central1-a", "quota")]
    assert "Ask for more GPUS_ALL_REGIONS quota" in summary["reason"]
    assert summary["cost_usd"] == 0

    lab.sim.fault("denied")
    summary = lab.ebbtide("run", spec, "--json", code=3).json
    assert places(summary) == [("us-central1-a", "error")]
    assert "SERVICE_DISABLED" in summary["reason"]
    assert (traces(lab), summary["cleanup"]) == ([], "clean")


def test_waiting_for_capacity_then_a_machine_with_no_driver(lab):
    resources = f"{{{L4}, zones: [us-central1-b]}}"
    job = GatedJob(lab, resources=resources, wait_for_capacity="10m")
    lab.sim.fault("stockout", times=1)
    lab.sim.fault("no-driver")
    run = lab.ebbtide("run", job.spec, "--json", code=3, env={"EBBTIDE_BOOT_TIMEOUT": "8"})
    assert places(run.json) == [("us-central1-b", "capacity"), ("us-central1-b", "error")]
    assert "nvidia-smi" in run.json["reason"]
    assert (job.children, traces(lab)) == ([], [])


def test_a_spec_that_names_only_gpu_memory_runs_on_the_cheapest_machine_and_then_the_next(lab):
    config = lab.write(
        "config.yaml",
        """
        clouds:
          oci: {compartment: ocid1.compartment.oc1..lab}
          gcp: {project: lab, regions: [us-central1]}
        """,
    )
    lab.env["EBBTIDE_CONFIG"] = str(config)
    spec = lab.spec("name: job\nrun: nvidia-smi -L\nresources: {accelerators: '24GB:1'}")
    cheapest, second = lab.ebbtide("gpus", "24GB:1", "--json").json[:2]

    plan = lab.ebbtide("plan", spec, "--json").json
    first = lab.ebbtide("run", spec, "--json").json
    lab.sim.fault("stockout", where="us-central1")
    moved = lab.ebbtide("run", spec, "--json", "--keep", "1h").json

    assert "GPUs of 24 GB or more, cheapest first" in plan["order_reason"]
    assert plan["candidates"][0]["machine"] == cheapest["machine"] == "g2-standard-4"
    assert [attempt["machine"] for attempt in first["attempts"]] == [cheapest["machine"]]
    assert moved["attempts"][-1]["machine"] == second["machine"] == "VM.GPU.A10.1"

    config.write_text("clouds: {oci: {compartment: ocid1.compartment.oc1..other}} ]")
    assert lab.ebbtide("down", "job", "--json").json["cleanup"] == "clean"
    assert traces(lab) == []
