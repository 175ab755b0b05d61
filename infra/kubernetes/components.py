"""The Pulumi components of the Kubernetes steps. Objects are written as the API spells them."""

from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from ..engine.component import StepComponent
from ..world import World
from . import job_pod, pod
from .steps import (
    REVISION_LABEL,
    TRAFFIC_LABEL,
    AccountOutputs,
    AccountStep,
    AutoscalerStep,
    DeploymentStep,
    JobStep,
    Namespace,
    ServiceStep,
)

# ebbtide does the waiting: it can be cancelled, and it can say why a pod is not ready.
_NO_WAIT = {"pulumi.com/skipAwait": "true"}
# Each cloud reads its own and ignores the rest.
_INTERNAL_BALANCER = {
    "networking.gke.io/load-balancer-type": "Internal",
    "service.beta.kubernetes.io/aws-load-balancer-internal": "true",
    "service.beta.kubernetes.io/aws-load-balancer-scheme": "internal",
    "service.beta.kubernetes.io/azure-load-balancer-internal": "true",
    "service.beta.kubernetes.io/oci-load-balancer-internal": "true",
}
_PRIVATE_RANGES = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")


class _Component(StepComponent):
    def __init__(
        self, name: str, place: Namespace, world: World, owner: AccountOutputs | None
    ) -> None:
        super().__init__(self.token, name)
        self._place, self._owner = place, owner
        self._provider = kubernetes.Provider(
            name,
            **place.cluster.provider_arguments(world),
            # A step never moves to another cluster, whatever changes in a worker's kubeconfig.
            cluster_identifier=name,
            # For a create whose answer was lost. Names were checked to be free or ours.
            upsert_existing_objects=True,
            opts=pulumi.ResourceOptions(parent=self),
        )

    def _child(self, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, provider=self._provider, **options)

    def _metadata(self, name: str, annotations: dict[str, str] | None = None) -> Any:
        return {
            "name": name,
            "namespace": self._place.namespace,
            "labels": {**self._place.labels, **_identity(self._place)},
            **({"annotations": annotations} if annotations else {}),
            **({"ownerReferences": self._owner.references} if self._owner else {}),
        }


class AccountComponent(_Component):
    token = "ebbtide:kubernetes:Account"

    def __init__(self, name: str, step: AccountStep, world: World) -> None:
        super().__init__(name, step.place, world, None)
        first = []
        if step.make_namespace:
            metadata: Any = {"name": step.place.namespace, "labels": step.place.pods()}
            # It goes with its cluster. Deleting it could hang on an API that has lost its nodes.
            options = self._child(retain_on_delete=True)
            first = [kubernetes.core.v1.Namespace(name, metadata=metadata, opts=options)]
        account = kubernetes.core.v1.ServiceAccount(
            name, metadata=self._metadata(name), opts=self._child(depends_on=first)
        )
        self._finish(name=name, uid=account.metadata.uid)


class ServiceComponent(_Component):
    token = "ebbtide:kubernetes:Service"

    def __init__(self, name: str, step: ServiceStep, world: World) -> None:
        super().__init__(name, step.place, world, step.owner)
        spec: Any = {
            "type": "ClusterIP",
            "selector": {**step.place.pods(), TRAFFIC_LABEL: "on"},
            "ports": [
                {"name": "grpc", "port": pod.GRPC_PORT, "targetPort": pod.GRPC_PORT},
                {"name": "http", "port": pod.REST_PORT, "targetPort": pod.REST_PORT},
            ],
        }
        if step.expose != "cluster":
            spec["type"] = "LoadBalancer"
            # The ranges keep it private even on a cloud that knows none of the annotations.
            spec["loadBalancerSourceRanges"] = list(step.allow_from or _PRIVATE_RANGES)
        annotations = {**_NO_WAIT, **(_INTERNAL_BALANCER if step.expose == "internal" else {})}
        kubernetes.core.v1.Service(
            step.place.name,
            metadata=self._metadata(step.place.name, annotations),
            spec=spec,
            opts=self._child(),
        )
        self._finish()


class AutoscalerComponent(_Component):
    token = "ebbtide:kubernetes:Autoscaler"

    def __init__(self, name: str, step: AutoscalerStep, world: World) -> None:
        super().__init__(name, step.place, world, step.owner)
        stable = step.place.deployment("stable")
        target = {"type": "Utilization", "averageUtilization": step.target_cpu}
        scaling: Any = {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": stable},
            "minReplicas": min(step.max, max(step.min, step.floor)),
            "maxReplicas": step.max,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        }
        kubernetes.autoscaling.v2.HorizontalPodAutoscaler(
            stable, metadata=self._metadata(stable), spec=scaling, opts=self._child()
        )
        # minAvailable would block every node drain while there is one replica.
        budget: Any = {"maxUnavailable": 1, "selector": {"matchLabels": step.place.pods("stable")}}
        kubernetes.policy.v1.PodDisruptionBudget(
            stable, metadata=self._metadata(stable), spec=budget, opts=self._child()
        )
        self._finish()


class DeploymentComponent(_Component):
    token = "ebbtide:kubernetes:Deployment"

    def __init__(self, name: str, step: DeploymentStep, world: World) -> None:
        super().__init__(name, step.place, world, step.owner)
        chosen = step.place.pods(step.track)
        labels = {**chosen, **_identity(step.place), REVISION_LABEL: step.revision.id}
        # A canary's pods get this label one by one, and only once each has passed.
        if step.track == "stable":
            labels[TRAFFIC_LABEL] = "on"
        spec: Any = {
            "selector": {"matchLabels": chosen},
            "strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}},
            "revisionHistoryLimit": 2,
            "template": pod.template(step.revision, step.owner.name, labels),
        }
        if step.node_selector:
            spec["template"]["spec"]["nodeSelector"] = step.node_selector
        # Pulumi would send a None as null, and so claim the field that the HPA must own.
        if step.replicas is not None:
            spec["replicas"] = step.replicas
        called = step.place.deployment(step.track)
        kubernetes.apps.v1.Deployment(
            called, metadata=self._metadata(called, _NO_WAIT), spec=spec, opts=self._child()
        )
        self._finish()


class JobComponent(_Component):
    token = "ebbtide:kubernetes:Job"

    def __init__(self, name: str, step: JobStep, world: World) -> None:
        super().__init__(name, step.place, world, None)
        spec: Any = {
            "completionMode": "Indexed",
            "completions": step.count,
            "parallelism": step.count,
            # So the loss of one pod ends them all. The run restarts the group, as a new Job.
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": step.ttl_seconds,
            "template": job_pod.template(name, step.shape, step.birth),
        }
        if seconds := step.deadline_seconds:
            spec["activeDeadlineSeconds"] = seconds
        shared = {"name": name, "namespace": step.place.namespace, "annotations": _NO_WAIT}
        queue = {"kueue.x-k8s.io/queue-name": step.queue} if step.queue else {}
        metadata: Any = shared | {"labels": step.place.labels | queue}
        # A later ebbtide's first process, or what Kueue adds, must not replace a kept Job.
        options = self._child(ignore_changes=["spec.template"])
        job = kubernetes.batch.v1.Job(name, metadata=metadata, spec=spec, opts=options)
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job.metadata.uid}
        metadata = shared | {"labels": step.place.labels, "ownerReferences": [owner]}
        headless: Any = {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {job_pod.JOB_LABEL: name},
        }
        kubernetes.core.v1.Service(name, metadata=metadata, spec=headless, opts=self._child())
        self._finish(name=name, uid=job.metadata.uid)


def _identity(place: Namespace) -> dict[str, str]:
    return {"app.kubernetes.io/name": "tf-serving", "app.kubernetes.io/instance": place.name}
