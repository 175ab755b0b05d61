"""The calls of OCI's REST API that the SDK makes for look-ups, listings and deletes."""

import hmac
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from ..store import Json, Resource
from ..web import Request, Response, Route
from . import base, errors, network, offerings
from .instances import Instances, boot_volume
from .pools import Pools
from .principals import TENANCY, Principals, key_id

if TYPE_CHECKING:
    from ..world import World

# Short, so that a client which reads only the first page is found out.
PAGE_SIZE = 5
# The limit on each kind of GPU, core and memory, in each availability domain.
_LIMIT = 4096

_CORE = "20160918"
_COLLECTIONS = {
    f"{_CORE}/vcns": base.VCN,
    f"{_CORE}/subnets": base.SUBNET,
    f"{_CORE}/routeTables": base.ROUTE_TABLE,
    f"{_CORE}/securityLists": base.SECURITY_LIST,
    f"{_CORE}/internetGateways": base.INTERNET_GATEWAY,
    f"{_CORE}/natGateways": base.NAT_GATEWAY,
    f"{_CORE}/networkSecurityGroups": base.GROUP,
    f"{_CORE}/instances": base.INSTANCE,
    f"{_CORE}/bootVolumes": base.BOOT_VOLUME,
    f"{_CORE}/instanceConfigurations": base.CONFIGURATION,
    f"{_CORE}/instancePools": base.POOL,
    "20181001/autoScalingConfigurations": base.AUTOSCALER,
}
_DEFAULTS = {
    base.ROUTE_TABLE: ("defaultRouteTableId", "Default Route Table"),
    base.SECURITY_LIST: ("defaultSecurityListId", "Default Security List"),
}
_USERS_TABLE = "ocid1.routetable.of."
_STATEMENTS = {
    base.NO_DEADLINE_POLICY: "Allow dynamic-group vms to manage instance-family in tenancy",
    base.NO_POOL_POLICY: "Allow group users to use tag-namespaces in tenancy",
}
_PHASES = {"creating": "PROVISIONING", "deleting": "TERMINATING", "gone": "TERMINATED"}


class Rest:
    def __init__(
        self, world: "World", instances: Instances, pools: Pools, principals: Principals
    ) -> None:
        self._principals = principals
        self._world = world
        self._store = world.store
        self._instances = instances
        self._pools = pools

    def routes(self) -> Sequence[Route]:
        limit = "20190729/services/compute/limits/{name}/resourceAvailability"
        calls: list[tuple[str, str, Callable[..., Any]]] = [
            ("GET", f"{_CORE}/availabilityDomains", self._domains),
            ("GET", f"{_CORE}/shapes", self._shapes),
            ("GET", f"{_CORE}/images", self._images),
            ("GET", f"{_CORE}/subnets/{{id}}", self._subnet),
            ("GET", f"{_CORE}/vnicAttachments", self._attachments),
            ("GET", f"{_CORE}/vnics/{{id}}", self._vnic),
            ("GET", f"{_CORE}/instancePools/{{id}}/instances", self._members),
            ("POST", f"{_CORE}/instances/{{id}}", self._act),
            ("GET", limit, self._availability),
            ("POST", f"{_CORE}/computeCapacityReports", self._capacity),
            ("GET", f"{_CORE}/computeCapacityReservations/{{id}}", self._reservation),
            ("GET", f"{_CORE}/routeTables/{{id}}", self._route_table),
            ("GET", f"{_CORE}/compartments/{{id}}", self._parent),
            ("GET", f"{_CORE}/policies", self._policies),
        ]
        for path, type in _COLLECTIONS.items():
            calls += [
                ("GET", path, partial(self._list, type)),
                ("GET", f"{path}/{{id}}", partial(self._get, type)),
                ("DELETE", f"{path}/{{id}}", partial(self._delete, type)),
            ]
        return [
            Route(method, f"/oci/{{region}}/{path}", partial(self._signed, answer), bearer=False)
            for method, path, answer in calls
        ]

    def _signed(self, answer: Callable[..., Any], request: Request, **parts: str) -> Any:
        base.require_subscription(self._world.faults, parts["region"])
        if not hmac.compare_digest(key_id(request).encode(), f"ST${self._world.token}".encode()):
            self._principals.authorize(request)
        return answer(request, **parts)

    def _capacity(self, request: Request, region: str) -> Json:
        asked = request.json()
        if asked.get("compartmentId") != TENANCY:
            raise errors.invalid("compartmentId must be the root compartment.")
        full = self._world.faults.peek("stockout", ["oci", region, asked["availabilityDomain"]])
        status = {"availabilityStatus": "OUT_OF_HOST_CAPACITY" if full else "AVAILABLE"}
        return asked | {"shapeAvailabilities": [s | status for s in asked["shapeAvailabilities"]]}

    def _reservation(self, request: Request, region: str, id: str) -> Json:
        if self._world.faults.peek("no-reservation", ["oci", region]):
            raise errors.not_found()
        domain = offerings.reserved_domain(region)
        return {"id": id, "availabilityDomain": domain, "lifecycleState": "ACTIVE"}

    def _route_table(self, request: Request, region: str, id: str) -> Json:
        """Shows a route table. The user's own has a default route unless its id has `isolated`."""
        if not id.startswith(_USERS_TABLE):
            return self._get(base.ROUTE_TABLE, request, region, id)
        return {"id": id, "routeRules": [] if "isolated" in id else [{"destination": "0.0.0.0/0"}]}

    def _parent(self, request: Request, region: str, id: str) -> Json:
        return {"id": id, "compartmentId": None if id == TENANCY else TENANCY}

    def _policies(self, request: Request, region: str) -> Response:
        statements = [
            statement
            for fault, statement in _STATEMENTS.items()
            if not self._world.faults.peek(fault, ["oci"])
        ]
        at_root = _compartment(request) == TENANCY
        return _page(request, [{"statements": statements}] if at_root else [])

    def _domains(self, request: Request, region: str) -> list[Json]:
        compartment = _compartment(request)
        return [{"name": name, "compartmentId": compartment} for name in offerings.domains(region)]

    def _shapes(self, request: Request, region: str) -> Response:
        shapes = offerings.shapes_in(request.query.get("availabilityDomain", ""))
        described = [
            {
                "shape": name,
                "ocpus": shape.ocpus,
                "memoryInGBs": shape.memory,
                "gpus": shape.gpus,
                "quotaNames": _limit_names(shape),
            }
            for name, shape in shapes.items()
            if not (shape.gpus and self._world.faults.peek(base.NO_GPU_LIMIT, ["oci", region]))
        ]
        return _page(request, described)

    def _images(self, request: Request, region: str) -> Response:
        images = offerings.images(region)
        for key in ("displayName", "operatingSystem", "operatingSystemVersion"):
            images = [image for image in images if request.query.get(key) in (None, image[key])]
        if "GPU" not in request.query.get("shape", "GPU"):
            images = [image for image in images if "GPU" not in image["displayName"]]
        return _page(request, images[::-1] if request.query.get("sortOrder") == "DESC" else images)

    def _subnet(self, request: Request, region: str, id: str) -> Json:
        found = {"routeTableId": _USERS_TABLE + id} | network.subnet(self._store, region, id)
        return found | {"id": id, "lifecycleState": "AVAILABLE"}

    def _attachments(self, request: Request, region: str) -> Response:
        attachments = [
            {
                "id": instance.id.replace(".instance.", ".vnicattachment."),
                "instanceId": instance.id,
                "vnicId": instance.id.replace(".instance.", ".vnic."),
                "lifecycleState": "ATTACHED" if instance.outputs else "ATTACHING",
            }
            for instance in self._store.all(base.INSTANCE)
            if (instance.region, instance.data["compartment"]) == (region, _compartment(request))
            and request.query.get("instanceId") in (None, instance.id)
        ]
        return _page_by_id(request, attachments)

    def _vnic(self, request: Request, region: str, id: str) -> Json:
        machine = self._world.machines.get(id.replace(".vnic.", ".instance."))
        if machine is None or region not in machine.places:
            raise errors.not_found()
        addresses = {"privateIp": machine.private_ip, "publicIp": machine.public_ip or None}
        return {"id": id, "isPrimary": True, **addresses}

    def _members(self, request: Request, region: str, id: str) -> Response:
        # Unlike an instance, a pool's member has a `state`, which is not in capitals.
        pool = self._one(base.POOL, region, id)
        members = [
            {key: described[key] for key in ("id", "displayName", "timeCreated")}
            | {"state": described["lifecycleState"].capitalize()}
            for described in map(self._describe, self._pools.members(pool))
        ]
        return _page_by_id(request, members)

    def _act(self, request: Request, region: str, id: str) -> Json:
        instance = self._one(base.INSTANCE, region, id)
        self._instances.act(instance, request.query.get("action", ""))
        return self._describe(instance)

    def _availability(self, request: Request, region: str, name: str) -> Json:
        domain = request.query.get("availabilityDomain", "")
        if domain not in ([""] if "-regional-" in name else offerings.domains(region)):
            raise errors.invalid("availabilityDomain does not suit this limit's scope.")
        spent = self._world.faults.take("quota", ["oci", region, domain])
        return {"used": 0, "available": 0 if spent else _LIMIT}

    def _list(self, type: str, request: Request, region: str) -> Response:
        if self._world.faults.take("list-fails", ["oci", region]):
            raise errors.not_found()
        compartment = _compartment(request)
        found = [r for r in self._all(type, region) if r.data["compartment"] == compartment]
        return _page_by_id(request, [self._describe(resource) for resource in found])

    def _get(self, type: str, request: Request, region: str, id: str) -> Json:
        return self._describe(self._one(type, region, id))

    def _delete(self, type: str, request: Request, region: str, id: str) -> Response:
        resource = self._one(type, region, id)
        if self._store.holds(resource):
            self._world.delete(resource)
        elif resource.phase != "gone":
            raise errors.conflict(f"{resource.name} can be deleted only with what it belongs to.")
        return Response(status=204)

    def _one(self, type: str, region: str, id: str) -> Resource:
        found = next((r for r in self._all(type, region) if r.id == id), None)
        if found is None or self._instances.hidden(found):
            raise errors.not_found()
        return found

    def _all(self, type: str, region: str) -> list[Resource]:
        found = [*base.terminated(self._store, type), *self._store.all(type)]
        if type == base.BOOT_VOLUME:
            found += [boot_volume(r) for r in self._store.all(base.INSTANCE) if r.outputs]
        if type in _DEFAULTS:
            key, title = _DEFAULTS[type]
            found += [
                replace(vcn, type=type, id=vcn.outputs[key], name=f"{title} for {vcn.name}")
                for vcn in self._store.all(base.VCN)
            ]
        return [resource for resource in found if resource.region == region]

    def _describe(self, resource: Resource) -> Json:
        created = datetime.fromtimestamp(resource.created, UTC)
        described: Json = {
            "id": resource.id,
            "compartmentId": resource.data["compartment"],
            "displayName": resource.name,
            "freeformTags": resource.labels,
            "timeCreated": created.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "lifecycleState": _PHASES.get(resource.phase) or self._state(resource),
        }
        if resource.type in (base.INSTANCE, base.BOOT_VOLUME):
            described["availabilityDomain"] = resource.location
        if resource.type == base.POOL:
            described["size"] = resource.data["size"]
        return described | (resource.outputs if resource.type == base.VCN else {})

    def _state(self, resource: Resource) -> str:
        if resource.type == base.INSTANCE:
            machine = self._world.machines.get(resource.id)
            return "RUNNING" if machine and machine.running else "STOPPED"
        if resource.type == base.POOL:
            settled = len(self._pools.members(resource)) == resource.data["size"]
            return "RUNNING" if settled else "SCALING"
        return "AVAILABLE"


def _limit_names(shape: offerings.Shape) -> list[str]:
    if shape.gpus:
        return ["gpu-count"]
    regional = ["core-regional-count", "memory-regional-count"] if shape.family == "arm" else []
    return ["core-count", "memory-count", *regional]


def _compartment(request: Request) -> str:
    if not request.query.get("compartmentId"):
        raise errors.refusal(400, "MissingParameter", "compartmentId is required.")
    return request.query["compartmentId"]


def _page(request: Request, items: list[Json]) -> Response:
    """Returns a page by its offset, for a list that does not change between two pages."""
    _compartment(request)
    start = int(_token(request))
    end = start + PAGE_SIZE
    more = {"opc-next-page": str(end)} if end < len(items) else {}
    return Response(items[start:end], headers=more)


def _page_by_id(request: Request, items: list[Json]) -> Response:
    """Returns the page after an OCID, so that a delete between two pages hides nothing else."""
    rest = sorted(
        (i for i in items if i["id"] > request.query.get("page", "")), key=itemgetter("id")
    )
    more = {"opc-next-page": rest[PAGE_SIZE - 1]["id"]} if len(rest) > PAGE_SIZE else {}
    return Response(rest[:PAGE_SIZE], headers=more)


def _token(request: Request) -> str:
    token = request.query.get("page", "0")
    if not token.isdecimal():
        raise errors.invalid("Invalid page token.")
    return token
