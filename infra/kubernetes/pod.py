"""The TF-Serving pod."""

import json
import math
from typing import Any

from .quantities import GPU, mebibytes, millicores
from .revision import Model, Revision

GRPC_PORT, REST_PORT = 8500, 8501
METRICS_PATH = "/monitoring/prometheus/metrics"
SERVER = "server"
DRAIN_SECONDS = 10
"""How long nodes may go on sending new connections to a pod that has left its Service."""

_CONFIG = "/etc/tf-serving"
_MODELS = "/models/served"
_IN_IMAGE = "image://"


def template(revision: Revision, account: str, labels: dict[str, str]) -> dict[str, Any]:
    # The files travel in the template. A ConfigMap would change under the pods of the old version.
    files = _config_files(revision)
    items = [
        {"path": name, "fieldRef": {"fieldPath": f"metadata.annotations['ebbtide-{name}']"}}
        for name in files
    ]
    annotations = {
        **{f"ebbtide-{name}": text for name, text in files.items()},
        "prometheus.io/scrape": "true",
        "prometheus.io/port": str(REST_PORT),
        "prometheus.io/path": METRICS_PATH,
    }
    volumes, mounts = model_volumes(revision.model.url, revision.model.parts)
    spec: dict[str, Any] = {
        "serviceAccountName": account,
        "automountServiceAccountToken": False,
        # The server ignores SIGTERM, so it answers until this runs out.
        "terminationGracePeriodSeconds": DRAIN_SECONDS + 5,
        "containers": [_server(revision, [{"name": "config", "mountPath": _CONFIG}, *mounts])],
        "volumes": [{"name": "config", "downwardAPI": {"items": items}}, *volumes],
        "topologySpreadConstraints": [
            {
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": labels},
            }
        ],
    }
    if revision.model.parts:
        spec["initContainers"] = [_unpacker(revision)]
    if revision.gpus:
        spec["tolerations"] = [{"key": GPU, "operator": "Exists"}]
    return {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}


def model_volumes(url: str | None, parts: tuple[str, ...] = ()) -> tuple[list[Any], list[Any]]:
    """The volumes and the mounts by which `base_path` exists."""
    mount = {"name": "model", "mountPath": _MODELS, "readOnly": True}
    if url is None:
        sources = [{"configMap": {"name": part}} for part in parts]
        packed = {"name": "parts", "projected": {"sources": sources}}
        return [{"name": "model", "emptyDir": {}}, packed], [mount]
    if url.startswith("pvc://"):
        claim = {"claimName": url.split("/")[2], "readOnly": True}
        return [{"name": "model", "persistentVolumeClaim": claim}], [mount]
    return [], []


def in_image(name: str) -> str:
    """The URL of a model that an image holds, where TF-Serving's own entry point would look."""
    return f"{_IN_IMAGE}/models/{name}"


def base_path(url: str | None) -> str:
    if url and url.startswith(("gs://", _IN_IMAGE)):
        return url.removeprefix(_IN_IMAGE)
    return "/".join([_MODELS, *filter(None, (url or "").split("/")[3:])])


def _server(revision: Revision, mounts: list[Any]) -> dict[str, Any]:
    # The port opens only once the model has loaded, and from then on this path answers 200.
    status = {"httpGet": {"path": f"/v1/models/{revision.name}", "port": REST_PORT}}
    return {
        "name": SERVER,
        "image": revision.image,
        "args": _flags(revision),
        "ports": [
            {"name": "grpc", "containerPort": GRPC_PORT},
            {"name": "rest", "containerPort": REST_PORT},
        ],
        "resources": _resources(revision, revision.gpus),
        "volumeMounts": mounts,
        "startupProbe": {**status, "periodSeconds": 2, "failureThreshold": 1800},
        "readinessProbe": {**status, "periodSeconds": 5, "timeoutSeconds": 5},
        # By TCP, so that a server that is only busy is not restarted.
        "livenessProbe": {"tcpSocket": {"port": REST_PORT}, "periodSeconds": 20},
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", str(DRAIN_SECONDS)]}}},
        "securityContext": {"allowPrivilegeEscalation": False},
    }


def _unpacker(revision: Revision) -> dict[str, Any]:
    folder = f"{_MODELS}/{revision.model.version}"
    return {
        "name": "unpack",
        "image": revision.image,
        "command": ["sh", "-ec", 'mkdir -p "$0"; cat /parts/* | tar -xzC "$0"', folder],
        "resources": _resources(revision, gpus=0),
        "volumeMounts": [
            {"name": "model", "mountPath": _MODELS},
            {"name": "parts", "mountPath": "/parts"},
        ],
        "securityContext": {"allowPrivilegeEscalation": False},
    }


def _resources(revision: Revision, gpus: int) -> dict[str, Any]:
    """The requests and limits. A CPU limit would only add latency: the HPA uses the request."""
    memory = {"memory": mebibytes(revision.memory)}
    return {
        "requests": {"cpu": millicores(revision.cpus), **memory},
        "limits": {**memory, **({GPU: str(gpus)} if gpus else {})},
    }


def _flags(revision: Revision) -> list[str]:
    cores = math.ceil(revision.cpus)
    # A request holds a REST thread while its batch fills.
    threads = min(256, max(16, 4 * cores, 2 * revision.batching.size if revision.batching else 0))
    flags = [
        f"--model_config_file={_CONFIG}/models.config",
        f"--monitoring_config_file={_CONFIG}/monitoring.config",
        # Each look is a billed call. With 0, one refused while a new grant spreads is the last.
        "--file_system_poll_wait_seconds=60",
        # By default a broken model takes five minutes to fail. The kubelet retries anyway.
        "--max_num_load_retries=0",
        # The defaults follow the node's cores, not the pod's share of them.
        f"--tensorflow_intra_op_parallelism={cores}",
        f"--tensorflow_inter_op_parallelism={max(2, cores)}",
        f"--rest_api_num_threads={threads}",
    ]
    if revision.batching:
        flags += ["--enable_batching=true", f"--batching_parameters_file={_CONFIG}/batching.config"]
    return flags


def _config_files(revision: Revision) -> dict[str, str]:
    files = {
        "models.config": _models_config(revision.name, revision.model),
        "monitoring.config": f'prometheus_config {{ enable: true path: "{METRICS_PATH}" }}',
    }
    if batching := revision.batching:
        settings = {
            # Without splitting, a request with more instances than a batch would be refused.
            "enable_large_batch_splitting": "true",
            "max_execution_batch_size": batching.size,
            "max_batch_size": batching.size * batching.queue,
            "batch_timeout_micros": batching.timeout_micros,
            "max_enqueued_batches": batching.queue,
            "num_batch_threads": batching.threads,
        }
        files["batching.config"] = "\n".join(f"{k} {{ value: {v} }}" for k, v in settings.items())
    return files


def _models_config(name: str, model: Model) -> str:
    path = json.dumps(base_path(model.url), ensure_ascii=False)
    return (
        f'model_config_list {{ config {{ name: "{name}" base_path: {path} '
        'model_platform: "tensorflow" '
        f"model_version_policy {{ specific {{ versions: {model.version} }} }} }} }}"
    )
