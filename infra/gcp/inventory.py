"""What ebbtide has made in one project."""

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from ..errors import CloudError, TransientError
from ..inventory import Resource, confirm_deleted, is_ours
from .api import GcpApi, Json, relative

_NAT = "gcp:compute/routerNat:RouterNat"
_DISK = "gcp:compute/disk:Disk"
_ACCOUNT = "gcp:serviceaccount/account:Account"
_DELETE_TIMEOUT = 180
# In an order in which they can be deleted.
_COLLECTIONS = {
    "aggregated/forwardingRules": "gcp:compute/forwardingRule:ForwardingRule",
    "aggregated/instances": "gcp:compute/instance:Instance",
    "aggregated/disks": _DISK,
    "aggregated/addresses": "gcp:compute/address:Address",
    "aggregated/routers": "gcp:compute/router:Router",
    "global/firewalls": "gcp:compute/firewall:Firewall",
    "aggregated/subnetworks": "gcp:compute/subnetwork:Subnetwork",
    "global/networks": "gcp:compute/network:Network",
}


class ComputeInventory:
    def __init__(self, api: GcpApi, project: str) -> None:
        self._api = api
        self._project = project

    def resources(self) -> list[Resource]:
        with ThreadPoolExecutor(4) as pool:
            listings = list(pool.map(lambda name: list(self.items(name)), _COLLECTIONS))
        items = [
            (kind, item)
            for kind, listing in zip(_COLLECTIONS.values(), listings, strict=True)
            for item in listing
            if is_ours(item["name"], labels_of(item))
        ]
        # An auto-delete disk goes with its machine, so it is listed only once that is gone.
        attached = [disk for _, item in items for disk in item.get("disks", [])]
        following = {
            relative(d["source"]) for d in attached if d.get("autoDelete") and "source" in d
        }
        found = (resource for kind, item in items for resource in _resources(kind, item))
        # Volumes come last, so that the refusal to delete one holds up nothing else.
        return sorted((each for each in found if each.id not in following), key=_is_volume)

    def delete(self, resource: Resource) -> None:
        if _is_volume(resource):
            raise CloudError(
                f"{resource} holds the data of a Kubernetes volume, so it was not deleted and "
                "still bills. Delete it, or remove its ebbtide labels to keep it."
            )
        # A NAT is a part of its router, which exists for nothing else.
        path = resource.id.rpartition("/")[0] if resource.type == _NAT else resource.id
        self._api.operate("DELETE", f"compute/v1/{path}")

    def items(self, collection: str) -> Iterator[Json]:
        """Everything in `global/KIND` or `aggregated/KIND`, whoever made it."""
        spread, kind = collection.split("/")
        query = {"returnPartialSuccess": "true"} if spread == "aggregated" else {}
        for page in self._api.pages(f"compute/v1/projects/{self._project}/{collection}", **query):
            if spread == "global":
                yield from page.get("items", [])
                continue
            places = page.get("items", {})
            silent = [
                k for k, v in places.items() if v.get("warning", {}).get("code") == "UNREACHABLE"
            ]
            if missing := page.get("unreachables") or silent:
                raise TransientError(f"The listing of {kind} lacks {', '.join(missing)}.")
            for place in places.values():
                yield from place.get(kind, [])


class AccountInventory:
    """Lists service accounts apart from the rest, so that only runs that make one need IAM."""

    def __init__(self, api: GcpApi, project: str) -> None:
        self._api = api
        self._project = project

    def resources(self) -> list[Resource]:
        pages = self._api.pages(f"iam/v1/projects/{self._project}/serviceAccounts", pageSize=100)
        accounts = (account for page in pages for account in page.get("accounts", []))
        found = (
            Resource(_ACCOUNT, a["email"].partition("@")[0], a["name"], labels=labels_of(a))
            for a in accounts
        )
        return [account for account in found if is_ours(account.name, account.labels)]

    def delete(self, resource: Resource) -> None:
        self._api.call("DELETE", f"iam/v1/{resource.id}")
        # IAM is only eventually consistent, and goes on listing a deleted account.
        confirm_deleted(
            resource,
            lambda: all(account.id != resource.id for account in self.resources()),
            every=self._api.poll,
            timeout=_DELETE_TIMEOUT,
        )


def as_description(labels: Mapping[str, str]) -> str:
    """Our own labels, for a resource that takes none."""
    return json.dumps({k: v for k, v in labels.items() if k.startswith("ebbtide-")}, sort_keys=True)


def labels_of(item: Json) -> dict[str, str]:
    """The item's labels, or else those that `as_description` put in its description."""
    try:
        described = json.loads(item.get("description") or "{}")
    except ValueError:
        described = {}
    return item.get("labels") or (described if isinstance(described, dict) else {})


def _is_volume(resource: Resource) -> bool:
    """Whether it is the disk of a user's PersistentVolume, to which GKE copies our labels."""
    is_marked = resource.name.startswith("pvc-") or "goog-gke-volume" in resource.labels
    return resource.type == _DISK and is_marked


def _resources(kind: str, item: Json) -> Iterator[Resource]:
    path = relative(item["selfLink"])
    location = (item.get("zone") or item.get("region") or "").rpartition("/")[2]
    for nat in item.get("nats", []):
        yield Resource(_NAT, nat["name"], f"{path}/{nat['name']}", location, labels_of(item))
    yield Resource(kind, item["name"], path, location, labels_of(item))
