"""Starts and ends the cluster from outside. Nothing on the host is changed but one cgroup."""

import base64
import contextlib
import hashlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
from filelock import FileLock

from ebbtide.infra.local.processes import find_process, is_alive
from ebbtide.tests.cluster import images, install

_NODE = "ebbtide.tests.cluster.node"
_CGROUPS = Path("/sys/fs/cgroup")
_BOOT_TIMEOUT = 300
_INSTEAD = "Or name another cluster, such as kind, in EBBTIDE_SIM_KUBECONFIG."


class ClusterError(Exception):
    pass


def up(folder, serves=True):
    """Boot the cluster unless it runs, and return its kubeconfig. Serving takes TensorFlow."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (_process(folder) and (folder / "ready").exists()):
            _check_host()
            _remove(folder)
            try:
                _boot(folder, serves)
            except BaseException:
                _remove(folder)
                raise
    return folder / "kubeconfig"


def down(folder):
    if folder.exists():
        with FileLock(f"{folder}.lock"):
            _remove(folder)


def add_image(kubeconfig, archive):
    """Put an OCI archive's image on the node."""
    (first,) = _process(kubeconfig.parent).children()
    runtime = install.container_runtime() / "usr/bin/ctr"
    command = [
        "nsenter",
        "-m",
        "-p",
        "-t",
        str(first.pid),
        runtime,
        "-n",
        "k8s.io",
        "images",
        "import",
        "-",
    ]
    done = subprocess.run(command, input=archive, env=first.environ(), capture_output=True)
    assert done.returncode == 0, done.stderr


def _check_host():
    if sys.platform != "linux" or os.geteuid() != 0 or not shutil.which("apt-get"):
        raise ClusterError(f"The test cluster needs root on Debian. Run it there. {_INSTEAD}")
    if not (_CGROUPS / "memory").is_dir():
        raise ClusterError(f"The test cluster needs a host with cgroup v1. {_INSTEAD}")


def _boot(folder, serves):
    programs, runtime, python = (
        install.kubernetes(),
        install.container_runtime(),
        install.tensorflow() if serves else None,
    )
    folder.mkdir(mode=0o700)
    (folder / "cgroups").write_text("")
    images.write(folder, runtime / "bin/busybox", python)
    folders = [programs, *(runtime / sub for sub in ("bin", "sbin", "usr/bin", "usr/sbin"))]
    libraries = [*runtime.glob("usr/lib/*-linux-gnu"), *runtime.glob("lib/*-linux-gnu")]
    environment = {
        "PATH": ":".join(map(str, [*folders, "/usr/sbin:/usr/bin:/sbin:/bin"])),
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
        "HOME": str(folder),
        "KUBECONFIG": str(folder / "inside.kubeconfig"),
        "CNI_PATH": str(runtime / "usr/lib/cni"),
        "GOGC": "400",
    }
    cgroups = _make_cgroups(folder)
    # The node accepts on this socket, which stays in the host's network: the one way in.
    with socket.create_server(("127.0.0.1", 0)) as door, (folder / "node.log").open("w") as log:
        _write_credentials(folder, door.getsockname()[1])
        join = 'for d in "${@:2:$1}"; do echo $$ > "$d/cgroup.procs"; done; exec "${@:$1+2}"'
        isolate = ["unshare", "-nmpuiCf", "--mount-proc", "--kill-child"]
        node = [sys.executable, "-m", _NODE, str(door.fileno())]
        process = subprocess.Popen(
            ["bash", "-ec", join, "-", str(len(cgroups)), *cgroups, *isolate, *node],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[door.fileno()],
            start_new_session=True,
        )
    (folder / "pid").write_text(str(process.pid))
    give_up = time.monotonic() + _BOOT_TIMEOUT
    while not (folder / "ready").exists():
        if process.poll() is not None or time.monotonic() > give_up:
            raise ClusterError(f"The test cluster did not boot.\n{_last_words(folder)}")
        time.sleep(0.2)


def _make_cgroups(folder):
    """One below the caller's own in each hierarchy, so that the caller's limits still apply."""
    name = f"ebbtide-cluster-{hashlib.sha256(bytes(folder)).hexdigest()[:8]}"
    made = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        parent = _CGROUPS / (controller.removeprefix("name=") or "unified") / path.lstrip("/")
        if not parent.is_dir():
            continue
        made.append(parent / name)
        (folder / "cgroups").write_text("\n".join(map(str, made)))
        made[-1].mkdir(exist_ok=True)
        if "cpu" in controller.split(","):
            # By default, all of its processes together weigh as much as one process outside.
            (made[-1] / "cpu.shares").write_text("3072")
        if controller == "cpuset":
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (made[-1] / setting).write_text((parent / setting).read_text())
    return made


def _write_credentials(folder, port):
    for command in (
        "ecparam -name prime256v1 -genkey -noout -out accounts.key",
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365 -keyout "
        "tls.key -out tls.crt -subj /CN=ebbtide -addext subjectAltName=IP:127.0.0.1,IP:10.96.0.1",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    authority = base64.b64encode((folder / "tls.crt").read_bytes()).decode()
    for file, at in (("kubeconfig", port), ("inside.kubeconfig", 6443)):
        cluster = {"server": f"https://127.0.0.1:{at}", "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        }
        (folder / file).write_text(json.dumps(config))


def _process(folder):
    try:
        process = find_process(int((folder / "pid").read_text()), _NODE)
        return process if process and process.cwd() == str(folder.resolve()) else None
    except (FileNotFoundError, psutil.Error):
        return None


def _remove(folder):
    if not folder.exists():
        return
    if not (folder / "cgroups").exists() and any(folder.iterdir()):
        raise ClusterError(f"{folder} holds something other than a test cluster. Name another.")
    if process := _process(folder):
        # The end of a namespace's first process takes every pod, mount and interface with it.
        family = [*process.children(), process]
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        while any(map(is_alive, family)):
            time.sleep(0.1)
    for record in folder.glob("cgroups"):
        for cgroup in record.read_text().splitlines():
            _remove_cgroup(cgroup)
    shutil.rmtree(folder)


def _remove_cgroup(cgroup):
    give_up = time.monotonic() + 60
    while os.path.exists(cgroup):
        try:
            for path, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(path)
        except OSError:
            if time.monotonic() > give_up:
                raise
            time.sleep(0.2)


def _last_words(folder):
    return "\n".join(
        f"{log.name}: {line[:300]}"
        for log in sorted(folder.glob("*.log"))
        for line in log.read_text(errors="replace").splitlines()[-5:]
    )
