"""The Kubernetes API as plain JSON, over the official client's credentials and transport.

The client's typed classes are left alone: they take seconds to import and change between releases.
"""

import contextlib
import json
import ssl
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from ..errors import CloudError, TransientError, classify
from ..fleet import ExecRequest
from .errors import RULES

Json = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str

    @property
    def pulumi_type(self) -> str:
        group = self.api_version if "/" in self.api_version else "core/v1"
        return f"kubernetes:{group}:{self.name}"


ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
AUTOSCALER = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
EVENT = Kind("v1", "Event", "events")
JOB = Kind("batch/v1", "Job", "jobs")
POD = Kind("v1", "Pod", "pods")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes")


class KubernetesApi:
    """One namespace, or with None the whole cluster. Every failure is a `CloudError`."""

    def __init__(self, configuration: Any, namespace: str | None) -> None:
        from kubernetes.client import rest

        self._configuration = configuration
        self._pool = rest.RESTClientObject(configuration).pool_manager
        self.namespace = namespace

    def within(self, namespace: str) -> "KubernetesApi":
        return KubernetesApi(self._configuration, namespace)

    def get(self, kind: Kind, name: str) -> Json | None:
        answer = self._send("GET", self._path(kind, name), unless=(404,))
        return None if answer is None else json.loads(answer)

    def find(self, kind: Kind, labels: str = "", fields: str = "") -> list[Json]:
        query = {"labelSelector": labels, "fieldSelector": fields}
        return list(self._pages(kind, query, "application/json"))

    def metadata(self, kind: Kind, labels: str) -> list[Json]:
        """Each object's metadata alone, which spares the download of a packed model."""
        accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
        return [item["metadata"] for item in self._pages(kind, {"labelSelector": labels}, accept)]

    def create(self, kind: Kind, body: Json) -> None:
        """Create the object. One of that name that already exists is left as it is."""
        whole = {"apiVersion": kind.api_version, "kind": kind.name, **body}
        self._send("POST", f"{self._path(kind)}?fieldValidation=Strict", whole, unless=(409,))

    def label(self, kind: Kind, name: str, labels: dict[str, str | None]) -> None:
        patch = {"metadata": {"labels": labels}}
        self._send("PATCH", self._path(kind, name), patch, unless=(404,))

    def delete(self, kind: Kind, name: str, grace: int | None = None) -> None:
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": grace}
        self._send("DELETE", self._path(kind, name), options, unless=(404,))

    def log(self, pod: str, container: str, *, lines: int, previous: bool = False) -> str:
        """The log's last lines. Empty if the container has not started, or its log is gone."""
        query = {"container": container, "tailLines": lines, "previous": str(previous).lower()}
        path = f"{self._path(POD, pod)}/log?{urlencode(query)}"
        text = (self._send("GET", path, unless=(400, 404)) or b"").decode(errors="replace")
        return "" if text.startswith("unable to retrieve container logs") else text

    def tunnel(self, pod: str, port: int) -> Any:
        """A socket to the pod's port, through the API server."""
        from kubernetes.stream import ws_client

        url = f"{self._configuration.host}{self._path(POD, pod)}/portforward"
        with self._transport():
            forward = ws_client.portforward_call(
                self._configuration,
                "GET",
                url,
                query_params=[("ports", str(port))],
                headers=self._credentials(),
            )
        return forward.socket(port)

    def exec_request(
        self, pod: str, container: str, command: Sequence[str], terminal: bool
    ) -> ExecRequest:
        settings = self._configuration
        streams = ("stdin", "stdout", "tty" if terminal else "stderr")
        query = {"container": container, "command": command, **dict.fromkeys(streams, "true")}
        url = f"{settings.host}{self._path(POD, pod)}/exec?{urlencode(query, doseq=True)}"
        with self._transport():
            headers = self._credentials()
            tls = self._tls() if url.startswith("https:") else None
        # The client's pool is a proxy's only if the proxy applies to this cluster.
        proxy = settings.proxy if getattr(self._pool, "proxy", None) else None
        return ExecRequest(f"ws{url[4:]}", headers, tls, settings.tls_server_name, proxy)

    def may(self, verb: str, group: str, resource: str) -> bool:
        """Whether the caller's roles allow this in the namespace."""
        name, _, subresource = resource.partition("/")
        asked = {"namespace": self.namespace, "verb": verb, "group": group, "resource": name}
        review = {"spec": {"resourceAttributes": asked | {"subresource": subresource}}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return json.loads(self._send("POST", path, review) or b"")["status"]["allowed"]

    def _tls(self) -> ssl.SSLContext:
        settings = self._configuration
        context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        # Python 3.13's stricter checks refuse the authorities that many clusters were made with.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not settings.verify_ssl:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
        return context

    def _pages(self, kind: Kind, query: dict[str, str], accept: str) -> Iterator[Json]:
        token = ""
        while True:
            path = f"{self._path(kind)}?{urlencode({**query, 'limit': 500, 'continue': token})}"
            page = json.loads(self._send("GET", path, accept=accept) or b"")
            yield from page["items"] or []
            if not (token := page["metadata"].get("continue")):
                return

    def _path(self, kind: Kind, name: str = "") -> str:
        root = "api" if kind.api_version == "v1" else "apis"
        place = f"namespaces/{self.namespace}" if self.namespace else ""
        return "/" + "/".join(filter(None, [root, kind.api_version, place, kind.plural, name]))

    def _credentials(self) -> dict[str, str]:
        """The headers that log in. Asking for them renews a token that has expired."""
        return {auth["key"]: auth["value"] for auth in self._configuration.auth_settings().values()}

    def _send(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        unless: tuple[int, ...] = (),
        accept: str = "application/json, */*",
    ) -> bytes | None:
        """The answer, or None if its status is in `unless`."""
        sent = "application/merge-patch+json" if method == "PATCH" else "application/json"
        with self._transport():
            answer = self._pool.request(
                method,
                self._configuration.host + path,
                body=None if body is None else json.dumps(body),
                headers={"Accept": accept, "Content-Type": sent, **self._credentials()},
                timeout=60,
            )
        if answer.status in unless:
            return None
        if answer.status < 300:
            return answer.data
        text = answer.data.decode(errors="replace")
        with contextlib.suppress(ValueError, KeyError, TypeError):
            text = json.loads(text)["message"]
        text = f"Kubernetes answered {answer.status} to {method} {path.partition('?')[0]}: {text}"
        if answer.status in (410, 429) or answer.status >= 500:
            raise TransientError(text)
        raise classify(text, RULES)

    @contextlib.contextmanager
    def _transport(self) -> Iterator[None]:
        from kubernetes.client.exceptions import ApiException
        from urllib3.exceptions import HTTPError

        try:
            yield
        except (ApiException, HTTPError, OSError) as error:
            # The client's port-forward wraps even a Ctrl-C.
            if isinstance(error.__context__, KeyboardInterrupt | SystemExit):
                raise error.__context__ from None
            text = f"The cluster at {self._configuration.host} gave no answer: {error}"
            failure = CloudError if "CERTIFICATE_VERIFY_FAILED" in text else TransientError
            raise failure(text) from error


def selector(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())
