"""What GKE's autoscaler and device plugin do for a Job's pods, on a cluster that has neither."""

import shlex
from pathlib import Path

from ..gcp import hardware
from ..store import Json
from .names import GPU, POOL_LABEL

_DRIVER_FOLDER = "/usr/local/nvidia/bin"
_SMI = "simulator/nvidia-smi"
# The kubelet and the system's pods keep about this share of a small node.
_RESERVED = 0.3


def place(job: Json, pools: list[Json]) -> None:
    """Lets the pods run on the real node if their pool could hold them all. Otherwise they wait."""
    template = job["spec"]["template"]
    pod, container = template["spec"], template["spec"]["containers"][0]
    named = pod.get("nodeSelector", {}).get(POOL_LABEL)
    pool = next((pool for pool in pools if pool["name"] == named), None)
    if not (pool and _fits(pool, job)):
        return
    gpus = int(container["resources"].get("limits", {}).get(GPU, 0))
    del pod["nodeSelector"][POOL_LABEL], container["resources"]
    pod.pop("affinity", None)
    template["metadata"]["labels"][POOL_LABEL] = named
    if gpus:
        _mount_driver(template, pool["nodeConfig"]["guestAccelerators"][0]["type"], gpus)


def _fits(pool: Json, job: Json) -> bool:
    node, pod = pool["nodeConfig"], job["spec"]["template"]["spec"]
    machine = hardware.machine_type(node["machineType"], pool["nodeLocations"][0])
    asked = pod["containers"][0]["resources"].get("requests", {})
    cards = sum(card["count"] for card in node.get("guestAccelerators", []))
    is_tolerated = any(each.get("key") == GPU for each in pod.get("tolerations", []))
    return (
        machine is not None
        and job["spec"]["parallelism"] <= pool["autoscaling"]["totalMaxNodeCount"]
        and int(asked.get(GPU, 0)) <= cards
        and (not cards or is_tolerated or GPU in asked)
        and int(asked.get("cpu", "0m")[:-1]) <= machine.cpus * 1000 * (1 - _RESERVED)
        and int(asked.get("memory", "0Mi")[:-2]) <= machine.memory_gb * 1024 * (1 - _RESERVED)
    )


def _mount_driver(template: Json, card: str, count: int) -> None:
    """Mounts a simulated nvidia-smi where GKE does, which the image's PATH need not have."""
    source = Path(__file__).parents[1].joinpath("nvidia_smi.py").read_text()
    gpu = hardware.GPUS[card]
    words = ["python3", "-ISc", source, gpu.model, str(count), str(gpu.memory_mib), card, ""]
    script = f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'
    template["metadata"].setdefault("annotations", {})[_SMI] = script
    item = {"path": "nvidia-smi", "fieldRef": {"fieldPath": f"metadata.annotations['{_SMI}']"}}
    pod = template["spec"]
    pod["volumes"].append(
        {"name": "nvidia", "downwardAPI": {"items": [item], "defaultMode": 0o755}}
    )
    pod["containers"][0]["volumeMounts"].append({"name": "nvidia", "mountPath": _DRIVER_FOLDER})
