"""Asks a container registry whether it would serve an image, by the OCI distribution API."""

import ipaddress
import re
from enum import Enum
from urllib.parse import urlsplit

import httpx

from ..spec.models.container import DOCKER_HUB, Image

Login = tuple[str, str]
"""A user's name and password."""

_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_TIMEOUT = 10


class Answer(Enum):
    FOUND = "found"
    MISSING = "missing"
    DENIED = "denied"
    """Most registries also say this of a repository that does not exist."""


class RegistryError(Exception):
    """The registry gave no answer that says anything about the image."""


def look_up(image: Image, login: Login | None = None) -> Answer:
    """Ask for the image's manifest, by a HEAD, which Docker Hub does not count as a pull."""
    host = "registry-1.docker.io" if image.registry == DOCKER_HUB else image.registry
    path = f"{host}/v2/{image.repository}/manifests/{image.version}"
    is_local = _is_loopback(f"//{host}")
    with httpx.Client(timeout=_TIMEOUT, follow_redirects=True, trust_env=not is_local) as client:
        client.headers["Accept"] = ", ".join(_MANIFESTS)
        try:
            try:
                reply = client.head(url := f"https://{path}")
            except httpx.ConnectError:
                if not is_local:  # Docker, too, speaks plain HTTP to loopback alone
                    raise
                reply = client.head(url := f"http://{path}")
            if reply.status_code == 401:
                reply = _authenticated(client, url, reply, image, login)
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError) as error:
            raise RegistryError(str(error) or type(error).__name__) from None
    answers = {200: Answer.FOUND, 404: Answer.MISSING, 401: Answer.DENIED, 403: Answer.DENIED}
    if reply.status_code not in answers:
        raise RegistryError(f"it answered {reply.status_code} {reply.reason_phrase}")
    return answers[reply.status_code]


def _authenticated(
    client: httpx.Client, url: str, refusal: httpx.Response, image: Image, login: Login | None
) -> httpx.Response:
    scheme, _, rest = refusal.headers.get("WWW-Authenticate", "").partition(" ")
    if scheme.lower() != "bearer":
        return client.head(url, auth=login) if login else refusal
    challenge = dict(re.findall(r'(\w+)="([^"]*)"', rest))
    realm = httpx.URL(challenge["realm"])
    if realm.scheme != "https" and not (_is_loopback(url) and _is_loopback(str(realm))):
        raise ValueError("it asks for the password over plain HTTP")
    query = {"scope": f"repository:{image.repository}:pull"}
    query |= {"service": challenge["service"]} if "service" in challenge else {}
    grant = client.get(realm.copy_merge_params(query), auth=login, headers={"Accept": "*/*"})
    if not grant.is_success:
        return grant
    token = grant.json().get("token") or grant.json()["access_token"]
    return client.head(url, headers={"Authorization": f"Bearer {token}"})


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
