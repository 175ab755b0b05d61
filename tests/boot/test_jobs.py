"""ebbtide's start-up scripts and supervisor, under a real systemd, logind, cloud-init and apt."""

import contextlib
import json

from ebbtide.infra.fleet import NodeState
from ebbtide.infra.gcp.startup import startup_script
from ebbtide.jobs.ssh.channel import ConnectionLostError, RemoteError
from ebbtide.tests.boot.machine import wait_for
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.seaweed import WRITER

# As an unattended upgrade does, it holds apt's lock long after the boot.
SLOW_STARTUP = """\
systemd-run --unit=upgrade python3 -c '
import fcntl, time
fcntl.lockf(lock := open("/var/lib/dpkg/lock-frontend", "w"), fcntl.LOCK_EX)
time.sleep(3600)'
until [ -e /run/finish-startup ]; do sleep 0.2; done
touch /run/started-up
"""
INSTALL = """\
mkdir -p tool/DEBIAN
printf 'Package: tool\\nVersion: 1\\nArchitecture: all\\nMaintainer: x\\nDescription: x\\n' \\
  > tool/DEBIAN/control
dpkg-deb --build tool
sudo apt-get install -y ./tool.deb
"""
SURVIVES = """\
test -e /run/started-up
dpkg-query --show tool
echo "open files: $(ulimit -n)"
echo kept > /dev/shm/batch
echo training
until [ -e go ]; do sleep 0.2; done
cat /dev/shm/batch
"""
SAVES_WHEN_STOPPED = """\
import signal, sys, time

def save(*_):
    with open("ckpt/state", "w") as file:
        for word in ("saved", "slowly"):
            print(word, end=" ", file=file, flush=True)
            time.sleep(1)
    sys.exit(0)

signal.signal(signal.SIGTERM, save)
print("training", flush=True)
time.sleep(3600)
"""


def gce_script(own=None):
    return startup_script(own, has_gpus=False, attached_gpu=None)


def test_a_job_outlasts_the_startup_script_a_held_apt_lock_and_its_ssh_connection(site):
    machine = site.boot(startup_script=gce_script(SLOW_STARTUP))
    run = site.run(setup=INSTALL, run=SURVIVES).begin()

    wait_for(run, "its start-up script has not finished")
    until(lambda: machine.shell("systemctl is-active upgrade || true") == "active\n", timeout=900)
    assert run.text() == ""
    machine.shell("sudo touch /run/finish-startup")

    wait_for(run, "Waiting for cache lock")
    machine.shell("sudo systemctl stop upgrade")

    wait_for(run, "training")
    run.abandon()
    with contextlib.suppress(ConnectionLostError, RemoteError):
        machine.shell("pkill -KILL -u $USER -x sshd")
    # logind removes a user's shared memory 10 s after the last login has ended.
    machine.shell(
        "sudo systemd-run --on-active=25 --timer-property=AccuracySec=1 touch $HOME/workdir/go"
    )
    run.pause(25)

    assert run.finish().succeeded, run.text()
    assert run.text().endswith("training\nkept\n")
    assert "tool\t1\n" in run.text()
    assert int(run.text().partition("open files: ")[2].split()[0]) > 1024


def test_on_the_power_button_the_save_that_sigterm_prompts_reaches_the_bucket(site, seaweed, place):
    machine = site.boot(startup_script=gce_script(), services=[seaweed.port])
    (site.code / "job.py").write_text(SAVES_WHEN_STOPPED)
    run = site.run(run="python job.py", checkpoints="ckpt", storage=place.url, secrets=list(WRITER))
    run.values = WRITER
    wait_for(run.begin(), "training")
    run.abandon()

    machine.press_power_button()
    until(lambda: machine.fate is NodeState.PREEMPTED, "the machine to power off")

    store = place.at("job-1/checkpoints/node-0")
    manifest = json.loads(store.read(f"manifests/{max(store.at('manifests').sizes())}"))
    assert store.read(f"blobs/{manifest['entries']['state']['sha256']}") == b"saved slowly "
    assert manifest["doubt"] is None
