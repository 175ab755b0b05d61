"""What GKE does for the objects in a cluster: Workload Identity, GPUs and scheduling."""

import base64
import contextlib
import hashlib
import io
import json
import re
import tarfile
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..gcp import base, iam
from ..kubernetes.cluster import real_cluster, unreachable
from ..store import Json, Resource, Store
from . import buckets, jobs
from .names import CLUSTER, CLUSTER_LABEL, GPU, POOL, POOL_LABEL, project_number

if TYPE_CHECKING:
    from ..world import World

_READERS = ("roles/storage.objectViewer", "roles/storage.objectUser", "roles/storage.admin")
_PART_BYTES = 900_000
_LARGEST_MB = 200


def addressed_cluster(store: Store, provider: Json) -> Resource | None:
    """Returns the GKE cluster that a provider's kubeconfig names, or None if that is a path."""
    text = provider.get("kubeconfig") or ""
    if not text.startswith("{"):
        return None
    server = json.loads(text)["clusters"][0]["cluster"]["server"]
    for cluster in store.all(CLUSTER):
        if server == f"https://{cluster.outputs.get('endpoint')}":
            return cluster
    raise unreachable(f"dial tcp {server}: connect: connection refused")


def admit(world: "World", cluster: Resource, body: Json) -> list[Json]:
    """Changes the object so that the real cluster can run it. Returns more objects to apply."""
    if body["kind"] != "Namespace":
        body["metadata"].setdefault("labels", {})[CLUSTER_LABEL] = cluster.name
    if body["kind"] not in ("Deployment", "Job"):
        return []
    template = body["spec"]["template"]
    pools = [p.inputs for p in world.store.all(POOL) if p.data["cluster"] == cluster.id]
    if body["kind"] == "Job":
        jobs.place(body, pools)
        return []
    _grant_gpus(template["spec"], pools)
    _schedule(template, [pool["name"] for pool in pools])
    extras: list[Json] = []
    annotations = template["metadata"].get("annotations", {})
    for key, text in annotations.items():
        for bucket, path in re.findall(r'"gs://([^/"]+)/([^"]+)"', text):
            if _may_read(world.store, cluster, pools, body, bucket):
                extras += _mount_model(buckets.root(world) / bucket / path, body)
                annotations[key] = text.replace(f"gs://{bucket}/{path}", "/gs")
    return extras


def evict(world: "World", pool: Resource) -> None:
    """Ends the pods that are on a pool's nodes, all at once."""
    query = f"labelSelector={POOL_LABEL}%3D{pool.name}"
    with contextlib.suppress(CloudError), world.unlocked():
        real = real_cluster(world.home)
        for pod in (real.get(f"/api/v1/pods?{query}") or {}).get("items", []):
            path = "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])
            real.delete(path)


def _schedule(template: Json, pools: list[str]) -> None:
    """Labels a pod with the pool that it would land on. One that names no such pool must wait."""
    selector = template["spec"].get("nodeSelector", {})
    # The scheduler takes whichever node has room, and an old pool's nodes are there first.
    oldest = next((name for name in pools if not name.endswith("-system")), None)
    if (pool := selector.get(POOL_LABEL, oldest)) in pools:
        selector.pop(POOL_LABEL, None)
        template["metadata"].setdefault("labels", {})[POOL_LABEL] = pool


def _grant_gpus(pod: Json, pools: list[Json]) -> None:
    """Drops a pod's GPU limit if a pool has that many, so it runs on the CPU. Others wait."""
    cards = [
        card["count"]
        for pool in pools
        for card in pool.get("nodeConfig", {}).get("guestAccelerators", [])
        if card.get("gpuDriverInstallationConfig", {}).get("gpuDriverVersion")
        != "INSTALLATION_DISABLED"
    ]
    for container in pod["containers"]:
        limits = container.get("resources", {}).get("limits", {})
        if GPU in limits and int(limits[GPU]) <= max(cards, default=0):
            del limits[GPU]
            container["image"] = container["image"].removesuffix("-gpu")


def _may_read(store: Store, cluster: Resource, pools: list[Json], body: Json, bucket: str) -> bool:
    identities = cluster.inputs.get("workloadIdentityConfig", {}).get("workloadPool")
    modes = {p.get("nodeConfig", {}).get("workloadMetadataConfig", {}).get("mode") for p in pools}
    account = body["spec"]["template"]["spec"].get("serviceAccountName", "default")
    principal = (
        f"principal://iam.googleapis.com/projects/{project_number(base.project_of(cluster))}"
        f"/locations/global/workloadIdentityPools/{identities}"
        f"/subject/ns/{body['metadata']['namespace']}/sa/{account}"
    )
    return modes == {"GKE_METADATA"} and any(
        (grant.inputs["bucket"].removeprefix("b/"), grant.inputs["member"]) == (bucket, principal)
        and grant.inputs["role"] in _READERS
        for grant in store.all(iam.BucketMember.type)
    )


def _mount_model(folder: Path, deployment: Json) -> list[Json]:
    """Puts a bucket's folder at /gs in the pods, and returns the ConfigMaps that carry it.

    The real cluster's nodes may be on other computers, so a hostPath would not do.
    """
    parts = _as_config_maps(folder, deployment["metadata"])
    pod = deployment["spec"]["template"]["spec"]
    server, mount = pod["containers"][0], {"name": "gs", "mountPath": "/gs"}
    sources = [{"configMap": {"name": part["metadata"]["name"]}} for part in parts]
    pod.setdefault("volumes", []).extend(
        [{"name": "gs", "emptyDir": {}}, {"name": "gs-parts", "projected": {"sources": sources}}]
    )
    server.setdefault("volumeMounts", []).append(mount)
    pod.setdefault("initContainers", []).append(
        {
            "name": "gs",
            "image": server["image"],
            "command": ["sh", "-c", "cat /gs-parts/* | tar -xC /gs"],
            "volumeMounts": [mount, {"name": "gs-parts", "mountPath": "/gs-parts"}],
        }
    )
    return parts


def _as_config_maps(folder: Path, metadata: Json) -> list[Json]:
    if sum(file.stat().st_size for file in folder.rglob("*")) > _LARGEST_MB << 20:
        raise CloudError(f"A rehearsal carries a model of {_LARGEST_MB} MB at most into its pods.")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            entry = tarfile.TarInfo(file.relative_to(folder).as_posix())
            entry.size = file.stat().st_size
            archive.addfile(entry, io.BytesIO(file.read_bytes()))
    whole = packed.getvalue()
    stem = f"gs-{hashlib.sha256(bytes(folder) + whole).hexdigest()[:16]}"
    return [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": f"{stem}-{index:03}",
                "namespace": metadata["namespace"],
                "ownerReferences": metadata.get("ownerReferences", []),
            },
            "binaryData": {f"{index:03}": base64.b64encode(whole[at : at + _PART_BYTES]).decode()},
        }
        for index, at in enumerate(range(0, len(whole), _PART_BYTES))
    ]
