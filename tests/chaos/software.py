"""The jobs of the trials that have a container or a mount, and what those must leave."""

import json
import os
import shutil
from pathlib import Path

from ebbtide.tests.chaos import checkpoints
from ebbtide.tests.support.clouds import RESOURCES
from ebbtide.tests.support.containers import PASSWORD, USER

KINDS = ("container", "mount")
_NEEDED = ("podman", "crun", "docker-registry", "busybox", "fusermount3")
# The file is open until the job ends, so only the flush can take it to the bucket.
_JOB = (
    f"exec 3> ~/out/model; echo weights >&3; {checkpoints.SAVE_IN_SHELL}; "
    "echo working on node 0; sleep 1.5"
)


def why_unavailable():
    if missing := [program for program in _NEEDED if not shutil.which(program)]:
        return f"{', '.join(missing)} not found"
    return "this is not root" if os.geteuid() else None


def write_spec(lab, kind, podman, **fields):
    """Both kinds have a writable mount."""
    spec = {"name": "job", "run": _JOB, **fields}
    spec["mounts"] = {"~/out": {"url": "gs://out", "writable": True}}
    if kind == "container":
        lab.env |= podman.env | {"REGISTRY_PASSWORD": PASSWORD}
        login = {"username": USER, "password": "REGISTRY_PASSWORD"}
        spec["container"] = {
            "image": podman.publish(f"trial-{os.urandom(4).hex()}"),
            "login": login,
        }
    lines = (f"{key}: {json.dumps(value)}\n" for key, value in spec.items())
    return lab.spec(f"resources: {RESOURCES['gcp']}\n{''.join(lines)}")


def check(lab, kind, podman):
    assert str(lab.home / "simulator") not in Path("/proc/self/mounts").read_text()
    if kind == "container":
        assert str(lab.folder) not in podman("ps", "--all", "--format={{.Labels}}")
    if "working" in lab.ebbtide("logs", "job", code=None).stdout:
        assert (lab.home / "simulator/buckets/gs/out/model").read_text() == "weights\n"
