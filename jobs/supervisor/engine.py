"""The machine's container engine: finding or installing it, and pulling an image with it."""

from __future__ import annotations

import base64
import contextlib
import glob
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from . import host, programs
from .programs import Pause, ProgramError

_NOTE_EVERY = 10
# Docker's, and then podman's.
_LAYER_SEEN = re.compile(r"(\w{12}): (?:Pulling fs layer|Already exists)|Copying blob (\S+)")
_LAYER_DONE = re.compile(r"(\w{12}): (?:Pull complete|Already exists)")

INSTALL_DOCKER = """\
if has apt-get; then
  # Docker starts no container without AppArmor's parser, which its package only recommends.
  add docker.io apparmor
else
  retry curl -fsSL -o /etc/yum.repos.d/docker-ce.repo \\
    https://download.docker.com/linux/centos/docker-ce.repo
  retry add docker-ce docker-ce-cli containerd.io
fi
"""
START_DOCKER = "systemctl enable --now docker\n"
INSTALL_TOOLKIT = """\
site=https://nvidia.github.io/libnvidia-container
# GPU images often know the package already, in a version that fits their driver.
if ! add nvidia-container-toolkit; then
  if has apt-get; then
    key=/usr/share/keyrings/nvidia-container-toolkit.asc
    retry curl -fsSL -o "$key" "$site/gpgkey"
    echo "deb [signed-by=$key] $site/stable/deb/$(dpkg --print-architecture) /" \\
      > /etc/apt/sources.list.d/nvidia-container-toolkit.list
  else
    retry curl -fsSL -o /etc/yum.repos.d/nvidia-container-toolkit.repo \\
      "$site/stable/rpm/nvidia-container-toolkit.repo"
  fi
  retry add nvidia-container-toolkit
fi
"""
CONFIGURE_DOCKER = "nvidia-ctk runtime configure --runtime=docker\nsystemctl restart docker\n"
CONFIGURE_PODMAN = "nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml\n"


class Engine(NamedTuple):
    prefix: list[str]
    program: str

    def command(self, *arguments: str) -> list[str]:
        return [*self.prefix, self.program, *arguments]

    def call(self, what: str, *arguments: str) -> str:
        """Returns what a quick command printed."""
        try:
            done = subprocess.run(
                self.command(*arguments), stdin=subprocess.DEVNULL, capture_output=True, timeout=600
            )
        except subprocess.TimeoutExpired:
            raise ProgramError(f"Could not {what}: {self.program} gave no answer") from None
        if done.returncode:
            said = (done.stderr or done.stdout).decode(errors="replace").strip()
            raise ProgramError(f"Could not {what}: {said[-1000:]}")
        return done.stdout.decode(errors="replace")

    def inspect(self, kind: str, name: str) -> dict[str, Any] | None:
        """Describes a container or an image. None if there is no such thing."""
        try:
            return json.loads(self.call(f"inspect {name}", kind, "inspect", name))[0]
        except ProgramError as error:
            if re.search(r"no such|not known", str(error), re.IGNORECASE):
                return None
            raise

    def gpu_arguments(self) -> list[str]:
        # NCCL and data loaders pin memory. The limits are those that NVIDIA's own images ask for.
        limits = ["--ulimit=memlock=-1", "--ulimit=stack=67108864"]
        devices = glob.glob("/dev/infiniband")
        if self.program == "podman":
            devices.append("nvidia.com/gpu=all")
            return [*(f"--device={device}" for device in devices), *limits]
        # A reload of systemd takes away the devices that only `--gpus` has granted.
        devices += sorted(path for path in glob.glob("/dev/nvidia*") if not os.path.isdir(path))
        return ["--gpus=all", *(f"--device={device}" for device in devices), *limits]


def find() -> Engine | None:
    """The first engine that answers."""
    for program in filter(shutil.which, ("docker", "podman")):
        engine = Engine(programs.root_prefix(), program)
        if host.ask(*engine.command("ps", "-q"))[0] == 0:
            return engine
    return None


def provide(gpus: bool, note: Callable[[str], None], pause: Pause) -> Engine:
    """Returns the engine, having installed what the machine's image lacks."""
    engine = find()
    script, missing = "", []
    if not engine:
        installed = shutil.which("dockerd") or os.path.exists("/usr/sbin/dockerd")
        script, missing = ("" if installed else INSTALL_DOCKER) + START_DOCKER, ["Docker"]
    if gpus and not shutil.which("nvidia-ctk"):
        script += INSTALL_TOOLKIT
        missing.append("NVIDIA's container toolkit")
    if gpus and engine and engine.program == "podman":
        # The description names the driver's files and the GPUs, which a kept machine may change.
        if script or engine.prefix:
            script += CONFIGURE_PODMAN
    elif gpus and script:
        script += CONFIGURE_DOCKER
    if missing:
        note(f"Installing {' and '.join(missing)}. A vm_image that has this starts sooner.")
    if script:
        programs.install(" and ".join(missing) or "the GPUs' description", script, pause)
    if engine := engine or find():
        return engine
    raise ProgramError("Docker is installed, but does not answer. See `journalctl -u docker`.")


def pull(
    engine: Engine,
    image: str,
    login: Mapping[str, str] | None,
    note: Callable[[str], None],
    pause: Pause,
) -> None:
    """`login` has the `server`, the `username` and the `password`."""
    seen, done = set(), set()
    began = noted = time.monotonic()

    def count(line: str) -> None:
        for pattern, layers in ((_LAYER_SEEN, seen), (_LAYER_DONE, done)):
            if found := pattern.match(line):
                layers.add(found[found.lastindex or 0])

    def wait(seconds: float) -> None:
        nonlocal noted
        if (now := time.monotonic()) - noted > max(_NOTE_EVERY, (now - began) / 10):
            layers = f"{len(done)} of {len(seen)}" if engine.program == "docker" else len(seen)
            note(f"Pulling {image}: {layers} layers after {now - began:.0f} s.")
            noted = now
        pause(seconds)

    with _credentials(login) as setting:
        command = [*engine.prefix, *setting, engine.program, "pull", image]
        programs.run(f"pull {image}", command, wait, count)
    note(f"Pulled {image} in {time.monotonic() - began:.0f} s.")


@contextlib.contextmanager
def _credentials(login: Mapping[str, str] | None) -> Iterator[list[str]]:
    """Yields what gives a command the login. `docker login` would write it to the disk."""
    if not login:
        yield []
        return
    in_memory = next(filter(os.path.isdir, (f"/run/user/{os.getuid()}", "/dev/shm")), None)
    with tempfile.TemporaryDirectory(prefix="ebbtide-", dir=in_memory) as folder:
        pair = base64.b64encode(f"{login['username']}:{login['password']}".encode()).decode()
        with open(f"{folder}/config.json", "w") as file:
            json.dump({"auths": {login["server"]: {"auth": pair}}}, file)
        yield ["env", f"DOCKER_CONFIG={folder}", f"REGISTRY_AUTH_FILE={folder}/config.json"]
