"""Lists the catalog's GPU machines with their prices."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypedDict

from ..errors import SpecError, shown, suggestion
from ..models.gpus import by_memory, gpu_memory
from ..models.resources import one_accelerator
from .choices import ANY_ACCOUNT, MODELS
from .lookup import gpu_sets, is_offered, known_regions, offers
from .machines import Mismatch


class GpuMachine(TypedDict):
    cloud: str
    machine: str
    region: str
    gpu: str
    gpu_count: int
    gpu_memory: int | None
    usd_hour: float | None
    usd_hour_spot: float | None


def gpu_machines(wish: str | None, regions: Mapping[str, Sequence[str]] | None) -> list[GpuMachine]:
    """The machine that a spec would get for each GPU and count, cheapest first.

    `wish` is as for `accelerators`, with any count if it names none. `regions` holds each cloud's;
    a cloud with none gets its default, and None means all that the catalog knows.
    """
    every = [(cloud, *each) for cloud in MODELS for each in gpu_sets(cloud)]
    found = [
        row
        for cloud, gpu, count in (_matching(wish, every) if wish else every)
        for row in _rows(cloud, gpu, count, None if regions is None else regions.get(cloud, []))
    ]
    return sorted(found, key=lambda row: row["usd_hour"] or row["usd_hour_spot"] or math.inf)


def _matching(wish: str, every: list[tuple[str, str, int]]) -> list[tuple[str, str, int]]:
    if wanted := by_memory(wish):
        memory, count = wanted
        return [e for e in every if (gpu_memory(e[1]) or 0) >= memory and count in (None, e[2])]
    try:
        model, _, number = one_accelerator(wish).partition(":")
    except ValueError:
        raise SpecError(f"{shown(wish)} is not a GPU. Write it like L4, A100:8 or 80GB.") from None
    known = sorted({gpu for _, gpu, _ in every})
    if model not in known:
        hint = suggestion(model, known)
        raise SpecError(f"The catalog has no {model}.{hint} It has {', '.join(known)}.")
    # A100 also finds A100-80GB.
    family = [each for each in every if f"{each[1]}-".startswith(f"{model}-")]
    return [each for each in family if ":" not in wish or each[2] == int(number)]


def _rows(cloud: str, gpu: str, count: int, regions: Sequence[str] | None) -> Iterator[GpuMachine]:
    prices: dict[tuple[str, str], dict[bool, float | None]] = {}
    for spot in (False, True):
        asked = {"accelerators": f"{gpu}:{count}", "use_spot": spot, **ANY_ACCOUNT[cloud]}
        entry = MODELS[cloud].model_validate(asked)
        with suppress(Mismatch):  # it is sold in one of the two ways only
            entry.regions = known_regions(entry) if regions is None else list(regions)
            for offer in offers(entry):
                if is_offered(entry, offer.region):
                    prices.setdefault((offer.machine, offer.region), {})[spot] = offer.usd_hour
    for (machine, region), price in prices.items():
        yield {
            "cloud": cloud,
            "machine": machine,
            "region": region,
            "gpu": gpu,
            "gpu_count": count,
            "gpu_memory": gpu_memory(gpu),
            "usd_hour": price.get(False),
            "usd_hour_spot": price.get(True),
        }
