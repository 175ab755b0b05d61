"""The pod of a training Job. Unless its user is root, it meets the restricted security standard."""

import hashlib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from .gpu_labels import affinity_for
from .quantities import GPU, mebibytes, millicores

CONTAINER = "job"
USER = "ebbtide"
HOME = f"/home/{USER}"
JOB_LABEL = "ebbtide-job"
IMAGE_NEEDS = "The image needs sh, bash and Python 3.9 or later, as python3."
UNFIT_CODE = 127

_START = f"""\
command -v bash >/dev/null || {{ echo 'it has no bash' >&2; exit {UNFIT_CODE}; }}
command -v python3 >/dev/null || {{ echo 'it has no python3' >&2; exit {UNFIT_CODE}; }}
python3 -Sc 'import sys; sys.exit(sys.version_info < (3, 9))' ||
  {{ echo "it has $(python3 -V 2>&1)" >&2; exit {UNFIT_CODE}; }}
exec python3 -ISc "$0" "$1"
"""
_ANNOTATIONS = {
    # Both autoscalers would otherwise evict a running job, to pack the nodes better.
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
    "kubectl.kubernetes.io/default-container": CONTAINER,
}


class _Fields(BaseModel):
    model_config = ConfigDict(frozen=True)


class Claim(_Fields):
    """A folder of a PersistentVolumeClaim, and the path at which it is mounted."""

    name: str
    folder: str
    path: str
    writable: bool


class PodShape(_Fields):
    """What the spec asks of each pod. A change to any of it replaces the Job."""

    image: str
    gpus: int = 0
    gpu_model: str | None = None
    cpus: float | None = None
    memory: float | None = None
    has_own_node: bool = False
    """It may use all of its node, so `cpus` and `memory` are requests without limits."""
    shm_size: float | None = None
    user: int
    account: str | None = None
    pull_secret: str | None = None
    logs_in: bool = False
    """The image is pulled with a Secret that the Job owns."""
    node_selector: dict[str, str] = {}
    tolerations: tuple[dict[str, str], ...] = ()
    claims: tuple[Claim, ...] = ()


class Birth(_Fields):
    """What a Job is made with, and keeps whatever later runs ask: its template cannot change."""

    at: float
    labels: dict[str, str]
    grace_seconds: int
    claim_seconds: int
    """How long a pod waits for a worker's first contact. Unrelated to volume claims."""


def claim_path(path: str) -> str:
    """Where a mount appears in the pod. The supervisor links a path in the home to there."""
    if path.startswith("/"):
        return path
    return f"/mnt/ebbtide/{hashlib.sha256(path.encode()).hexdigest()[:12]}"


def login_secret(job: str) -> str:
    return f"{job}-login"


def template(job: str, shape: PodShape, birth: Birth) -> dict[str, Any]:
    secrets = filter(None, [shape.pull_secret, shape.logs_in and login_secret(job)])
    gpu_taint = [{"key": GPU, "operator": "Exists"}] if shape.gpus else []
    optional = {
        "serviceAccountName": shape.account,
        "imagePullSecrets": [{"name": name} for name in secrets],
        "nodeSelector": shape.node_selector,
        "tolerations": [*gpu_taint, *shape.tolerations],
        "affinity": _affinity(job, shape),
    }
    spec = {
        "restartPolicy": "Never",
        "subdomain": job,
        "automountServiceAccountToken": shape.account is not None,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": birth.grace_seconds,
        "securityContext": {
            "runAsUser": shape.user,
            "runAsNonRoot": shape.user != 0,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [_container(shape, birth)],
        "volumes": _volumes(shape),
        **{key: value for key, value in optional.items() if value},
    }
    # A mesh's sidecar would outlive the job, and keep its pod from ending.
    labels = {**birth.labels, JOB_LABEL: job, "sidecar.istio.io/inject": "false"}
    return {"metadata": {"labels": labels, "annotations": _ANNOTATIONS}, "spec": spec}


def _container(shape: PodShape, birth: Birth) -> dict[str, Any]:
    init = Path(__file__).with_name("pod_init.py").read_text("utf-8")
    command = ["sh", "-c", _START, init, str(birth.claim_seconds)]
    claims = [
        {"name": _volume_of(claim), "mountPath": claim.path, "readOnly": not claim.writable}
        | ({"subPath": claim.folder} if claim.folder else {})
        for claim in shape.claims
    ]
    # Root keeps the runtime's usual capabilities, which package managers need.
    dropped = {"capabilities": {"drop": ["ALL"]}} if shape.user else {}
    # The user may have no entry in the image's passwd, where libraries would look for its name.
    variables = {"HOME": HOME, "USER": USER, "LOGNAME": USER}
    return {
        "name": CONTAINER,
        "image": shape.image,
        # Kubernetes would expand $(NAME) in an argument, and reads $$ as $.
        "command": [word.replace("$", "$$") for word in command],
        "workingDir": HOME,
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "resources": _resources(shape),
        "volumeMounts": [
            {"name": "home", "mountPath": HOME},
            {"name": "shm", "mountPath": "/dev/shm"},
            *claims,
        ],
        "securityContext": {"allowPrivilegeEscalation": False, **dropped},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _resources(shape: PodShape) -> dict[str, Any]:
    sizes = {"cpu": millicores(shape.cpus)} if shape.cpus else {}
    sizes |= {"memory": mebibytes(shape.memory)} if shape.memory else {}
    gpus = {GPU: str(shape.gpus)} if shape.gpus else {}
    return {"requests": sizes | gpus, "limits": gpus if shape.has_own_node else sizes | gpus}


def _volumes(shape: PodShape) -> list[dict[str, Any]]:
    limit = {"sizeLimit": mebibytes(shape.shm_size)} if shape.shm_size else {}
    # One volume for each claim, since the kubelet hangs on a pod that lists a claim twice.
    written = {claim.name for claim in shape.claims if claim.writable}
    claims = {
        _volume_of(claim): {"claimName": claim.name, "readOnly": claim.name not in written}
        for claim in shape.claims
    }
    return [
        {"name": "home", "emptyDir": {}},
        {"name": "shm", "emptyDir": {"medium": "Memory", **limit}},
        *({"name": name, "persistentVolumeClaim": claim} for name, claim in claims.items()),
    ]


def _affinity(job: str, shape: PodShape) -> dict[str, Any]:
    if shape.has_own_node:
        apart = {
            "labelSelector": {"matchLabels": {JOB_LABEL: job}},
            "topologyKey": "kubernetes.io/hostname",
        }
        return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    return {"nodeAffinity": affinity_for(shape.gpu_model)} if shape.gpu_model else {}


def _volume_of(claim: Claim) -> str:
    return f"claim-{hashlib.sha256(claim.name.encode()).hexdigest()[:12]}"
