"""Describes what surrounds a job on its machine: its container or Python, mounts and links."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ...infra.fleet import Capabilities
from ...infra.world import World
from ...spec.models.compat import TOOLS, WORKDIR
from ...spec.models.container import DOCKER_HUB
from ...spec.models.train import TrainSpec
from ..storage.access import address

UV_REQUIREMENT = "uv>=0.8,<1"
# Docker's client looks Docker Hub's login up under this name, and podman accepts it too.
_DOCKER_HUB_SERVER = "https://index.docker.io/v1/"


def paths(spec: TrainSpec) -> dict[str, Any]:
    """What the machine needs in order to lay out the links. It holds no secret."""
    folders: tuple[str, ...] = ()
    if tool := spec.compat and TOOLS[spec.compat]:
        folders = tool.folders + (tool.container_folders if spec.container else ())
    return {
        "in_container": spec.container is not None,
        "links": {folder: "." for folder in folders if folder not in spec.mounts} | spec.links,
        "mounts": {
            path: mount.model_dump() | {"url": mount.url.rstrip("/")}
            for path, mount in spec.mounts.items()
        },
    }


def describe(
    spec: TrainSpec, world: World, capabilities: Capabilities, secrets: Mapping[str, str]
) -> dict[str, Any]:
    """This part of the job's description. `secrets` includes the registry's password."""
    mounts = {
        path: address(mount.url, spec, world, secrets, worker=False) | {"writable": mount.writable}
        for path, mount in spec.mounts.items()
    }
    variables = TOOLS[spec.compat].variables if spec.compat else {}
    return paths(spec) | {
        "mounts": mounts,
        "container": _container(spec, capabilities, secrets),
        "python": _python(spec.python, world) if spec.python else None,
        "workdir_variables": [name for name, ours in variables.items() if ours == WORKDIR],
    }


def compat_variables(spec: TrainSpec, own: Mapping[str, str]) -> dict[str, str]:
    """The variables of the tool that `compat` names, from ebbtide's `own`."""
    gpus = int(own["NUM_NODES"]) * int(own["GPUS_PER_NODE"])
    values = {**own, "NUM_GPUS": str(gpus), "NAME": spec.name}
    variables = TOOLS[spec.compat].variables if spec.compat else {}
    return {name: values[ours] for name, ours in variables.items() if ours != WORKDIR}


def _container(
    spec: TrainSpec, capabilities: Capabilities, secrets: Mapping[str, str]
) -> dict[str, Any] | None:
    if not (container := spec.container):
        return None
    image, login, token = container.parsed, container.login, capabilities.google_token
    return {
        "image": str(image),
        "shm_size": container.shm_size and round(container.shm_size * 1024**3),
        "login": {
            "server": _DOCKER_HUB_SERVER if image.registry == DOCKER_HUB else image.registry,
            "username": login.username,
            "password": secrets[login.password].strip(),
        }
        if login and login.password in secrets
        else None,
        "identity": asdict(token) if token and image.is_googles else None,
    }


def _python(version: str, world: World) -> dict[str, str | None]:
    return {
        "version": version,
        "uv_requirement": UV_REQUIREMENT,
        "uv": world.machine_program("uv", "uv"),
        "interpreter": world.machine_program(f"python={version}", "python3"),
    }
