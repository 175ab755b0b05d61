"""A node pool's size, which GKE shows only through its instance groups, one in each zone."""

from ..errors import CapacityError, classify
from ..gcp.api import GcpApi, Json, relative
from ..gcp.errors import RULES
from ..local.polling import poll_until
from ..step import Pause
from ..world import World
from .cluster import GkeCluster

_START_TIMEOUT = 900


def size(world: World, cluster: GkeCluster, pool: str) -> int:
    return sum(group["targetSize"] for group in _groups(GcpApi(world), cluster, pool).values())


def grow_to(world: World, cluster: GkeCluster, pool: str, least: int, pause: Pause) -> None:
    """Adds nodes, evenly over the zones, until the pool has `least`, and waits for them.

    GKE's autoscaler adds nodes only for pods that wait, whatever its minimum. GKE's own resize
    gives every zone the same number, so this resizes the groups, as that autoscaler does.
    """
    api = GcpApi(world)
    sizes = {path: group["targetSize"] for path, group in _groups(api, cluster, pool).items()}
    open_groups, refusal = list(sizes), None
    while sum(sizes.values()) < least and open_groups:
        wanted = dict(sizes)
        for _ in range(least - sum(sizes.values())):
            wanted[min(open_groups, key=wanted.__getitem__)] += 1
        grown = [path for path in open_groups if wanted[path] > sizes[path]]
        for path in grown:
            api.operate("POST", f"{path}/resize?size={wanted[path]}")
        for path in grown:
            if failure := _wait_for_nodes(api, path, wanted[path], pause):
                # Another zone may have the machine.
                api.operate("POST", f"{path}/resize?size={sizes[path]}")
                open_groups.remove(path)
                refusal = failure
            else:
                sizes[path] = wanted[path]
    if refusal and not open_groups:
        raise refusal


def _wait_for_nodes(api: GcpApi, path: str, size: int, pause: Pause) -> Exception | None:
    """Returns why the group did not get its nodes, or None once it has."""
    errors: list[str] = []

    def settled() -> bool:
        nodes = (api.call("POST", f"{path}/listManagedInstances") or {}).get("managedInstances", [])
        attempts = (node.get("lastAttempt", {}).get("errors", {}) for node in nodes)
        errors[:] = [error["message"] for each in attempts for error in each.get("errors", [])]
        running = sum(node.get("instanceStatus") == "RUNNING" for node in nodes)
        if running >= size:
            errors.clear()
        return running >= size or bool(errors)

    if not poll_until(settled, every=api.poll, timeout=_START_TIMEOUT, pause=pause):
        return CapacityError(f"A node of the pool did not start in {_START_TIMEOUT} s.")
    return classify(errors[0], RULES) if errors else None


def _groups(api: GcpApi, cluster: GkeCluster, pool: str) -> dict[str, Json]:
    """The pool's instance group managers, by their paths."""
    found = api.get(f"container/v1/{cluster.path}/nodePools/{pool}") or {}
    paths = (f"compute/v1/{relative(link)}" for link in found.get("instanceGroupUrls", []))
    return {path: {"targetSize": 0} | (api.get(path) or {}) for path in paths}
