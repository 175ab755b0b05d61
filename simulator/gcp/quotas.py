"""Quotas other than those of GPUs. The fault `limit` sets one, as in `SSD_TOTAL_GB=250`."""

from collections import Counter

from ..faults import Faults
from ..store import Json, Store
from . import base, errors

FAULT = "limit"

_GLOBAL = {"NETWORKS": 5, "CPUS_ALL_REGIONS": 9600}
_REGIONAL = {"SSD_TOTAL_GB": 500_000, "IN_USE_ADDRESSES": 500}


class Quotas:
    def __init__(self, store: Store, faults: Faults) -> None:
        self._store = store
        given = (target.partition("=") for target in faults.targets(FAULT))
        self._given = {metric: int(limit) for metric, _, limit in given if limit.isdecimal()}

    def listing(self, project: str, region: str | None) -> list[Json]:
        used = self._usage(project, region)
        return [
            {"metric": metric, "limit": float(self._given.get(metric, most)), "usage": used[metric]}
            for metric, most in (_REGIONAL if region else _GLOBAL).items()
        ]

    def require(self, project: str, region: str | None, metric: str, amount: int) -> None:
        limit = self._given.get(metric, (_GLOBAL | _REGIONAL)[metric])
        if amount and self._usage(project, region)[metric] + amount > limit:
            raise errors.over_quota(metric, region, float(limit))

    def _usage(self, project: str, region: str | None) -> Counter[str]:
        used = Counter[str]()
        for found in self._store.all():
            in_project = found.id.startswith(f"projects/{project}/")
            if not (in_project and region in (None, found.region)):
                continue
            if found.type == base.NETWORK:
                used["NETWORKS"] += 1
            elif found.type == base.DISK:
                used["SSD_TOTAL_GB"] += ssd_gigabytes(found.outputs)
            elif found.type == base.INSTANCE:
                used["CPUS_ALL_REGIONS"] += found.data["hardware"]["cpus"]
                used["IN_USE_ADDRESSES"] += is_public(found.inputs)
        return used


def ssd_gigabytes(disk: Json) -> int:
    return disk["size"] if disk["type"] in ("pd-balanced", "pd-ssd") else 0


def is_public(instance: Json) -> bool:
    return bool(instance["networkInterfaces"][0].get("accessConfigs"))
