"""The node types and runtimes of the simulated workspace, which is on all three clouds at once."""

import re
from dataclasses import dataclass

from ..store import Json
from ..web import Request
from .wire import invalid

# A sample. The pool's create takes any name that its cloud could have.
LISTED = (
    *("i3.xlarge", "i3.2xlarge", "i4i.xlarge", "m5.large", "m5.xlarge", "m5d.large", "m5d.xlarge"),
    *("m6i.xlarge", "r5.xlarge", "r5d.xlarge", "g4dn.xlarge", "g5.xlarge", "p3.2xlarge"),
    *("Standard_DS3_v2", "Standard_D4ds_v5", "Standard_E8ds_v5", "Standard_NC4as_T4_v3"),
    *("n1-standard-4", "n2-standard-4", "n2-highmem-4", "e2-standard-4", "g2-standard-8"),
)

# Likewise a sample.
RUNTIMES = tuple(
    f"{version}.x-{edition}scala{scala}"
    for version, scala in (("15.4", "2.12"), ("16.4", "2.12"), ("17.3", "2.13"), ("18", "2.13"))
    for edition in ("", "photon-", "cpu-ml-", "gpu-ml-")
)

_AWS = re.compile(r"(?P<series>[a-z]+)-?\d?(?P<traits>[a-z-]*)\.(\d*x)?(large|metal)")
_AZURE = re.compile(r"Standard_(?P<series>[A-Z]+)\d+\w*")
_GCP = re.compile(r"(?P<series>[a-z])\d[a-z]?-(standard|high\w+|ultra\w+|mega\w+)-\d+(g|-lssd)?")
_RUNTIME = re.compile(
    r"\d+(\.\d+)?\.x-((cpu-ml|gpu-ml|photon|aarch64|aarch64-photon)-)?scala2\.1[23]"
)


@dataclass(frozen=True)
class Node:
    cloud: str
    gpus: int
    local_disks: int


def node(name: str) -> Node:
    if found := _AWS.fullmatch(name):
        series = found["series"]
        disk = series in ("i", "im", "is", "d", "g") or "d" in found["traits"] + series[1:]
        return Node("aws", int(series in ("g", "gr", "p")), int(disk))
    if found := _AZURE.fullmatch(name):
        return Node("azure", int(found["series"].startswith("N")), 1)
    if found := _GCP.fullmatch(name):
        return Node("gcp", int(found["series"] in "ag"), 0)
    raise invalid(f"Node type {name} is not supported. Supported node types: {', '.join(LISTED)}")


def check_runtime(runtime: str, node_type: str) -> None:
    if not _RUNTIME.fullmatch(runtime):
        raise invalid(f"Invalid spark version {runtime}.")
    if node(node_type).gpus and "-gpu-" not in runtime:
        raise invalid(
            f"Spark version {runtime} does not support GPU instance type {node_type}. "
            "Choose a GPU runtime."
        )


def list_runtimes(_: Request) -> Json:
    return {"versions": [{"key": key, "name": key} for key in RUNTIMES]}


def list_node_types(_: Request) -> Json:
    def show(name: str) -> Json:
        found = node(name)
        disks = {"instance_type_id": name, "local_disks": found.local_disks}
        return {"node_type_id": name, "num_gpus": found.gpus, "node_instance_type": disks}

    return {"node_types": [show(name) for name in LISTED]}
