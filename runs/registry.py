"""Finds each cloud's class, and the runner for each kind of spec on it. Both load on first use."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ..infra.errors import InvalidError
from ..infra.world import World

if TYPE_CHECKING:
    from ..infra.cloud import Cloud
    from ..jobs.runner import Runner

_CLOUDS = {
    "gcp": "infra.gcp.cloud:Gcp",
    "oci": "infra.oci.cloud:Oci",
    "databricks": "infra.databricks.cloud:Databricks",
    "gke": "infra.gke.cloud:Gke",
    "kubernetes": "infra.kubernetes.cloud:Kubernetes",
}
_RUNNERS = {
    ("gcp", "train"): "jobs.ssh.runner:SshRunner",
    ("oci", "train"): "jobs.ssh.runner:SshRunner",
    ("databricks", "train"): "jobs.databricks.runner:DatabricksRunner",
    ("gke", "train"): "jobs.ssh.runner:SshRunner",
    ("kubernetes", "train"): "jobs.ssh.runner:SshRunner",
    ("gke", "serve"): "jobs.serving.runner:Rollout",
    ("kubernetes", "serve"): "jobs.serving.runner:Rollout",
}

CLOUDS = tuple(_CLOUDS)


def cloud(name: str, world: World) -> "Cloud[Any]":
    if name not in _CLOUDS:
        raise InvalidError(f"Only a newer ebbtide knows the cloud {name}. Upgrade this one.")
    return resolve_name(f"ebbtide.{_CLOUDS[name]}")(world)


def runner(cloud_name: str, kind: str) -> "type[Runner]":
    return resolve_name(f"ebbtide.{_RUNNERS[cloud_name, kind]}")
