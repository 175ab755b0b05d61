"""The order in which places are tried, and what each refusal rules out."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...infra.cloud import Cloud
from ...infra.errors import FailureScope
from ...infra.request import Candidate
from ...spec.catalog import Offer
from ...spec.models.pipeline import resource_entries
from ...spec.models.serve import ServeSpec
from ...spec.models.train import TrainSpec

Zones = Callable[[Cloud, Any, Offer], Sequence[str | None]]


class CandidateIterator:
    """One pass over the candidates. Zones are looked up only when their turn comes."""

    def __init__(
        self, spec: TrainSpec | ServeSpec, cloud: Callable[[str], Cloud], zones: Zones
    ) -> None:
        self._entries = resource_entries(spec)
        self._cheapest_first = isinstance(spec, TrainSpec) and spec.order == "cheapest"
        self._cloud = cloud
        self._zones = zones
        self._ruled_out: set[tuple[object, ...]] = set()

    def __iter__(self) -> Iterator[Candidate]:
        regions = self._regions()
        if self._cheapest_first:
            regions = sorted(regions, key=_price)
        for region in filter(self._open, regions):
            entry = self._entries[region.entry]
            for zone in self._zones(self._cloud(entry.cloud), entry, region.offer):
                candidate = region.model_copy(update={"zone": zone})
                if self._open(candidate):
                    yield candidate

    def rule_out(self, candidate: Candidate, reach: FailureScope) -> None:
        if reach != "zone":
            self._ruled_out.add(self._extents(candidate)[reach])

    def _regions(self) -> Iterator[Candidate]:
        for index, entry in enumerate(self._entries):
            for offer in self._cloud(entry.cloud).offers(entry):
                yield Candidate(entry=index, offer=offer)

    def _open(self, candidate: Candidate) -> bool:
        return self._ruled_out.isdisjoint(self._extents(candidate).values())

    def _extents(self, candidate: Candidate) -> dict[FailureScope, tuple[object, ...]]:
        entry = self._entries[candidate.entry]
        return {
            # A later entry may try the region again: spot and each GPU model have their own quota.
            "region": (candidate.entry, candidate.offer.region),
            "entry": (candidate.entry,),
            "account": (entry.cloud, self._cloud(entry.cloud).account(entry)),
        }


def _price(candidate: Candidate) -> float:
    return math.inf if candidate.offer.usd_hour is None else candidate.offer.usd_hour
