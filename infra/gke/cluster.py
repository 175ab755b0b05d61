"""How one of our GKE clusters is reached."""

import json
import sys
from typing import Any, Literal, Self

from ..errors import InvalidError, TransientError
from ..gcp.api import GcpApi
from ..kubernetes.api import KubernetesApi
from ..kubernetes.cluster import Cluster
from ..step import Scope
from ..world import World
from .token import API_VERSION

_TOKEN_MODULE = "ebbtide.infra.gke.token"


class GkeCluster(Cluster):
    kind: Literal["gke"] = "gke"
    project: str
    location: str
    name: str
    endpoint: str = ""
    """Empty for a cluster that `plan` only previews."""
    authority: str = ""
    """The API server's CA certificate, in base64."""

    @property
    def path(self) -> str:
        return f"projects/{self.project}/locations/{self.location}/clusters/{self.name}"

    @property
    def scope(self) -> Scope:
        return self.model_dump(exclude={"endpoint", "authority"})

    def refreshed(self, world: World) -> Self | None:
        """Return the cluster with today's address and certificate, or None if it is gone."""
        found = GcpApi(world).get(f"container/v1/{self.path}")
        if found is None:
            return None
        authority = found.get("masterAuth", {}).get("clusterCaCertificate", "")
        endpoint = found.get("endpoint", "")
        return self.model_copy(update={"endpoint": endpoint, "authority": authority})

    def gone(self, world: World) -> bool:
        return self.refreshed(world) is None

    def connect(self, world: World, namespace: str | None) -> KubernetesApi:
        from kubernetes import client, config

        configuration: Any = client.Configuration()
        google = GcpApi(world)
        kubeconfig = self._reachable(world)._kubeconfig({"token": "unset"})
        config.load_kube_config_from_dict(kubeconfig, None, configuration, False)

        def renew(_: object) -> None:
            # The key's name differs between releases of the client.
            for key in configuration.api_key:
                configuration.api_key[key] = f"Bearer {google.token()}"

        configuration.refresh_api_key_hook = renew
        return KubernetesApi(configuration, namespace)

    def kubeconfig(self, world: World, namespace: str, variables: dict[str, str]) -> dict[str, Any]:
        """A kubeconfig for the user's kubectl. `variables` are set for the credential plugin."""
        plugin = _plugin(sys.executable, "-P", "-m", _TOKEN_MODULE, world.root.name)
        plugin["exec"]["env"] = [{"name": name, "value": text} for name, text in variables.items()]
        return self._reachable(world)._kubeconfig(plugin, namespace)

    def provider_arguments(self, world: World) -> dict[str, Any]:
        import pulumi

        if not self.endpoint:
            return {"kubeconfig": pulumi.Output.from_input(pulumi.UNKNOWN)}
        # This is kept in the stack, where another worker will find it, so it names no path.
        script = f'exec "$EBBTIDE_PYTHON" -P -m {_TOKEN_MODULE} {world.root.name}'
        kubeconfig = self._reachable(world)._kubeconfig(_plugin("sh", "-c", script))
        return {"kubeconfig": json.dumps(kubeconfig)}

    def environment(self) -> dict[str, str]:
        return {"EBBTIDE_PYTHON": sys.executable}

    def _reachable(self, world: World) -> Self:
        if not (found := self.refreshed(world)):
            raise InvalidError(
                f"The cluster {self.name} is gone. Run `ebbtide down` on the service, and then "
                "its spec again."
            )
        if not found.endpoint:
            raise TransientError(f"The cluster {self.name} has no address yet.")
        return found

    def _kubeconfig(self, user: dict[str, Any], namespace: str = "default") -> dict[str, Any]:
        server = {
            "server": f"https://{self.endpoint}",
            "certificate-authority-data": self.authority,
        }
        context = {"cluster": self.name, "user": self.name, "namespace": namespace}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.name,
            "clusters": [{"name": self.name, "cluster": server}],
            "users": [{"name": self.name, "user": user}],
            "contexts": [{"name": self.name, "context": context}],
        }


def _plugin(command: str, *arguments: str) -> dict[str, Any]:
    how = {"apiVersion": API_VERSION, "interactiveMode": "Never"}
    return {"exec": {**how, "command": command, "args": list(arguments)}}
