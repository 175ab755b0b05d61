"""Whole runs on the simulated workspace, through the command line. None starts Spark."""

import signal
from pathlib import Path

from ebbtide.tests.support.databricks import CLUSTER, POOL, VOLUME, runs_of, volume_of
from ebbtide.tests.support.files import holding
from ebbtide.tests.support.lab import until

WAITS = """
    import os, pathlib, time
    pathlib.Path("partial").write_text("so far")
    print("job is up", os.environ.get("TOKEN"))
    time.sleep(900)
"""


def inputs_of(lab, kind):
    return [found["inputs"] for found in lab.sim.resources() if found["type"] == kind]


def results_of(lab):
    return [run["state"].get("result_state") for run in runs_of(lab)]


def test_check_refuses_and_warns(lab):
    spec = lab.spec("""
        name: bad
        resources:
          - cloud: databricks
            instance_type: g5.xlarge
            runtime: 7.3.x-cpu-ml-scala2.12
            autoscale: {min: 1, max: 10}
            pool: {min_idle: 2, max_capacity: 10}
        run: spark-submit job.py
    """)
    text = " ".join(lab.ebbtide("check", spec, code=2).text.split())
    for words in (
        "too small for 10 workers and the driver",
        "is a GPU node",
        "past its end of support",
        "keep billing",
        "python -m MODULE",
    ):
        assert words in text


def test_no_capacity_moves_on_and_a_script_that_raises_runs_once(lab):
    lab.write("job.py", "def load():\n    raise KeyError('no such day')\nload()\n")
    spec = lab.spec("""
        name: etl
        resources:
          - {cloud: databricks, instance_type: i3.xlarge, use_spot: true}
          - {cloud: databricks, instance_type: Standard_NC4as_T4_v3, profile: azure, disk_size: 64}
        run: python job.py
    """)
    lab.sim.fault("stockout", where="i3.xlarge")
    result = lab.ebbtide("run", spec, "--json", code=1)
    report = result.json
    assert [(a["machine"], a["ended_by"]) for a in report["attempts"]] == [
        ("i3.xlarge", "capacity"),
        ("Standard_NC4as_T4_v3", "exit"),
    ]
    assert (report["outcome"], report["cleanup"], report["cost_usd"]) == ("failed", "clean", None)
    assert 'job.py", line 2, in load' in result.stderr
    assert "KeyError: 'no such day'" in report["reason"]
    assert results_of(lab) == ["FAILED"]
    assert lab.left() == []
    assert list(volume_of(lab).iterdir()) == []


def test_one_run_despite_faults_then_scale_and_cancel(lab):
    lab.write("job.py", WAITS)
    spec = lab.spec("""
        name: etl
        resources:
          cloud: databricks
          instance_type: m5.large
          use_spot: true
          autoscale: {min: 1, max: 4}
          spark_conf: {spark.sql.ansi.enabled: false}
          policy: ABC123
          volume: {name: main.ml.raw, location: "s3://lake/raw"}
          price_per_hour: 0.5
        run: python job.py
        outputs: [partial]
        labels: {team: data}
    """)
    lab.sim.fault("lost-reply", where="jobs", times=1)
    lab.sim.fault("flaky", where="jobs", times=3)
    running = lab.start("run", spec, "--json")
    running.until_printed("job is up")

    pools = sorted(inputs_of(lab, POOL), key=lambda pool: pool["instancePoolName"])
    assert [pool["awsAttributes"]["availability"] for pool in pools] == ["SPOT", "ON_DEMAND"]
    assert all(p["customTags"]["team"] == "data" and p["diskSpec"]["diskSize"] for p in pools)
    (cluster,) = inputs_of(lab, CLUSTER)
    assert cluster["driverInstancePoolId"] != cluster["instancePoolId"]
    assert (cluster["dataSecurityMode"], cluster["policyId"]) == ("SINGLE_USER", "ABC123")
    assert cluster["sparkConf"] == {"spark.sql.ansi.enabled": "false"}
    assert cluster["autoterminationMinutes"] == 30
    assert [volume["volumeType"] for volume in inputs_of(lab, VOLUME)] == ["EXTERNAL"]

    lab.ebbtide("scale", "etl", "--min", "3", "--for", "30m")
    assert inputs_of(lab, CLUSTER)[0]["autoscale"] == {"minWorkers": 3, "maxWorkers": 4}
    assert [run["state"]["life_cycle_state"] for run in runs_of(lab)] == ["RUNNING"]

    lab.ebbtide("cancel", "etl", code=None)
    report = running.wait(130).json
    assert (report["outcome"], report["cleanup"]) == ("cancelled", "clean")
    assert report["cost_usd"] > 0
    assert results_of(lab) == ["CANCELED"]
    assert Path(report["outputs"], "partial").read_text() == "so far"
    assert lab.left() == []
    assert list(volume_of(lab, "main.ml.raw").iterdir()) == []


def test_lost_creates_are_adopted_and_the_watchdog_clears_up_after_a_kill(lab):
    lab.write("job.py", WAITS)
    spec = lab.spec("""
        name: etl
        resources: {cloud: databricks, instance_type: i3.xlarge}
        run: python job.py
        secrets: [TOKEN]
        outputs: [partial]
        grace: 1s
    """)
    lab.sim.fault("lost-reply", where="i3.xlarge", times=2)
    running = lab.start("run", spec, env={"TOKEN": "very-s3cret-value"})
    running.until_printed("job is up ***")
    assert (len(lab.calls("create", POOL)), len(lab.calls("create", CLUSTER))) == (1, 1)
    assert holding(lab.folder, "very-s3cret") == []

    running.signal(signal.SIGKILL)
    running.wait()
    until(lambda: not lab.watchdogs(), "the watchdog to finish")
    report = lab.status("etl")
    assert (report["outcome"], report["cleanup"]) == ("interrupted", "clean")
    assert Path(report["outputs"], "partial").exists()
    assert results_of(lab) == ["CANCELED"]
    assert lab.left() == []
    assert list(volume_of(lab).iterdir()) == []


def test_a_kept_cluster_is_restarted_and_moved_to_a_new_pool(lab):
    lab.write("job.py", "import os\nopen(os.environ['EBBTIDE_VOLUME'] + '/count', 'x').close()")
    lab.write(
        "again.py", "import os\nassert os.path.exists(os.environ['EBBTIDE_VOLUME'] + '/count')"
    )
    text = """
        name: dev
        resources: {{cloud: databricks, instance_type: {}, local_ssds: 1}}
        run: python {}
        teardown: never
        keep_for: 1h
    """
    first = lab.ebbtide("run", lab.spec(text.format("n2-standard-4", "job.py")), "--json")
    assert first.json["cleanup"] == "kept"
    assert list(volume_of(lab).glob("_ebb-*/*")) == []
    (cluster,) = lab.sim.get("/api/2.1/clusters/list")["clusters"]
    lab.ebbtide("reap")
    assert lab.billed_machines() == 2
    lab.sim.post("/api/2.1/clusters/delete", {"cluster_id": cluster["cluster_id"]})
    until(lambda: lab.ebbtide("reap") and lab.billed_machines() == 0, "its bill to stop")

    lab.ebbtide("run", lab.spec(text.format("n2-highmem-4", "again.py")))
    assert len(lab.calls("create", CLUSTER)) == 1
    (pool,) = inputs_of(lab, POOL)
    assert pool["nodeTypeId"] == "n2-highmem-4"
    assert pool["gcpAttributes"] == {"gcpAvailability": "ON_DEMAND_GCP", "localSsdCount": 1}

    lab.ebbtide("down", "dev")
    assert lab.left() == []
    assert [path.name for path in volume_of(lab).iterdir()] == ["count"]
