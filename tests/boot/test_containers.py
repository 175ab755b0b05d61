"""A container under real Docker, for a login user who is not root, and through a shutdown."""

import contextlib
import json

from ebbtide.infra.fleet import NodeState
from ebbtide.infra.gcp.startup import startup_script
from ebbtide.tests.boot.machine import SERVICES, wait_for
from ebbtide.tests.support.containers import PASSWORD, USER, Podman
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.seaweed import WRITER

TOKEN = "made-up-token-for-the-job"
AS_ROOT = """\
echo "$(id -u) $(cat /installed /data/text) $JOB_TOKEN"
setsid env -i sleep 86471 &
(umask 077; mkdir private; echo weights > private/model)
echo last > /out/file
"""
SAVES_WHEN_STOPPED = """\
trap 'exec 3> ckpt/state; printf "saved " >&3; sleep 11; echo slowly >&3; exit 0' TERM
echo training
sleep 3600 & wait
"""


def test_docker_runs_a_job_hands_its_files_back_and_lets_it_save_at_a_shutdown(
    site, seaweed, place
):
    with contextlib.closing(Podman()) as podman:
        podman.publish("trainer", "USER 1234", 'ENTRYPOINT ["/bin/false"]')
        registry = f"{SERVICES}:{podman.port}"
        trust = f"mkdir -p /etc/docker; echo '{json.dumps({'insecure-registries': [registry]})}'"
        # A cloud resolves its machines' names. Without that, sudo complains into the job's log.
        own = f'{trust} > /etc/docker/daemon.json; echo "127.0.1.1 $(hostname)" >> /etc/hosts'
        script = startup_script(own, has_gpus=False, attached_gpu=None)
        machine = site.boot(startup_script=script, services=[seaweed.port, podman.port])
        login = {"username": USER, "password": "REGISTRY_PASSWORD"}
        container = {"image": f"{registry}/trainer", "login": login}
        place.write("in/text", b"words\n")
        mounts = {"/data": f"{place.url}/in", "/out": {"url": f"{place.url}/out", "writable": True}}

        def job(name, **fields):
            run = site.run(name, secrets=[*WRITER, "JOB_TOKEN"], **fields)
            run.values = WRITER | {"JOB_TOKEN": TOKEN, "REGISTRY_PASSWORD": PASSWORD}
            return run

        fields = {"container": container, "mounts": mounts, "outputs": ["private"]}
        first = job("job-1", setup="echo tool > /installed", run=AS_ROOT, **fields)
        ending = first.finish()
        assert ending.succeeded, (ending, first.text(), first.said)
        assert first.text() == "0 tool\nwords ***\n" and first.told("sleep 86471` still ran")
        assert (first.outputs / "private/model").read_text() == "weights\n"
        assert place.read("out/file") == b"last\n"
        engines = "/var/lib/docker/containers /var/lib/containerd /run/containerd /run/docker /root"
        search = (
            f"sudo grep -rlF -D skip -e {TOKEN} -e {PASSWORD} -e auths {engines} ~/.ebbtide/*.json"
        )
        assert machine.shell(f"{search}; pgrep -x sleep; true") == ""

        second = job("job-2", run="rm -r private; cat /data/text", mounts=mounts)
        assert second.finish().succeeded and second.text() == "words\n", second.said
        assert machine.shell("sudo docker ps -aq") == ""

        fields = {"container": container, "checkpoints": "ckpt", "storage": place.url}
        third = job("job-3", run=SAVES_WHEN_STOPPED, **fields)
        wait_for(third.begin(), "training")
        third.abandon()
        machine.press_power_button()
        until(lambda: machine.fate is NodeState.PREEMPTED, "the machine to power off")

    store = place.at("job-3/checkpoints/node-0")
    manifest = json.loads(store.read(f"manifests/{max(store.at('manifests').sizes())}"))
    assert store.read(f"blobs/{manifest['entries']['state']['sha256']}") == b"saved slowly\n"
    assert manifest["doubt"] is None
