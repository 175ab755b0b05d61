"""What the Kubernetes steps need of a cluster, whoever made it."""

from abc import abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, SerializeAsAny

from ..step import Outputs, Scope
from ..world import World
from .api import KubernetesApi


class Cluster(Outputs):
    """How a cluster is found and reached.

    A subclass has a `kind` field, whose default is stored in the ledger. For a cluster that
    ebbtide builds, the kind is the name of the cloud's folder, and the subclass is in that
    folder's `cluster.py`.
    """

    _kinds: ClassVar[dict[str, type["Cluster"]]] = {}

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        Cluster._kinds[cls.model_fields["kind"].default] = cls

    @staticmethod
    def restore(stored: "Mapping[str, Any] | Cluster") -> "Cluster":
        """Return the cluster that a step's field or a scope describes."""
        if isinstance(stored, Cluster):
            return stored
        kind = stored["kind"]
        if kind not in Cluster._kinds:
            module = ".existing_cluster" if kind == "own" else f"..{kind}.cluster"
            try:
                import_module(module, __package__)
            except ModuleNotFoundError:
                raise ValueError(f"Only a newer ebbtide knows a {kind} cluster.") from None
        return Cluster._kinds[kind].model_validate(stored)

    @property
    @abstractmethod
    def scope(self) -> Scope:
        """The fields that find the cluster again. They hold no secret."""

    @abstractmethod
    def connect(self, world: World, namespace: str | None) -> KubernetesApi: ...

    @abstractmethod
    def gone(self, world: World) -> bool:
        """Whether the cluster is proven deleted, with all that was in it."""

    @abstractmethod
    def provider_arguments(self, world: World) -> dict[str, Any]:
        """The arguments with which Pulumi's Kubernetes provider reaches the cluster."""

    def environment(self) -> dict[str, str]:
        """Variables that the provider needs in the Pulumi process."""
        return {}


AnyCluster = Annotated[SerializeAsAny[Cluster], BeforeValidator(Cluster.restore)]
