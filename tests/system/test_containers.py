"""Jobs in containers, with real podman and a real registry that wants a password."""

import json
import signal
from pathlib import Path

import psutil
import pytest

from ebbtide.tests.chaos.trials import Trial, run_trial
from ebbtide.tests.support.clouds import RESOURCES, traces
from ebbtide.tests.support.containers import PASSWORD, USER
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.ports import free_port

pytestmark = pytest.mark.xdist_group("containers")

TOKEN = "made-up-token-for-the-job"


@pytest.fixture(scope="session")
def image(podman):
    """It has no Python, bash or sshd, a user other than root, and an entry point that fails."""
    return podman.publish(
        "team/trainer:1", "USER 1234", 'ENTRYPOINT ["/bin/false"]', "ENV BAKED=in"
    )


@pytest.fixture
def job(lab, podman, image):
    lab.env |= podman.env | {"REGISTRY_PASSWORD": PASSWORD, "JOB_TOKEN": TOKEN}

    def job(run, cloud="gcp", image=image, **fields):
        container = {"image": image, "login": {"username": USER, "password": "REGISTRY_PASSWORD"}}
        spec = {"name": "job", "container": container, "run": run, **fields}
        lines = (f"{key}: {json.dumps(value)}\n" for key, value in spec.items())
        return lab.spec(f"resources: {RESOURCES[cloud]}\n{''.join(lines)}")

    yield job
    lab.close()
    podman("rm", "--all", "--force", "--time=0")


def commands_holding(text):
    lines = (
        " ".join(process.info["cmdline"] or []) for process in psutil.process_iter(["cmdline"])
    )
    return [line for line in lines if text in line]


def engine_processes(podman):
    return commands_holding(str(podman.folder / "store"))


def test_a_job_trains_is_preempted_resumes_and_leaves_nothing(lab, job, podman):
    run = """
    trap 'echo $step > ckpt/step; echo saved $step; exit 0' TERM
    step=$(cat ckpt/step 2>/dev/null || echo 0)
    echo "from $step as $(id -u) with $(cat /installed), $BAKED, $JOB_TOKEN, [$REGISTRY_PASSWORD]"
    setsid env -i sleep 86461 &
    while [ $EBBTIDE_ATTEMPT = 1 ]; do step=$((step + 1)); echo step $step; sleep 0.3; done
    mkdir out; (umask 077; echo $step > out/model); echo '{"loss": 0.5}' > metrics.json
    """
    fields = {"checkpoints": "ckpt", "outputs": ["out"], "metrics": "metrics.json"}
    spec = job(run, setup="echo tool > /installed", secrets=["JOB_TOKEN"], **fields)
    started = lab.start("run", spec, "--json")
    started.until_printed("step 3")

    assert commands_holding(TOKEN) == commands_holding(PASSWORD) == []
    assert podman.files_holding(TOKEN, PASSWORD) == []
    assert len(podman.containers()) == 1 and commands_holding("sleep 86461")
    lab.ebbtide("sim", "preempt", "--notice", "20")
    result = started.wait(0)

    summary, saved = result.json, result.stderr.partition("saved ")[2].split()[0]
    assert len(summary["attempts"]) == 2 and summary["metrics"] == {"loss": 0.5}
    assert f"from {saved} as 0 with tool, in, ***, []" in result.stderr
    assert Path(summary["outputs"], "out/model").read_text() == f"{saved}\n"
    assert "Pulled 127.0.0.1" in result.stderr
    assert any("sleep 86461` still ran" in warning for warning in summary["warnings"])
    assert traces(lab) == podman.containers() == commands_holding("sleep 86461") == []
    until(lambda: not engine_processes(podman), "podman's monitors to end", 30)
    assert podman.files_holding(TOKEN, PASSWORD) == []


def test_a_shutdown_with_no_notice_signals_the_job_once(lab, job):
    run = """
    [ $EBBTIDE_ATTEMPT = 1 ] || exec echo "signals: $(cat ckpt/signals)"
    trap 'printf x >> ckpt/signals' TERM
    echo ready
    until [ -e ckpt/signals ]; do sleep 0.1 || true; done
    sleep 1.5
    """
    bucket = {"checkpoints": "ckpt", "storage": "gs://results/runs"}
    started = lab.start("run", job(run, **bucket))
    started.until_printed("ready")

    lab.ebbtide("sim", "preempt", "--notice", "0")

    assert "signals: x\n" in started.wait(0).text


def test_two_nodes_talk_from_inside_their_containers(lab, job, podman):
    run = """
    if [ $NODE_RANK = 0 ]; then
      nc -l -p $MASTER_PORT > heard
    else
      until echo "rank $NODE_RANK of $NUM_NODES" | nc $MASTER_ADDR $MASTER_PORT; do sleep 0.2; done
    fi
    """
    summary = lab.ebbtide("run", job(run, "oci", num_nodes=2, outputs=["heard"]), "--json").json

    assert Path(summary["outputs"], "heard").read_text() == "rank 1 of 2\n"
    assert traces(lab) == podman.containers() == []


def test_a_cancel_reaches_the_handler_in_an_image_with_only_a_shell(lab, job, podman):
    bare = podman.publish("bare", programs=["sh=dash"], applets=False)
    run = "trap 'echo by the handler > last; exit 0' TERM; echo ready; while :; do :; done"
    started = lab.start("run", job(run, "oci-pool", bare, outputs=["last"]), "--json")
    started.until_printed("ready")

    started.signal(signal.SIGINT)

    summary = started.wait(130).json
    assert Path(summary["outputs"], "last").read_text() == "by the handler\n"
    assert traces(lab) == podman.containers() == []


def test_a_kept_machine_keeps_its_container_for_exec_and_ssh(lab, job, podman):
    with_bash = podman.publish("with-bash", "ENV HOME=/home/ray", programs=["bash"])
    kept = {"teardown": "never", "keep_for": "1h", "envs": {"GREETING": "it's $HOME"}}
    setup = "echo set up >> /installed"
    spec = job("false | cat", image=with_bash, setup=setup, links={"/data": "corpus"}, **kept)
    lab.write("corpus/text", "words")
    assert "run exited 1" in lab.ebbtide("run", spec, code=1).text

    line = 'cat /installed /data/text ~/workdir/corpus/text; echo " $GREETING $HOME"'
    assert (
        lab.ebbtide("ssh", "job", "--", line).stdout == "set up\nwordswords it's $HOME /home/ray\n"
    )
    assert lab.ebbtide("ssh", "job", "--host", "--", "test -e /installed", code=None).code == 1
    lab.ebbtide("ssh", "job", "--", "setsid sleep 86462 >/dev/null 2>&1 &")
    again = lab.ebbtide("exec", "job", "--", "setsid sleep 86463 & cat /installed | wc -l").text
    assert "Skipped setup" in again and "Pulled" not in again and "1\n" in again
    assert commands_holding("sleep 86462") and not commands_holding("sleep 86463")

    lab.ebbtide(
        "run",
        spec,
        "--set",
        "container=null",
        "--set",
        "links=null",
        "--set",
        "setup=true",
        "--set",
        "run=true",
    )
    assert podman.containers() == commands_holding("sleep 86462") == []
    lab.ebbtide("down", "job")


def test_a_typo_or_a_wrong_password_costs_nothing(lab, job, image):
    def refusal(spec, **env):
        return " ".join(lab.ebbtide("run", spec, code=2, env=env).text.split())

    assert f"there is no {image}1. Check the name and the tag" in refusal(
        job("true", image=f"{image}1")
    )
    said = refusal(job("true"), REGISTRY_PASSWORD="mistyped-password")
    assert f"refuses {USER} this image" in said and "mistyped" not in said
    assert "is private, or does not exist" in refusal(job("true", container=image))
    assert "REGISTRY_PASSWORD is not set" in refusal(job("true"), REGISTRY_PASSWORD=None)
    assert "docker or podman, and neither answers" in refusal(
        job("true"), CONTAINERS_CONF="/absent"
    )
    assert not lab.sim.calls()


def test_a_registry_that_the_worker_cannot_reach_draws_a_warning_and_the_pull_is_retried(lab, job):
    spec = job("true", image=f"127.0.0.1:{free_port()}/far:1")

    result = lab.ebbtide("run", spec, "--json", code=1, env={"EBBTIDE_BOOT_TIMEOUT": "30"})

    assert "this worker could not ask 127.0.0.1" in result.json["warnings"][0]
    assert "Trying again: Could not pull" in result.stderr
    assert "connection refused" in result.json["reason"]
    assert traces(lab) == []


def test_an_image_with_no_shell_is_named_as_the_cause(lab, job, podman):
    empty = podman.publish("empty", applets=False)

    summary = lab.ebbtide("run", job("true", image=empty), "--json", code=1).json

    assert "The image needs a shell" in summary["reason"]
    assert traces(lab) == podman.containers() == []


@pytest.mark.parametrize("blow", ["INT", "KILL with Pulumi and watchdog"])
def test_a_struck_run_leaves_no_container_and_has_flushed_its_mount(lab, podman, blow):
    trial = Trial("container", ("printed", "working"), blow, 0)

    assert run_trial(lab, trial, podman=podman)["cleanup"] == "clean"
