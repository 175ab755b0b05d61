"""Finds the Artifact Registry repository that a machine's identity must be allowed to read."""

import contextlib

from ...spec.models.container import Image
from ...spec.models.train import TrainSpec
from .. import images
from ..errors import AuthError
from .api import GcpApi
from .steps import Repository

_GRANT = "artifactregistry.repositories.setIamPolicy"
# Each gcr.io host is a repository of that name, in a multi-region.
_GCR_LOCATIONS = {"gcr.io": "us", "us.gcr.io": "us", "eu.gcr.io": "europe", "asia.gcr.io": "asia"}


def repository_of(image: Image) -> Repository | None:
    parts = image.repository.split("/")
    # A project within a domain, example.com:project, is written with a slash.
    owner = 2 if "." in parts[0] else 1
    project, rest = ":".join(parts[:owner]), parts[owner:]
    if image.registry in _GCR_LOCATIONS and rest:
        location = _GCR_LOCATIONS[image.registry]
        return Repository(project=project, location=location, name=image.registry)
    location, found, _ = image.registry.partition("-docker.pkg.dev")
    if image.is_googles and found and len(rest) > 1:
        return Repository(project=project, location=location, name=rest[0])
    return None


def repository_to_grant(api: GcpApi, spec: TrainSpec) -> Repository | None:
    """The repository that a new account must be granted, if any. Raises if it cannot be."""
    container = spec.container
    if not container or container.login or not (repository := repository_of(container.parsed)):
        return None
    with contextlib.suppress(AuthError):  # as when the API is off in the worker's own project
        path = f"artifactregistry/v1/{repository}:testIamPermissions"
        held = api.call("POST", path, {"permissions": [_GRANT]}) or {}
        if _GRANT in held.get("permissions", []):
            return repository
    with contextlib.suppress(images.RegistryError):
        if images.look_up(container.parsed) is images.Answer.DENIED:
            raise AuthError(
                f"You may not let a machine pull from {repository}, or it does not exist.\n"
                "Set service_account to an account with roles/artifactregistry.reader on it, or "
                "ask its owner for roles/artifactregistry.admin.",
                "account",
            )
    return None
