"""Changes the service's Kubernetes objects, as the rollout decides."""

from functools import cached_property
from typing import Any

from ...infra.kubernetes.api import DEPLOYMENT, EVENT, POD, SERVICE, selector
from ...infra.kubernetes.cloud import ClusterCloud
from ...infra.kubernetes.pod import DRAIN_SECONDS, REST_PORT
from ...infra.kubernetes.revision import Revision
from ...infra.kubernetes.stages import serve_spec
from ...infra.kubernetes.steps import TRAFFIC_LABEL, DeploymentStep, ServiceStep, Track
from ...infra.local.polling import poll_until
from ...infra.step import Pause
from ..runner import JobError, RunnerContext
from .analysis import CanaryFailedError
from .pods import Pods

_PULL_POLLS = 6
_ADDRESS_TIMEOUT = 600


class Service:
    def __init__(self, context: RunnerContext, pause: Pause) -> None:
        self._context = context
        self._builder = context.builder
        self._pause = pause
        self._timeout = serve_spec(context.request).canary.load_timeout.seconds
        if not (placed := context.builder.find(ServiceStep)):
            raise JobError("The service is gone. Run its spec again.")
        self.place, self.owner = placed.step.place, placed.step.owner

    @cached_property
    def pods(self) -> Pods:
        world = self._context.world
        pull_timeout = _PULL_POLLS * world.poll
        api = self.place.connect(world)
        note = self._context.note
        return Pods(api, self.place, self._pause, note, pull_timeout, world.boot_timeout)

    @property
    def newest_nodes(self) -> dict[str, str]:
        """The selector of the nodes that the environment has now, without any that are retiring."""
        return self._cloud.node_selector(self._context.request, self._builder)

    @property
    def binds_pods(self) -> bool:
        return self._cloud.binds_pods(self._context.request)

    @property
    def _cloud(self) -> ClusterCloud[Any]:
        assert isinstance(self._context.cloud, ClusterCloud)
        return self._context.cloud

    def deploy(
        self, track: Track, revision: Revision, nodes: dict[str, str], replicas: int | None = None
    ) -> None:
        """Applies the track's Deployment, and waits until it runs only that revision."""
        step = DeploymentStep(
            place=self.place,
            owner=self.owner,
            track=track,
            revision=revision,
            replicas=replicas,
            node_selector=nodes if self.binds_pods or track == "canary" else {},
        )
        if not self.pods.api.get(DEPLOYMENT, self.place.deployment(track)):
            self._builder.remove(step.role)  # it was deleted by hand, and its stack cannot tell
        self._builder.apply(step)
        self.pods.wait_for_rollout(track, revision, self._timeout)

    def remove_canary(self) -> None:
        """Takes the canary's pods out of the Service, lets them drain, and deletes them."""
        api = self.pods.api
        for pod in api.metadata(POD, f"{selector(self.place.pods('canary'))},{TRAFFIC_LABEL}=on"):
            api.label(POD, pod["name"], {TRAFFIC_LABEL: "off"})
        if api.metadata(POD, f"{selector(self.place.pods('canary'))},{TRAFFIC_LABEL}"):
            self._pause(DRAIN_SECONDS)
        self._builder.remove(DeploymentStep.role_of("canary"))

    def restore_pods(self, good: Revision | None, nodes: dict[str, str]) -> None:
        self.remove_canary()
        if good is None:
            return self._builder.remove(DeploymentStep.role_of("stable"))
        try:
            self.deploy("stable", good, nodes)
        except CanaryFailedError as error:
            self._context.warn(f"The last good one, {good}, is not well either: {error}")

    def wait_for_address(self) -> None:
        if not poll_until(self._host, every=1, timeout=_ADDRESS_TIMEOUT, pause=self._pause):
            about = f"involvedObject.kind=Service,involvedObject.name={self.place.name}"
            events = self.pods.api.find(EVENT, fields=about)
            said = events[-1]["message"] if events else "Does this cluster have load balancers?"
            raise CanaryFailedError(f"its load balancer got no address. {said}")

    def endpoint(self, revision: Revision) -> str | None:
        host = self._host()
        return host and f"http://{host}:{REST_PORT}/v1/models/{revision.name}"

    def _host(self) -> str | None:
        if not (service := self.pods.api.get(SERVICE, self.place.name)):
            raise CanaryFailedError(
                f"someone has deleted the Service {self.place.name}. Run again."
            )
        if service["spec"]["type"] != "LoadBalancer":
            return f"{self.place.name}.{self.place.namespace}.svc.cluster.local"
        addresses = service["status"].get("loadBalancer", {}).get("ingress") or [{}]
        return addresses[0].get("ip") or addresses[0].get("hostname")
