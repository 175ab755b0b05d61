"""Training on a real Kubernetes node, as a user who has only the documented Role."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

from ebbtide.tests.chaos.trials import draw, run_trial
from ebbtide.tests.cluster import host, images
from ebbtide.tests.support import contract, terraform
from ebbtide.tests.support.clouds import traces
from ebbtide.tests.support.containers import PASSWORD, USER
from ebbtide.tests.support.ddp import stalling_example
from ebbtide.tests.support.files import matching
from ebbtide.tests.support.pods import Tenant
from ebbtide.tests.support.processes import signal_all
from ebbtide.tests.support.seaweed import WRITER

pytestmark = pytest.mark.xdist_group("training-cluster")

TOKEN = "made-up-token-for-pods"
WAITS = "echo waiting; until [ -e ~/gate ]; do sleep 0.3; done"


@pytest.fixture
def team(lab, cluster):
    with contextlib.closing(Tenant(lab, cluster)) as tenant:
        yield tenant


@pytest.fixture(scope="module")
def compiled():
    """Pods see the packages read-only, and would otherwise compile them at each start."""
    modules = "sklearn.datasets, sklearn.neural_network, torch.distributed.run, torch._dynamo"
    subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)


def test_the_demo_trains_fetches_and_leaves_nothing(lab, cluster, compiled):
    env = {"EBBTIDE_SIM_KUBECONFIG": str(cluster.kubeconfig)}
    demo = lab.start(
        "-m", "ebbtide.tests.cluster.demo_kubernetes", program=[sys.executable], env=env
    )
    text = demo.wait(0).text
    assert float(re.search(r"held-out accuracy: ([\d.]+)", text)[1]) > 0.95
    assert re.search(r"model.pkl has [\d,]{6,} bytes", text)


def test_the_contract_of_every_cloud(lab, team):
    team.claim("lab", lab.folder)
    contract.a_lost_create_a_dead_flow_and_failing_deletes(
        lab,
        "kubernetes",
        lambda: team.allow_deletes(False),
        lambda: team.allow_deletes(True),
        resources=json.dumps(team.resources(price_per_hour=2)),
        container=images.PYTHON,
        mounts=json.dumps({str(lab.folder): {"url": "pvc://lab", "writable": True}}),
    )
    team.until_empty()


def test_torchrun_survives_the_eviction_of_rank_1(lab, team, compiled):
    stalling_example(lab.project)
    settings = {"resources": json.dumps(team.resources()), "container": images.PYTHON}
    settings |= {"checkpoint_every": "200ms", "setup": "true"}
    spec = lab.project / "ebbtide.yaml"
    spec.write_text(spec.read_text().replace('"$GPUS_PER_NODE"', "1"))

    started = lab.start("run", spec, "--json", *(f"--set={k}={v}" for k, v in settings.items()))
    started.until_printed("epoch 4: loss", times=2)
    started.until(lambda: matching(lab.home, "simulated/**/checkpoints/**/*.json"), "a checkpoint")
    (job,), (service,) = team.kubectl.get("jobs"), team.kubectl.get("services")
    assert (job["spec"]["completionMode"], service["spec"]["clusterIP"]) == ("Indexed", "None")
    name = job["metadata"]["name"]
    found = team.shell(
        f"python3 -c 'import socket; print(socket.gethostbyname(\"{name}-0.{name}\"))'", 1
    )
    assert found.strip() == team.pod(0)["status"]["podIP"]
    team.evict(1)
    result = started.wait(0)

    run = result.json
    assert [attempt["ended_by"] for attempt in run["attempts"]] == ["preempted", "exit"]
    assert "was evicted" in result.text
    assert result.text.count("going on after epoch") == 2
    assert result.text.count("epoch 1: loss") == 2, "once on each rank, and never again"
    metrics = json.loads(Path(run["outputs"], "results/metrics.json").read_text())
    assert (metrics["world_size"], metrics["accuracy"] > 0.95) == (2, True)
    assert traces(lab) == []
    team.until_empty()


def test_a_kept_pod_gives_all_that_a_machine_does_and_outlasts_its_api_server(lab, team):
    team.claim("data", data := lab.folder / "claim")
    (data / "images").mkdir()
    (data / "images/cat").write_text("from the claim\n")
    (lab.folder / "input").write_bytes(blob := os.urandom(12 << 20))
    lab.env |= {"TOKEN": TOKEN, "REGISTRY_PASSWORD": PASSWORD}
    script = """
        echo "$TOKEN $GREETING rank $NODE_RANK of $NUM_NODES as $(id -u)"; cat set-up pictures/cat
        cp big copy; echo '{"loss": 0.5}' > metrics.json
        python3 -m http.server 8123 2>/dev/null >&2 & echo serving
        n=0; until [ -e ~/gate ]; do echo "line $((n += 1))"; sleep 0.2; done
        echo "last $n"; kill $!
    """
    spec = team.spec(
        script,
        resources={"memory": 0.5, "tolerations": "team=ml:NoSchedule", "queue": "research"},
        container={
            "image": images.PYTHON,
            "login": {"username": USER, "password": "REGISTRY_PASSWORD"},
        },
        setup="echo from setup > set-up",
        envs={"GREETING": "$(hello)"},
        secrets=["TOKEN"],
        inputs={"big": str(lab.folder / "input")},
        mounts={"pictures": "pvc://data/images"},
        outputs=["copy"],
        metrics="metrics.json",
        ports=[8123],
        teardown="never",
        keep_for="1h",
    )
    assert "allows all that a job needs" in lab.ebbtide("doctor", spec, code=None).stdout
    run = lab.start("run", spec, "--json")
    run.until_printed("line 9")
    url = re.search(r"Port 8123 is at (http://localhost:\d+)", run.text)[1]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/copy") as answer:
        assert answer.read() == blob
    visit = lab.ebbtide("ssh", "job", "--", "cat set-up; echo $NUM_NODES >&2; exit 7", code=7)
    assert (visit.stdout, visit.stderr) == ("from setup\n", "1\n")
    (job,), (login,) = team.kubectl.get("jobs"), team.kubectl.get("secrets")
    assert job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "research"
    assert team.pod()["spec"]["imagePullSecrets"] == [{"name": login["metadata"]["name"]}]
    assert login["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
    seen = team.kubectl("get", "jobs,pods,services", "-o", "json")
    seen += team.shell(f"grep -rlF -e {TOKEN} ~ || true")

    team.gate.shut()
    time.sleep(60)
    team.gate.open()
    run.until_printed("Reconnected to")
    team.shell("touch ~/gate")
    result = run.wait(0)

    log = lab.ebbtide("logs", "job").stdout
    assert "*** $(hello) rank 0 of 1 as 1000\nfrom setup\nfrom the claim\n" in log
    last = int(re.search(r"last (\d+)", log)[1])
    assert re.findall(r"line (\d+)", log) == [str(n) for n in range(1, last + 1)]
    assert Path(result.json["outputs"], "copy").read_bytes() == blob
    assert (result.json["metrics"], result.json["cleanup"]) == ({"loss": 0.5}, "kept")
    stored = [path.read_bytes() for path in (lab.home / "simulated").rglob("*") if path.is_file()]
    for secret in (TOKEN, PASSWORD, login["data"][".dockerconfigjson"]):
        assert secret not in seen + result.text
        assert not any(secret.encode() in content for content in stored)

    assert "from setup" in lab.ebbtide("exec", "job", "--", "cat set-up").text
    (same,) = team.kubectl.get("jobs")
    assert same["metadata"]["uid"] == job["metadata"]["uid"]
    assert same["spec"]["activeDeadlineSeconds"] > job["spec"]["activeDeadlineSeconds"]
    assert lab.ebbtide("down", "job", "--json").json["cleanup"] == "clean"
    team.until_empty()


def test_with_every_process_dead_the_cluster_saves_the_results_and_empties_itself(
    lab, team, seaweed
):
    place = seaweed.at(os.urandom(4).hex())
    lab.env |= WRITER | {"EBBTIDE_SIM_S3_ENDPOINT": seaweed.endpoint}
    script = "mkdir results; trap 'echo last words > results/note; exit 1' TERM; " + WAITS
    spec = team.spec(
        script,
        storage=place.url,
        secrets=list(WRITER),
        outputs=["results"],
        max_duration="1h",
        grace="5s",
    )
    run = lab.start("run", spec)
    run.until_printed("✓ start the pods")
    with team.reaching(seaweed.port):
        run.until_printed("waiting")
        signal_all(lab.watchdogs(), signal.SIGKILL)
        run.signal(signal.SIGKILL)
        run.wait()
        (job,) = team.kubectl.get("jobs")
        # The limit, stop_timeout, grace, schedule_timeout, and three of the simulator's boot times.
        assert 0 <= job["spec"]["activeDeadlineSeconds"] - (3600 + 30 + 5 + 600 + 270) + 60 < 70
        assert job["spec"]["ttlSecondsAfterFinished"] == 60
        sooner = {"spec": {"activeDeadlineSeconds": 1, "ttlSecondsAfterFinished": 1}}
        team.kubectl("patch", "job", job["metadata"]["name"], "-p", json.dumps(sooner))
        team.until_empty()
    assert not lab.watchdogs()
    run_id = lab.status("job")["id"]
    assert place.read(f"{run_id}/outputs/results/note") == b"last words\n"
    assert lab.ebbtide("down", "job", "--json", code=None).json["cleanup"] == "clean"


def test_a_job_that_the_cluster_cannot_place_goes_on_on_a_machine(lab, team, cluster, podman):
    # With a tag, since a kubelet pulls `latest` again at each start.
    image = podman.publish(f"trainer-{os.urandom(4).hex()}:1")
    host.add_image(cluster.kubeconfig, images.python_image(image))
    lab.env |= podman.env | {"REGISTRY_PASSWORD": PASSWORD}
    pods = team.resources(schedule_timeout="5s", node_selector={team.name: "welcome"})
    machine = {"cloud": "gcp", "project": "lab", "regions": "us-central1"}
    script = """
        if [ -e state/step ]; then cat state/step; exit; fi
        trap 'echo saved in a pod > state/step; exit' TERM; echo waiting; sleep 900 & wait
    """
    spec = {
        "name": "job",
        "resources": [team.resources(schedule_timeout="3s", accelerators="H100:8"), pods, machine],
        "container": {"image": image, "login": {"username": USER, "password": "REGISTRY_PASSWORD"}},
        "run": script,
        "checkpoints": "state",
    }
    cluster("label", "nodes", "--all", f"{team.name}=welcome")
    run = lab.start("run", lab.spec(json.dumps(spec)), "--json")
    run.until_printed("waiting\n")
    cluster("label", "nodes", "--all", f"{team.name}-")
    team.kubectl("delete", "pods", "--all", "--wait=false")
    result = run.wait(0)

    attempts = [(each["cloud"], each["ended_by"]) for each in result.json["attempts"]]
    full, lost = ("kubernetes", "capacity"), ("kubernetes", "preempted")
    assert attempts == [full, lost, full, full, ("gcp", "exit")]
    assert "0/1 nodes are available" in result.text
    assert "saved in a pod" in result.text
    assert traces(lab) == []
    team.until_empty()


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"container": images.NO_PYTHON}, 3, "cannot run a job: it has no python3"),
        ({"container": "localhost:1/missing:1"}, 3, "could not pull localhost:1/missing:1"),
        ({"resources": {"run_as_user": 0}}, 3, "violates PodSecurity"),
        ({"resources": {"memory": "200MB"}}, 1, "ran out of memory"),
    ],
)
def test_what_goes_wrong_is_named(lab, team, fields, code, words):
    spec = team.spec("python3 -c 'b\"x\" * 2**30'", **fields)
    summary = lab.ebbtide("run", spec, "--json", code=code).json
    assert words in summary["reason"]
    assert (summary["cleanup"], len(summary["attempts"])) == ("clean", 1)
    team.until_empty()


def test_a_sweep_on_gke_builds_one_cluster_and_leaves_nothing(lab, cluster):
    lab.env["EBBTIDE_SIM_KUBECONFIG"] = str(cluster.kubeconfig)
    resources = {"cloud": "gke", "project": "lab", "accelerators": "L4:1", "use_spot": True}
    trial = {
        "name": "trial",
        "resources": resources | {"namespace": f"sweep-{os.urandom(3).hex()}"},
        "container": images.LOCAL_PYTHON,
        "num_nodes": 2,
        "run": 'nvidia-smi -L; sleep 2; echo "{\\"score\\": $N}" > metrics.json',
        "metrics": "metrics.json",
        "storage": "gs://results/runs",
    }
    sweep = {"kind": "sweep", "name": "wide", "spec": trial, "matrix": {"envs.N": [1, 2]}}
    sweep |= {"max_parallel": 1, "best": {"metric": "score", "goal": "max"}}
    run = lab.start("run", lab.spec(json.dumps(sweep)), "--json")
    held = run.until(
        lambda: lab.calls("create", "kubernetes:core/v1:Service") and lab.left(), every=0.5
    )
    summary = run.wait(0).json

    assert terraform.validate(held) == []
    inputs = {
        found["name"]: found["inputs"] for found in held if found["type"].endswith(":NodePool")
    }
    system, pool = (inputs[name] for name in sorted(inputs, key=len, reverse=True))
    assert (pool["initialNodeCount"], pool["autoscaling"]["totalMaxNodeCount"]) == (0, 2)
    assert (pool["nodeConfig"]["spot"], system["nodeConfig"]["spot"]) == (True, False)
    (grant,) = (found["inputs"] for found in held if found["type"].endswith(":BucketIAMMember"))
    assert grant["member"].startswith(
        f"serviceAccount:lab.svc.id.goog[{trial['resources']['namespace']}/"
    )
    assert len(lab.calls("create", "gcp:container/cluster:Cluster")) == 1
    best = lab.status(summary["best"])
    assert (best["metrics"], best["gpu_utilization"] > 0, best["cost_usd"] > 0) == (
        {"score": 2},
        True,
        True,
    )
    assert "GPU 0: NVIDIA L4" in lab.ebbtide("logs", best["id"]).stdout
    assert traces(lab) == []


@pytest.mark.parametrize("trial", draw(seed=2026, count=1, clouds=["pods"]), ids=str)
def test_a_sample_of_the_chaos_trials(lab, cluster, trial):
    assert run_trial(lab, trial, cluster)["outcome"] in ("succeeded", "cancelled", "interrupted")
