"""The OCI SDK's clients for one compartment in one region, with errors typed by their remedy."""

import pkgutil
import threading
from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from ..errors import CloudError, TransientError, classify
from ..step import Scope
from ..world import World
from .errors import RULES

Service = Literal["compute", "pools", "network", "volumes", "autoscaling", "identity", "limits"]

_CLIENTS: dict[Service, str] = {
    "compute": "oci.core:ComputeClient",
    "pools": "oci.core:ComputeManagementClient",
    "network": "oci.core:VirtualNetworkClient",
    "volumes": "oci.core:BlockstorageClient",
    "autoscaling": "oci.autoscaling:AutoScalingClient",
    "identity": "oci.identity:IdentityClient",
    "limits": "oci.limits:LimitsClient",
}
_connecting = threading.Lock()


class Compartment(BaseModel):
    """A compartment in a region, and the profile that reaches it."""

    model_config = ConfigDict(frozen=True)

    compartment: str
    region: str
    profile: str | None = None

    @property
    def scope(self) -> Scope:
        return self.model_dump(exclude_none=True)


class OciApi:
    def __init__(self, world: World, place: Compartment) -> None:
        self.world = world
        self.place = place
        self._clients: dict[tuple[Service, str | None], Any] = {}

    def call(self, service: Service, operation: str, *arguments: Any, **options: Any) -> Any:
        """The data of one call, named as in the SDK."""
        return self._send(service, lambda c: getattr(c, operation)(*arguments, **options)).data

    def call_if_found(self, service: Service, operation: str, *arguments: Any) -> Any:
        """Like `call`, with None for a 404. That may be a lost permission, and proves nothing."""
        try:
            return self.call(service, operation, *arguments)
        except CloudError as error:
            if getattr(error.__cause__, "status", None) != 404:
                raise
            return None

    def listing(self, service: Service, operation: str, **filters: Any) -> list[Any]:
        """Every page of one of the compartment's listings."""
        filters["compartment_id"] = self.place.compartment
        found: list[Any] = []
        while True:
            page = self._send(service, lambda client: getattr(client, operation)(**filters))
            found += page.data
            if not page.has_next_page:
                return found
            filters["page"] = page.next_page

    def _send(self, service: Service, request: Callable[[Any], Any], *, again: bool = True) -> Any:
        client = self._client(service)
        from oci.exceptions import ServiceError

        try:
            return request(client)
        except ServiceError as error:
            if error.status == 401 and again:
                # A session's token lasts an hour, and its file may have been renewed since.
                self._clients.clear()
                return self._send(service, request, again=False)
            raise self._refusal(error) from error
        except OSError as error:  # the base of every exception of the SDK's HTTP library
            raise TransientError(f"OCI gave no answer in {self.place.region}: {error}") from error

    def _refusal(self, error: Any) -> CloudError:
        where = f"{error.operation_name} in {self.place.region}"
        typed = classify(f"{error.status}-{error.code}, {error.message} ({where})", RULES)
        unknown = type(typed) is CloudError
        return TransientError(str(typed)) if unknown and error.status >= 500 else typed

    def _client(self, service: Service) -> Any:
        access = self.world.access("oci")
        with _connecting:  # the SDK's lazy imports race
            if (client := self._clients.get((service, access.endpoint))) is None:
                client = self._connect(service, access.endpoint, access.token)
                self._clients[service, access.endpoint] = client
            return client

    def _connect(self, service: Service, endpoint: str | None, token: str | None) -> Any:
        import oci

        from . import credentials

        config, signer = credentials.find(self.place.region, self.place.profile, token)
        # The SDK's own default would retry for ten minutes, during which no cancel is noticed.
        retries = oci.retry.RetryStrategyBuilder(
            max_attempts=4, retry_base_sleep_time_seconds=self.world.backoff / 5
        )
        client = pkgutil.resolve_name(_CLIENTS[service])(
            config,
            signer=signer,
            service_endpoint=endpoint and f"{endpoint}/{self.place.region}",
            retry_strategy=retries.get_retry_strategy(),
            circuit_breaker_strategy=oci.circuit_breaker.NoCircuitBreakerStrategy(),
        )
        if endpoint:
            # The user's web proxy is for the way to Oracle, and must not see this token.
            client.base_client.session.trust_env = False
        return client
