"""The real cluster that EBBTIDE_SIM_KUBECONFIG names."""

import functools
import json
import os
import ssl
from pathlib import Path
from typing import Any

from ..errors import CloudError
from ..store import Json

_MANAGER = "pulumi-kubernetes"


class RealCluster:
    """A client of the real cluster. Its calls block, so make them without the world's lock."""

    def __init__(self, file: str) -> None:
        from kubernetes import client, config
        from kubernetes.client import rest

        self.settings: Any = client.Configuration()
        try:
            config.load_kube_config(file, None, self.settings, False)
        except config.ConfigException as error:
            raise CloudError(f"EBBTIDE_SIM_KUBECONFIG names {file}: {error}") from None
        self._pool = rest.RESTClientObject(self.settings).pool_manager

    def get(self, path: str) -> Json | None:
        return self._send("GET", path)

    def apply(self, body: Json) -> Json:
        """Applies server-side, refusing an unknown field and one that another manager owns."""
        path = f"{path_of(body)}?fieldManager={_MANAGER}&fieldValidation=Strict"
        return self._send("PATCH", path, body, "application/apply-patch+yaml") or {}

    def patch(self, path: str, body: Json) -> None:
        self._send("PATCH", path, body, "application/merge-patch+json")

    def delete(self, path: str) -> None:
        self._send("DELETE", path, {"propagationPolicy": "Background"})

    def headers(self) -> dict[str, str]:
        return {auth["key"]: auth["value"] for auth in self.settings.auth_settings().values()}

    @functools.cached_property
    def tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.settings.ssl_ca_cert)
        if not self.settings.verify_ssl:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if self.settings.cert_file:
            context.load_cert_chain(self.settings.cert_file, self.settings.key_file)
        return context

    def _send(
        self, method: str, path: str, body: Json | None = None, kind: str = "application/json"
    ) -> Json | None:
        from urllib3.exceptions import HTTPError

        try:
            answer = self._pool.request(
                method,
                self.settings.host + path,
                body=body and json.dumps(body),
                headers={"Content-Type": kind, **self.headers()},
                timeout=60,
            )
        except HTTPError as error:
            raise unreachable(f"{self.settings.host}: {error}") from None
        if answer.status == 404 and method != "PATCH":
            return None
        found = json.loads(answer.data)
        if answer.status >= 300:
            raise CloudError(found.get("message", ""), answer.status, found.get("reason", ""))
        return found


def real_cluster(home: Path) -> RealCluster:
    note = home / "cluster"
    file = note.read_text() if note.exists() else os.environ.get("EBBTIDE_SIM_KUBECONFIG")
    if not file or not os.path.isfile(file):
        raise CloudError(
            "A rehearsal on Kubernetes needs a real cluster. Set EBBTIDE_SIM_KUBECONFIG to its "
            "kubeconfig; `make cluster` boots one."
        )
    return _load(file, os.path.getmtime(file))


@functools.lru_cache(maxsize=1)
def _load(file: str, _written: float) -> RealCluster:
    return RealCluster(file)


def path_of(body: Json) -> str:
    version, metadata = body["apiVersion"], body["metadata"]
    place = f"/namespaces/{metadata['namespace']}" if metadata.get("namespace") else ""
    root = "api" if version == "v1" else "apis"
    return f"/{root}/{version}{place}/{body['kind'].lower()}s/{metadata['name']}"


def unreachable(why: str) -> CloudError:
    return CloudError(f"configured Kubernetes cluster is unreachable: {why}", 503)
