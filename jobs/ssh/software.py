"""Describes what surrounds a job on its machine: its container or Python, mounts and links."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ...infra.fleet import Capabilities
from ...infra.kubernetes.job_pod import claim_path
from ...infra.request import Resources
from ...infra.world import World
from ...spec.models.compat import TOOLS, WORKDIR
from ...spec.models.kubernetes import PodResources
from ...spec.models.train import TrainSpec
from ..storage.access import address

UV_REQUIREMENT = "uv>=0.8,<1"


def paths(spec: TrainSpec, entry: Resources) -> dict[str, Any]:
    """What the machine needs in order to lay out the links. It holds no secret."""
    pod = entry if isinstance(entry, PodResources) else None
    folders: tuple[str, ...] = ()
    if tool := spec.compat and TOOLS[spec.compat]:
        is_root = spec.container and not (pod and pod.run_as_user)
        folders = tool.folders + (tool.container_folders if is_root else ())
    links = {folder: "." for folder in folders if folder not in spec.mounts} | spec.links
    claims = {path: claim_path(path) for path, mount in spec.mounts.items() if mount.is_claim}
    return {
        "in_container": spec.container is not None and not pod,
        "links": links | {path: place for path, place in claims.items() if place != path},
        "mounts": {
            path: mount.model_dump() | {"url": mount.url.rstrip("/")}
            for path, mount in spec.bucket_mounts.items()
        },
    }


def describe(
    spec: TrainSpec,
    entry: Resources,
    world: World,
    capabilities: Capabilities,
    secrets: Mapping[str, str],
) -> dict[str, Any]:
    """This part of the job's description. `secrets` includes the registry's password."""
    mounts = {
        path: address(mount.url, spec, world, secrets, worker=False) | {"writable": mount.writable}
        for path, mount in spec.bucket_mounts.items()
    }
    variables = TOOLS[spec.compat].variables if spec.compat else {}
    laid_out = paths(spec, entry)
    return laid_out | {
        "mounts": mounts,
        "container": _container(spec, capabilities, secrets) if laid_out["in_container"] else None,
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
            "server": image.login_server,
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
