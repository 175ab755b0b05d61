"""The one object that knows whether the far end is a real cloud or the simulator."""

import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from ..spec import settings
from ..spec.errors import SpecError
from .local.files import write_once

Need = Literal["containers", "fuse", "absolute-paths"]


@dataclass(frozen=True)
class Access:
    """How an SDK reaches a cloud. None leaves the SDK's own default and credentials."""

    endpoint: str | None = None
    token: str | None = None


@dataclass(frozen=True)
class BucketStandIn:
    """What plays a bucket in a rehearsal: a folder, or else a rehearsal S3 server."""

    folder: Path | None = None
    s3_endpoint: str | None = None


@dataclass(frozen=True)
class JumpHost:
    """An SSH server that forwards to machines. What is None comes from the user's ~/.ssh."""

    user: str
    host: str
    port: int | None = None
    password: str | None = None
    host_key: str | None = None


class World(ABC):
    simulated: ClassVar[bool]
    """For labelling results. No behaviour depends on it."""
    poll: ClassVar[float]
    """Seconds between two questions to the cloud about the same thing."""
    backoff: ClassVar[float]
    """Seconds before the first retry of a transient error."""
    _boot_timeout: ClassVar[float]
    _ledger_variable: ClassVar[str]

    def __init__(self) -> None:
        self.root = settings.home() / ("simulated" if self.simulated else "real")
        # Read once now, so that a bad value is refused before anything is created.
        _ = self.boot_timeout, settings.idle_seconds()

    @property
    def boot_timeout(self) -> float:
        """Seconds that a new machine gets to offer SSH, and then its GPUs."""
        return settings.seconds("EBBTIDE_BOOT_TIMEOUT", self._boot_timeout)

    @property
    def ledger_url(self) -> str:
        return os.environ.get(self._ledger_variable) or f"sqlite:///{self.folder() / 'ledger.db'}"

    @property
    def has_ledger(self) -> bool:
        """Whether this world was ever used. Opening its ledger would make one."""
        return self.root.exists() or self.shares_ledger

    @property
    def shares_ledger(self) -> bool:
        """Whether the ledger is one that other workers may use too."""
        return bool(os.environ.get(self._ledger_variable))

    @property
    def backend_url(self) -> str:
        return f"file://{self.folder('pulumi')}"

    @property
    def passphrase(self) -> str:
        """Encrypts Pulumi's secrets and the SSH keys in the ledger."""
        if given := os.environ.get("PULUMI_CONFIG_PASSPHRASE"):
            return given
        if file := os.environ.get("PULUMI_CONFIG_PASSPHRASE_FILE"):
            try:
                return Path(file).read_text().strip()
            except OSError as error:
                raise SpecError(f"PULUMI_CONFIG_PASSPHRASE_FILE cannot be read: {error}") from None
        return write_once(self.folder() / "passphrase", secrets.token_urlsafe(32))

    def folder(self, *parts: str) -> Path:
        """A folder of this world's state, made if missing, that only the user can enter."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.root.joinpath(*parts)
        path.mkdir(parents=True, exist_ok=True)
        return path

    @abstractmethod
    def access(self, cloud: str) -> Access: ...

    @abstractmethod
    def route(self, address: str, port: int) -> tuple[str, int]:
        """Where to connect for a machine's port. Raises OSError if there is no such place."""

    @abstractmethod
    def jump_host(self, named: str) -> JumpHost:
        """Where to log in for `user@host` or `user@host:port`."""

    @abstractmethod
    def own_address(self) -> str:
        """This worker's public IPv4 address, as a cloud's firewall sees it."""

    @abstractmethod
    def pulumi_program(self) -> Path: ...

    @abstractmethod
    def pulumi_environment(self) -> dict[str, str]: ...

    def bucket_stand_in(self, url: str) -> BucketStandIn | None:
        """None means the bucket itself."""
        return None

    def cluster_stand_in(self) -> Path | None:
        """The kubeconfig of what plays the user's own cluster. None means that cluster itself."""
        return None

    def unmodelled_types(self, types: Sequence[str]) -> list[str]:
        """Those of the Pulumi types for which the far end only echoes the inputs."""
        return []

    def machine_lacks(self, needs: Mapping[str, Need]) -> dict[str, str]:
        """Says, under the same keys, why a machine cannot meet a need. A real one meets all."""
        return {}

    def machine_program(self, package: str, program: str) -> str | None:
        """Where machines already have a conda-forge program. None: they must download it."""
        return None


def open_world(simulate: bool) -> World:
    from .worlds import RealWorld, SimulatedWorld

    return SimulatedWorld() if simulate else RealWorld()
