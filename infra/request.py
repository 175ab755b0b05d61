"""What one attempt asks of a cloud: the spec, and the place that is being tried."""

from typing import TypeVar

from pydantic import BaseModel, ConfigDict

from ..spec.catalog import Offer
from ..spec.models.serve import ServeSpec
from ..spec.models.train import TrainResources, TrainSpec

Resources = TrainResources
"""One `resources` entry, of any cloud."""
EntryT = TypeVar("EntryT", bound=Resources)
Workload = TrainSpec | ServeSpec
"""A spec that has `resources` of its own."""

DEADLINE_MARGIN = 3600
"""Seconds, beyond the limits and `grace`, for creating the machines and collecting from them."""


class Candidate(BaseModel):
    """One place to try."""

    model_config = ConfigDict(frozen=True)

    entry: int
    """The index of its `resources` entry."""
    offer: Offer
    zone: str | None = None

    @property
    def location(self) -> str:
        return self.zone or self.offer.region

    def same_place(self, other: "Candidate") -> bool:
        return (self.offer.cloud, self.location) == (other.offer.cloud, other.location)

    def __str__(self) -> str:
        offer = self.offer
        price = "price unknown" if offer.usd_hour is None else f"${offer.usd_hour:.2f}/h"
        details = ", ".join(filter(None, [offer.accelerators, "spot" if offer.spot else "", price]))
        return f"{offer.machine} in {offer.cloud} {self.location} ({details})"


class LaunchRequest(BaseModel):
    """All that a cloud needs to build one attempt. It is worked out once, and stored."""

    model_config = ConfigDict(frozen=True)

    spec: TrainSpec | ServeSpec
    candidate: Candidate
    environment: str
    labels: dict[str, str]
    """The user's labels and ours. The same for every attempt of a run."""
    public_key: str
    kept: bool
    """The environment may outlive this run."""
    deadline: float | None
    """Epoch seconds by which this attempt's limits, `grace` and a margin have all passed."""
    seed_storage: str | None = None
    """The storage of the run given as `--from`, which the machines must be able to read."""
    floor: int = 0
    """The highest minimum that `scale` now asks for. An autoscaler's minimum is raised to it."""

    @property
    def resources(self) -> Resources:
        """The `resources` entry that is being tried."""
        entries = self.spec.resources
        return entries[self.candidate.entry] if isinstance(entries, list) else entries

    @property
    def train_spec(self) -> TrainSpec:
        """The spec, for code that runs only for a training job."""
        assert isinstance(self.spec, TrainSpec)
        return self.spec

    def resources_as(self, kind: type[EntryT]) -> EntryT:
        """The entry, for code that runs only on that kind's cloud."""
        entry = self.resources
        assert isinstance(entry, kind)
        return entry

    @property
    def num_nodes(self) -> int:
        return node_count(self.spec)


def node_count(spec: Workload | None) -> int:
    return spec.num_nodes if isinstance(spec, TrainSpec) else 1
