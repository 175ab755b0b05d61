"""Whether a project's quotas have room for some machines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...spec.catalog import Offer
from ..cloud import CheckResult
from . import families
from .api import GcpApi, Json

# These series share the plain CPUS quota.
_SHARED_CPUS = ("n1", "e2", "f1", "g1")


@dataclass(frozen=True)
class QuotaDemand:
    """What a run asks of one region."""

    offer: Offer
    machines: int
    disk_size: int
    public: bool
    own_network: bool
    flex_start: bool = False
    short_lived: bool = False
    """GCP ends the machines within seven days, so their GPUs may draw on preemptible quota."""


def check_quotas(api: GcpApi, project: str, demand: QuotaDemand) -> Iterator[CheckResult]:
    offer, count = demand.offer, demand.machines
    project_wide = api.get(f"compute/v1/projects/{project}") or {}
    region = api.get(f"compute/v1/projects/{project}/regions/{offer.region}") or {}
    gpus, cpus = offer.gpu_count * count, (offer.cpus or 0) * count
    discounted = offer.spot or demand.flex_start
    series = offer.machine.partition("-")[0]
    gpu = f"NVIDIA_{(offer.gpu or '').upper().replace('-', '_')}_GPUS"
    cpu = "CPUS" if series in _SHARED_CPUS else f"{series.upper()}_CPUS"
    balanced = families.disk_type(offer.machine) == "pd-balanced"
    # GPU series are limited by their GPUs alone.
    cpus = 0 if families.has_gpus(offer) and not offer.gpu_attached else cpus

    yield from _check_quota(project_wide, ["GPUS_ALL_REGIONS"], project, gpus)
    yield from _check_quota(project_wide, ["CPUS_ALL_REGIONS"], project, cpus)
    yield from _check_quota(project_wide, ["NETWORKS"], project, int(demand.own_network))
    gpu_quotas = [f"PREEMPTIBLE_{gpu}", gpu] if discounted or demand.short_lived else [gpu]
    cpu_quotas = ["PREEMPTIBLE_CPUS", cpu] if discounted else [cpu]
    yield from _check_quota(region, gpu_quotas, project, gpus)
    yield from _check_quota(region, cpu_quotas, project, cpus)
    yield from _check_quota(region, ["IN_USE_ADDRESSES"], project, count * demand.public)
    disks = demand.disk_size * count * balanced
    yield from _check_quota(region, ["SSD_TOTAL_GB"], project, disks, " Or lower disk_size.")


def _check_quota(
    holder: Json, metrics: Sequence[str], project: str, needed: int, other_fix: str = ""
) -> Iterator[CheckResult]:
    """Checks the first of the quotas that was ever granted, on which GCP then draws alone.

    It yields nothing for the newest GPUs, whose quota Compute Engine does not list.
    """
    quotas = {quota["metric"]: quota for quota in holder.get("quotas", [])}
    listed = [quotas[metric] for metric in metrics if metric in quotas]
    if not (needed and listed):
        return
    quota = next((found for found in listed if found["limit"]), listed[-1])
    free = quota["limit"] - quota["usage"]
    where = holder["name"] if holder.get("kind") == "compute#region" else "the project"
    page = f"https://console.cloud.google.com/iam-admin/quotas?project={project}"
    yield CheckResult(
        f"gcp quota {quota['metric']} in {where}",
        quota["limit"] < 0 or free >= needed,
        f"{free:g} free of {quota['limit']:g}; the spec needs {needed}",
        f"Ask for {quota['usage'] + needed:g} or more at {page}.{other_fix}",
    )
