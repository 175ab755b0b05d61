"""Lists a model's files in a volume claim or an image, which only a pod can read."""

import secrets
import time

from ...infra.kubernetes.api import POD
from ...infra.kubernetes.pod import base_path, model_volumes
from ...infra.kubernetes.steps import AccountOutputs, Namespace
from ...infra.step import Pause
from ...spec.models.serve import ServeSpec
from .analysis import CanaryFailedError
from .pods import Pods

# Prints `CHECKSUM  VERSION/PATH` for the version in $2 or the highest, and `-` for other graphs.
_SCRIPT = """
cd "$1" 2>/dev/null || exit 0
for graph in saved_model.pb* */saved_model.pb*; do [ -f "$graph" ] && echo "-  $graph"; done
folder=$(ls | grep -E "^0*${2:-[0-9]+}$" | sort -n | tail -n 1)
[ -z "$folder" ] || find -L "$folder" -type f -exec md5sum {} +
"""
_READER = "reader"


def read_files(
    spec: ServeSpec, url: str, pods: Pods, place: Namespace, owner: AccountOutputs, pause: Pause
) -> dict[str, str]:
    """Returns the checksums of the files at `url`, by path."""
    api = pods.api
    name = f"{owner.name}-{_READER}-{secrets.token_hex(3)}"
    metadata = {"name": name, "labels": place.labels, "ownerReferences": owner.references}
    try:
        api.create(POD, {"metadata": metadata, "spec": _reader(spec, url, owner)})
        give_up = time.monotonic() + spec.canary.load_timeout.seconds
        while (pod := api.get(POD, name)) and pod["status"]["phase"] != "Succeeded":
            pods.raise_if_failed(pod)
            if time.monotonic() > give_up or pod["status"]["phase"] == "Failed":
                raise CanaryFailedError(f"{url} could not be read: {pods.explain(pod)}")
            pause(1)
        if pod is None:
            raise CanaryFailedError(f"{url} could not be read: the pod {name} was deleted.")
        lines = (line.partition("  ") for line in api.log(name, _READER, lines=10**6).splitlines())
    finally:
        api.delete(POD, name, grace=0)
    return {path: checksum for checksum, _, path in lines}


def _reader(spec: ServeSpec, url: str, owner: AccountOutputs) -> dict[str, object]:
    volumes, mounts = model_volumes(url)
    version = "" if spec.model.version is None else str(spec.model.version)
    # Kubernetes would expand $(NAME) in an argument, and reads $$ as $.
    words = ["sh", "-c", _SCRIPT, _READER, base_path(url), version]
    size = {"cpu": "50m", "memory": "128Mi"}
    container = {
        "name": _READER,
        "image": spec.image,
        "command": [word.replace("$", "$$") for word in words],
        "volumeMounts": mounts,
        "resources": {"requests": size, "limits": {"memory": size["memory"]}},
        "securityContext": {"allowPrivilegeEscalation": False},
    }
    return {
        "serviceAccountName": owner.name,
        "automountServiceAccountToken": False,
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": volumes,
    }
