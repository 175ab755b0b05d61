"""Reads what Kubernetes says of a pod: in its conditions, its containers' states and its events."""

from .api import EVENT, Json, KubernetesApi

HOPELESS = ("InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")
"""Reasons for a waiting container that will never pass by themselves."""
PULL_FAILED = ("ErrImagePull", "ImagePullBackOff")
# The reasons of the cluster autoscaler's events. Neither is of the type Warning.
SCALING_UP, _NOT_SCALING_UP = "TriggeredScaleUp", "NotTriggerScaleUp"


def condition(found: Json, kind: str, status: str = "True") -> Json | None:
    conditions = found.get("status", {}).get("conditions") or []
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), None)


def complaints(found: Json) -> str:
    """What the scheduler says against a pod, or its controller against a Deployment."""
    said = (condition(found, "PodScheduled", "False"), condition(found, "ReplicaFailure"))
    return " ".join(each.get("message", "") for each in said if each)


def container_statuses(pod: Json) -> list[Json]:
    status = pod["status"]
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def events(api: KubernetesApi, name: str) -> list[Json]:
    return api.find(EVENT, fields=f"involvedObject.name={name}")


def warnings(api: KubernetesApi, name: str) -> list[str]:
    """The messages of the object's last few events that tell of trouble."""
    telling = [
        event.get("message", "")
        for event in events(api, name)
        if event.get("type") == "Warning" or event.get("reason") == _NOT_SCALING_UP
    ]
    return telling[-4:]
