"""What GKE does for the objects in a cluster: Workload Identity, GPUs and load balancers."""

import base64
import hashlib
import io
import json
import re
import tarfile
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..gcp import base, iam
from ..kubernetes.cluster import unreachable
from ..store import Json, Resource, Store
from .names import CLUSTER, CLUSTER_LABEL, POOL, project_number

if TYPE_CHECKING:
    from ..world import World

_GPU = "nvidia.com/gpu"
_READERS = ("roles/storage.objectViewer", "roles/storage.objectUser", "roles/storage.admin")
_PART_BYTES = 900_000
_LARGEST_MB = 200


def addressed_cluster(store: Store, provider: Json) -> Resource | None:
    """The GKE cluster that a provider's kubeconfig leads to. None for a kubeconfig's path."""
    text = provider.get("kubeconfig") or ""
    if not text.startswith("{"):
        return None
    server = json.loads(text)["clusters"][0]["cluster"]["server"]
    for cluster in store.all(CLUSTER):
        if server == f"https://{cluster.outputs.get('endpoint')}":
            return cluster
    raise unreachable(f"dial tcp {server}: connect: connection refused")


def admit(world: "World", cluster: Resource, body: Json) -> list[Json]:
    """Changes the object so that the real cluster can run it. Returns what it needs beside it."""
    if body["kind"] != "Namespace":
        body["metadata"].setdefault("labels", {})[CLUSTER_LABEL] = cluster.name
    if body["kind"] != "Deployment":
        return []
    template = body["spec"]["template"]
    pools = [p.inputs for p in world.store.all(POOL) if p.data["cluster"] == cluster.id]
    _grant_gpus(template["spec"], pools)
    extras: list[Json] = []
    notes = template["metadata"].get("annotations", {})
    for key, text in notes.items():
        for bucket, path in re.findall(r'"gs://([^/"]+)/([^"]+)"', text):
            if _may_read(world.store, cluster, pools, body, bucket):
                extras += _carry_in(world.home / "buckets" / "gs" / bucket / path, body)
                notes[key] = text.replace(f"gs://{bucket}/{path}", "/gs")
    return extras


def add_balancer(store: Store, cluster: Resource, noted: Resource, service: Json) -> None:
    name = f"a{service['metadata']['uid'].replace('-', '')}"[:32]
    project, network = base.project_of(cluster), cluster.data["uses"][0]
    rule = f"projects/{project}/regions/{cluster.region}/forwardingRules/{name}"
    firewall = f"projects/{project}/global/firewalls/k8s-fw-{name}"
    store.add(Resource(base.FORWARDING_RULE, rule, name, cluster.region, cluster.region))
    outputs, data = {"network": base.LINK + network}, {"uses": [network]}
    store.add(Resource(base.FIREWALL, firewall, f"k8s-fw-{name}", outputs=outputs, data=data))
    noted.data["balancer"] = [[base.FORWARDING_RULE, rule], [base.FIREWALL, firewall]]


def release_balancer(store: Store, noted: Resource) -> None:
    for type, id in noted.data.pop("balancer", []):
        if part := store.get(type, id):
            store.remove(part)


def _grant_gpus(pod: Json, pools: list[Json]) -> None:
    """A pod that a pool's GPUs would fit runs on the CPU. Any other is left to wait for a node."""
    cards = [
        card["count"]
        for pool in pools
        for card in pool.get("nodeConfig", {}).get("guestAccelerators", [])
        if card.get("gpuDriverInstallationConfig", {}).get("gpuDriverVersion")
        != "INSTALLATION_DISABLED"
    ]
    for container in pod["containers"]:
        limits = container.get("resources", {}).get("limits", {})
        if _GPU in limits and int(limits[_GPU]) <= max(cards, default=0):
            del limits[_GPU]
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


def _carry_in(folder: Path, deployment: Json) -> list[Json]:
    """The real cluster's nodes may be anywhere, so the folder reaches /gs by way of ConfigMaps."""
    if sum(file.stat().st_size for file in folder.rglob("*")) > _LARGEST_MB << 20:
        raise CloudError(f"A rehearsal carries a model of {_LARGEST_MB} MB at most into its pods.")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            entry = tarfile.TarInfo(file.relative_to(folder).as_posix())
            entry.size = file.stat().st_size
            archive.addfile(entry, io.BytesIO(file.read_bytes()))
    whole, metadata = packed.getvalue(), deployment["metadata"]
    stem = f"gs-{hashlib.sha256(bytes(folder) + whole).hexdigest()[:16]}"
    parts = [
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
