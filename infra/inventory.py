"""The cloud's own listing, which is the only proof that nothing is left."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from .errors import TransientError
from .local.polling import poll_until

INSTALLATION_LABEL = "ebbtide-installation"
ENVIRONMENT_LABEL = "ebbtide-env"
EXPIRY_LABEL = "ebbtide-expires"
NAME_PREFIX = "ebb-"

Key = tuple[str, str]
"""A resource's Pulumi type and its name."""


@dataclass(frozen=True)
class Resource:
    """One thing that a cloud lists."""

    type: str
    """The Pulumi type, such as `gcp:compute/instance:Instance`."""
    name: str
    id: str
    """What Pulumi imports it by."""
    location: str = ""
    labels: Mapping[str, str] = field(default_factory=dict[str, str])

    @property
    def key(self) -> Key:
        return self.type, self.name

    @property
    def installation(self) -> str | None:
        return self.labels.get(INSTALLATION_LABEL)

    @property
    def environment(self) -> str | None:
        return self.labels.get(ENVIRONMENT_LABEL)

    @property
    def expires_at(self) -> float | None:
        value = self.labels.get(EXPIRY_LABEL, "")
        return float(value) if value.isdecimal() else None

    def named_after(self, name: str) -> bool:
        """Whether it bears the name of that step or environment."""
        return re.search(rf"(^|-){re.escape(name)}($|-)", self.name) is not None

    def __str__(self) -> str:
        where = f" in {self.location}" if self.location else ""
        return f"{self.type.rpartition(':')[2]} {self.name}{where}"


class Inventory(Protocol):
    """One scope of one cloud, reached without Pulumi. Every failure is a `CloudError`."""

    def resources(self) -> list[Resource]:
        """All that any ebbtide installation made here, in an order in which it can be deleted.

        That is whatever carries the installation label or has a name that starts with `ebb-`,
        and is not yet wholly gone. Users' data, such as a volume, is listed only if the cloud has
        copied our labels to it, and `delete` then refuses it. A listing that is partial raises.
        """
        ...

    def delete(self, resource: Resource) -> None:
        """Delete it and wait until it is gone. Deleting what is gone succeeds."""
        ...


def ownership(installation: str, environment: str, expires_at: float | None) -> dict[str, str]:
    """The labels by which `reap` knows a resource even when the ledger does not."""
    labels = {INSTALLATION_LABEL: installation, ENVIRONMENT_LABEL: environment}
    if expires_at is not None:
        labels[EXPIRY_LABEL] = str(int(expires_at))
    return labels


def is_ours(name: str, labels: Mapping[str, str]) -> bool:
    """Whether any ebbtide installation made the resource."""
    return name.startswith(NAME_PREFIX) or INSTALLATION_LABEL in labels


def confirm_deleted(
    resource: Resource, is_gone: Callable[[], bool], *, every: float, timeout: float
) -> None:
    """Wait until `is_gone` finds that the cloud no longer lists the resource, or raise."""
    if not poll_until(is_gone, every=every, timeout=timeout):
        raise TransientError(f"{resource} is still listed after its delete.")
