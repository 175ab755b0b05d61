"""A Kubernetes cluster that the user already has, and the settings of a training job's pods."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ..errors import Finding, shown
from .base import Gigabytes, Model, OneOrMore, OrOne, OrText, Text, Verbatim, lasting, matching
from .resources import Accelerators, Resources
from .units import Duration

ANY_GPU = "ANY"
"""The model in `accelerators: any:2`, as `one_accelerator` spells it."""
_LABEL = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = rf"([a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?/)?{_LABEL}"
_LABEL_RULE = "Use up to 63 letters and digits, with _ . and - only between them."
OBJECT_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"

Namespace = Annotated[
    str,
    matching(
        r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?",
        "a namespace",
        "Use up to 63 lowercase letters, digits and inner hyphens.",
    ),
]
_ObjectName = Annotated[
    str, matching(OBJECT_NAME, "a Kubernetes name", "Use lowercase letters, digits, . and -.")
]
_LabelKey = Annotated[str, matching(_LABEL_KEY, "a label's key", _LABEL_RULE)]
_LabelValue = Annotated[Verbatim, matching(f"({_LABEL})?", "a label's value", _LABEL_RULE)]


def _cores(value: Any) -> Any:
    if isinstance(value, str) and value.endswith("m") and value[:-1].isdecimal():
        return int(value[:-1]) / 1000
    return value.removesuffix("+") if isinstance(value, str) else value


Cores = Annotated[float, Field(ge=0.001), BeforeValidator(_cores), OrText]


class Toleration(Model):
    """Lets the pods run on nodes that have a taint."""

    key: _LabelKey | None = Field(default=None, description="The taint's key. The default is any.")
    operator: Literal["Equal", "Exists"] | None = Field(
        default=None, description="The default is Equal with a value, and otherwise Exists."
    )
    value: _LabelValue | None = Field(default=None, description="The taint's value.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = Field(
        default=None, description="The taint's effect. The default is any."
    )

    def findings(self) -> Iterator[Finding]:
        if self.value and self.operator == "Exists":
            yield Finding(("value",), "Exists matches any value. Remove one of the two.")
        if not self.key and (self.value or self.operator == "Equal"):
            yield Finding(("key",), "a value needs its key. Add the taint's key.")


def _as_taint(value: Any) -> Any:
    """Reads `key=value:Effect`, as kubectl writes a taint."""
    if not isinstance(value, str):
        return value
    pair, _, effect = value.strip().partition(":")
    key, _, text = pair.partition("=")
    return {"key": key, "value": text or None, "effect": effect or None}


class PodResources(Resources):
    """A cluster, on which a training job runs as pods."""

    node_selector: dict[_LabelKey, _LabelValue] = Field(
        default={}, description="For training: labels that the pods' nodes must have."
    )
    tolerations: Annotated[
        list[Annotated[Toleration, BeforeValidator(_as_taint), OrText]], OneOrMore, OrOne
    ] = Field(default=[], description="For training: the taints that the pods tolerate.")
    image_pull_secret: _ObjectName | None = Field(
        default=None, description="For training: a Secret of the namespace that can pull the image."
    )
    queue: Annotated[str, matching(_LABEL, "a queue's name", _LABEL_RULE)] | None = Field(
        default=None, description="For training: Kueue's LocalQueue, which admits the Job."
    )
    run_as_user: int = Field(
        default=1000, ge=0, lt=2**31, description="For training: the job's user id. 0 is root."
    )
    schedule_timeout: Annotated[Duration, lasting("1s")] = Field(
        default=Duration("10m"),
        description="For training: how long the pods may wait for their nodes, also in a queue. "
        "After that it is a stockout.",
    )

    def changed(self, *keys: str) -> list[str]:
        """Those of the keys that do not have their default."""
        fields = type(self).model_fields
        return [key for key in keys if key in fields and getattr(self, key) != fields[key].default]


class KubernetesResources(PodResources):
    """A cluster of your own. ebbtide removes only what it made there."""

    cloud: Literal["kubernetes"] = Field(default="kubernetes", description="The cloud.")
    context: Text | None = Field(
        default=None, description="A context in the kubeconfig. The default is the current one."
    )
    namespace: Namespace = Field(default="default", description="The namespace of the pods.")
    kubeconfig: Text | None = Field(
        default=None, description="A kubeconfig file. The default is KUBECONFIG or ~/.kube/config."
    )
    accelerators: Accelerators | None = Field(
        default=None,
        description="For training: the GPU model and its count in each pod, such as L4:1. any:1 "
        "takes any model.",
    )
    cpus: Cores | None = Field(default=None, description="For training: each pod's vCPUs.")
    memory: Gigabytes | None = Field(
        default=None, description="For training: each pod's memory, in GB."
    )
    service_account: _ObjectName | None = Field(
        default=None, description="For training: the pods' ServiceAccount."
    )
    price_per_hour: float | None = Field(
        default=None, gt=0, description="For training: USD an hour for one pod. The default is 0."
    )

    def label_findings(self, labels: dict[str, str]) -> Iterator[Finding]:
        return kubernetes_label_findings(labels)


def kubernetes_label_findings(labels: dict[str, str]) -> Iterator[Finding]:
    for key, value in labels.items():
        if not re.fullmatch(_LABEL_KEY, key, re.ASCII):
            yield Finding(("labels", key), f"Kubernetes refuses this key. {_LABEL_RULE}")
        if value and not re.fullmatch(_LABEL, value, re.ASCII):
            message = f"Kubernetes refuses the value {shown(value)}. {_LABEL_RULE}"
            yield Finding(("labels", key), message)
