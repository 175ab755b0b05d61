"""What a spec may not ask of the pods in which it runs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..errors import Finding
from .gke import GkeResources
from .kubernetes import KubernetesResources, PodResources

if TYPE_CHECKING:
    from .train import TrainSpec

_SIZES = {"accelerators": "gpus", "cpus": "cpus", "memory": "memory"}


def training_findings(spec: "TrainSpec") -> Iterator[Finding]:
    clusters = {n: e for n, e in enumerate(spec.resources) if isinstance(e, PodResources)}
    for path, mount in spec.mounts.items():
        if mount.is_claim and not all(isinstance(e, KubernetesResources) for e in spec.resources):
            message = "only your own cluster has claims. Use cloud: kubernetes in every entry."
            yield Finding(("mounts", path), message)
        elif clusters and not mount.is_claim:
            message = "a pod may not mount a bucket. Copy it with inputs, or mount pvc://CLAIM."
            yield Finding(("mounts", path), message)
    if clusters and not spec.container:
        message = "a pod needs an image. Add container: IMAGE, such as python:3.12."
        yield Finding(("container",), message)
    if any(entry.run_as_user for entry in clusters.values()):
        for path in (path for path in spec.links if path.startswith("/")):
            message = "only root can make this link. Start it with ~/, or set run_as_user: 0."
            yield Finding(("links", path), message)
    for index, entry in clusters.items():
        yield from (found.under("resources", index) for found in _of_entry(spec, entry))


def _of_entry(spec: "TrainSpec", entry: PodResources) -> Iterator[Finding]:
    if isinstance(entry, GkeResources):
        for key in entry.changed("autoscale", "auto_provisioning"):
            message = "a training job's pool grows from zero to num_nodes, so this is not used."
            yield Finding((key,), message, warning=True)
    elif isinstance(entry, KubernetesResources) and spec.max_cost and not entry.price_per_hour:
        message = "your own cluster counts as free, so max_cost does not end a job there."
        yield Finding(("cloud",), f"{message} Set price_per_hour if it should.", warning=True)


def serving_findings(entry: PodResources) -> Iterator[Finding]:
    """Reports the keys that only training uses. config.yaml may have supplied them."""
    unused = list(PodResources.model_fields)
    if isinstance(entry, KubernetesResources):
        unused += ["service_account", "price_per_hour"]
        for key in entry.changed(*_SIZES):
            yield Finding(("resources", key), f"for a service, use container.{_SIZES[key]}.")
    for key in entry.changed(*unused):
        yield Finding(("resources", key), "only a training job uses this.", warning=True)
