"""Finds the offers for a `resources` entry, in its cloud's tables and the user's overrides."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..errors import Finding
from ..models.databricks import DatabricksResources
from ..models.gcp import GcpResources, region_of
from ..models.gke import GkeResources
from ..models.gpus import GCP_TYPES
from ..models.kubernetes import KubernetesResources
from ..models.oci import OciResources
from ..models.resources import MachineResources, Resources
from . import gcp, oci, overrides
from .machines import Machine, Mismatch
from .offer import Offer


@dataclass(frozen=True)
class _Table:
    cloud: str
    date: str
    select: Callable[[MachineResources, Sequence[Machine]], Machine]
    rate: Callable[[str, str, bool], float | None]
    machines: Callable[[], Sequence[Machine]]


_GCP = _Table("gcp", gcp.PRICES_DATE, gcp.select, gcp.rate, gcp.machines)
_OCI = _Table("oci", oci.PRICES_DATE, oci.select, oci.rate, oci.gpu_machines)
_TABLES = {"gcp": _GCP, "gke": _GCP, "oci": _OCI}


def offers(resources: Resources) -> list[Offer]:
    """Return one offer for each region, in the user's order.

    Raises SpecError if no machine satisfies the entry.
    """
    if isinstance(resources, DatabricksResources):
        return [_databricks(resources)]
    if isinstance(resources, KubernetesResources):
        return [_pods(resources)]
    if not isinstance(resources, GcpResources | OciResources | GkeResources):
        return []
    table = _TABLES[resources.cloud]
    rows = overrides.rows(table.cloud)
    machine, spot = _select(resources, table, rows), resources.use_spot
    return [
        Offer(
            cloud=resources.cloud,
            machine=machine.name,
            region=region,
            zones=zones,
            cpus=machine.cpus,
            memory=machine.memory,
            gpu=machine.gpu,
            gpu_type=_gcp_type(machine.gpu) if machine.gpu and table is _GCP else None,
            gpu_count=machine.gpu_count,
            gpu_attached=machine.gpu_attached,
            spot=spot,
            usd_hour=resources.price_per_hour
            or overrides.price(rows, machine, region, spot)
            or _list_price(table, machine, region, spot),
            known=machine.known,
        )
        for region, zones in _places(resources, machine).items()
    ]


def prices_date(cloud: str) -> str | None:
    """The date of the built-in prices, or None for a cloud that has none."""
    return _TABLES[cloud].date if cloud in _TABLES else None


def gpu_sets(cloud: str) -> list[tuple[str, int]]:
    """Each GPU model and count that one of the cloud's machines has."""
    added = (row.machine for row in overrides.rows(cloud) if row.machine.known)
    machines = (*_TABLES[cloud].machines(), *added)
    return sorted({(machine.gpu, machine.gpu_count) for machine in machines if machine.gpu})


def known_regions(resources: GcpResources | OciResources | GkeResources) -> list[str]:
    """Where the catalog has seen the entry's machine. Empty if it cannot tell."""
    table = _TABLES[resources.cloud]
    rows = overrides.rows(table.cloud)
    seen = gcp.regions(_select(resources, table, rows)) if table is _GCP else []
    return list(dict.fromkeys([*seen, *(row.region for row in rows if seen and row.region)]))


def is_offered(resources: GcpResources | OciResources, region: str) -> bool:
    """Whether the region has the entry's machine. True if the catalog cannot tell."""
    return region in (known_regions(resources) or [region])


def findings(resources: Resources) -> Iterator[Finding]:
    """Yield the errors and warnings that the catalog finds in an entry."""
    if not isinstance(resources, GcpResources | OciResources | GkeResources):
        return
    table = _TABLES[resources.cloud]
    rows = overrides.rows(table.cloud)
    try:
        machine = _select(resources, table, rows)
    except Mismatch as mismatch:
        yield Finding((mismatch.key,), mismatch.message)
        return
    if not machine.known:
        message = f"the catalog does not know {machine.name}, so only the cloud can check it."
        yield Finding(("instance_type",), message, warning=True)
    if table is not _GCP:
        return
    if machine.gpu in gcp.ENDING:
        message = f"GCP ends the {machine.gpu} on {gcp.ENDING[machine.gpu]}. The L4 succeeds it."
        yield Finding(("accelerators",), message, warning=True)
    seen = known_regions(resources)
    key = "location" if resources.cloud == "gke" else "zones" if resources.zones else "regions"
    for region in _places(resources, machine):
        if seen and region not in seen:
            what = machine.gpu or machine.name
            message = f"the catalog has no {what} in {region}. It has in {', '.join(seen[:4])}."
            yield Finding((key,), message, warning=True)


def _select(resources: MachineResources, table: _Table, rows: list[overrides.Row]) -> Machine:
    machine = table.select(resources, [row.machine for row in rows if row.machine.known])
    if any(row.usd_hour_spot and row.describes(machine) for row in rows):
        machine = replace(machine, spot=True)
    if resources.use_spot and not machine.spot:
        raise Mismatch("use_spot", f"{machine.name} cannot be preemptible. Remove use_spot.")
    scheduled = any(getattr(resources, key, None) for key in ("flex_start", "reservation"))
    if not (resources.use_spot or scheduled or machine.on_demand):
        key = "instance_type" if resources.instance_type else "accelerators"
        raise Mismatch(key, f"{machine.name} cannot be had on demand. Add use_spot: true.")
    return machine


def _places(
    resources: GcpResources | OciResources | GkeResources, machine: Machine
) -> dict[str, tuple[str, ...]]:
    zones = tuple(dict.fromkeys(resources.zones))
    if isinstance(resources, OciResources):
        return dict.fromkeys(resources.regions or [oci.DEFAULT_REGION], zones)
    if isinstance(resources, GkeResources):
        zonal = resources.location != resources.region
        return {resources.region: zones or ((resources.location,) if zonal else ())}
    regions = resources.regions or [*map(region_of, zones)] or gcp.regions(machine)[:1]
    return {
        region: tuple(zone for zone in zones if region_of(zone) == region)
        for region in regions or ["us-central1"]
    }


def _list_price(table: _Table, machine: Machine, region: str, spot: bool) -> float | None:
    costs = [(table.rate(part, region, spot) or 0) * n for part, n in machine.parts.items()]
    return round(sum(costs), 4) if costs and all(costs) else None


def _gcp_type(gpu: str) -> str:
    return GCP_TYPES.get(gpu, f"nvidia-{gpu.lower()}")


def _pods(resources: KubernetesResources) -> Offer:
    gpu, _, count = (resources.accelerators or "").partition(":")
    return Offer(
        cloud="kubernetes",
        machine="pods",
        region=resources.namespace,
        gpu=gpu or None,
        gpu_count=int(count or 0),
        usd_hour=resources.price_per_hour or 0,
    )


def _databricks(resources: DatabricksResources) -> Offer:
    rows, name = overrides.rows("databricks"), resources.instance_type
    listed = (row.machine for row in rows if row.machine.name.lower() == name.lower())
    machine = next(listed, Machine(name))
    # Without a spot price, the on-demand price is the upper bound.
    spot_price = overrides.price(rows, machine, "", spot=True) if resources.use_spot else None
    price = spot_price or overrides.price(rows, machine, "", spot=False)
    return Offer(
        cloud="databricks",
        machine=name,
        region="workspace",
        cpus=machine.cpus,
        memory=machine.memory,
        gpu=machine.gpu,
        gpu_count=machine.gpu_count,
        spot=resources.use_spot,
        usd_hour=resources.price_per_hour or price,
        known=machine.known,
    )
