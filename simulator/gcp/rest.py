"""The REST calls that ebbtide makes without Pulumi: look-ups, listings, power and deletes."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..store import Json, Resource
from ..web import Request, Route
from . import base, errors, hardware, iam, listings, operations, reservations
from .base import LINK, ComputeHandler
from .hardware import hardware_of
from .instance import Instance
from .policies import Policies
from .quotas import Quotas

if TYPE_CHECKING:
    from ..world import World

PROJECT = "/gcp/compute/compute/v1/projects/{project}"
ACCOUNTS = "/gcp/iam/v1/projects/{project}/serviceAccounts"
# The guest agent publishes a new machine's host keys a little after the create has returned.
HOST_KEY_DELAY = 0.5


class Api:
    def __init__(self, world: "World", handlers: Sequence[ComputeHandler], vms: Instance) -> None:
        self._world = world
        self._store = world.store
        self._handlers = [handler for handler in handlers if handler.collection]
        self._vms = vms

    def routes(self) -> list[Route]:
        zone = PROJECT + "/zones/{location}"
        routes = [
            Route("GET", PROJECT, self._project),
            Route("GET", PROJECT + "/regions/{region}", self._region),
            Route("GET", zone + "/acceleratorTypes/{name}", self._accelerator_type),
            Route("GET", zone + "/machineTypes/{name}", self._machine_type),
            Route(
                "GET", zone + "/reservations/{name}", partial(reservations.view, self._world.faults)
            ),
            Route("GET", zone + "/instances/{name}/getGuestAttributes", self._guest_attributes),
            Route("POST", zone + "/instances/{name}/start", partial(self._power, "start")),
            Route("POST", zone + "/instances/{name}/stop", partial(self._power, "stop")),
            Route("GET", ACCOUNTS, self._accounts),
            Route("GET", ACCOUNTS + "/{email}", self._account),
            Route("DELETE", ACCOUNTS + "/{email}", self._account),
        ]
        for scope in ("global", "regions", "zones"):
            path = _scope_pattern(scope) + "/operations"
            routes.append(Route("GET", path, partial(self._operations, scope)))
            routes.append(Route("GET", path + "/{name}", partial(self._operation, scope)))
            routes.append(Route("POST", path + "/{name}/wait", partial(self._operation, scope)))
        for handler in self._handlers:
            path = f"{_scope_pattern(handler.scope)}/{handler.collection}"
            routes.append(Route("GET", path, partial(self._list, handler)))
            routes.append(Route("GET", path + "/{name}", partial(self._get, handler)))
            routes.append(Route("DELETE", path + "/{name}", partial(self._delete, handler)))
            if handler.scope != "global":
                path = f"{PROJECT}/aggregated/{handler.collection}"
                routes.append(Route("GET", path, partial(self._aggregated, handler)))
        return routes

    def _project(self, _: Request, project: str) -> Json:
        fault = self._world.faults.peek("quota", ["gcp"])
        limit = 0 if fault and fault.where else 64
        used = sum(hardware_of(vm).gpu_count for vm in self._running(project))
        quotas = [{"metric": "GPUS_ALL_REGIONS", "limit": float(limit), "usage": float(used)}]
        quotas += Quotas(self._store, self._world.faults).listing(project, None)
        shown: Json = {"kind": "compute#project", "name": project, "quotas": quotas}
        if Policies(self._world.faults).enforces("compute.requireOsLogin"):
            # The constraint writes this into each project that is made under it.
            shown["commonInstanceMetadata"] = {
                "items": [{"key": "enable-oslogin", "value": "true"}]
            }
        return shown

    def _region(self, _: Request, project: str, region: str) -> Json:
        hardware.check_region(region)
        machines = [hardware_of(vm) for vm in self._running(project) if vm.region == region]
        usage = {"CPUS": sum(machine.cpus for machine in machines)}
        for name, gpu in hardware.GPUS.items():
            if gpu.quota.startswith("NVIDIA"):
                usage[gpu.quota] = sum(m.gpu_count for m in machines if m.gpu == name)
                usage[f"PREEMPTIBLE_{gpu.quota}"] = 0
        share = 0 if self._world.faults.peek("quota", [region]) else 1
        zones = [f"{LINK}projects/{project}/zones/{zone}" for zone in hardware.zones_of(region)]
        quotas = [
            {"metric": name, "limit": share * (2400.0 if name == "CPUS" else 64.0), "usage": used}
            for name, used in usage.items()
        ]
        quotas += Quotas(self._store, self._world.faults).listing(project, region)
        shown = {"kind": "compute#region", "name": region, "status": "UP"}
        return shown | {"zones": zones, "quotas": quotas}

    def _accelerator_type(self, _: Request, project: str, location: str, name: str) -> Json:
        hardware.check_zone(location)
        id = f"projects/{project}/zones/{location}/acceleratorTypes/{name}"
        if not hardware.offers(location, name):
            raise errors.not_found(id)
        most = max(hardware.N1_LIMITS.get(name, [16 if name == "nvidia-tesla-a100" else 8]))
        shown = {"kind": "compute#acceleratorType", "name": name, "selfLink": LINK + id}
        return shown | {"maximumCardsPerInstance": most}

    def _machine_type(self, _: Request, project: str, location: str, name: str) -> Json:
        hardware.check_zone(location)
        id = f"projects/{project}/zones/{location}/machineTypes/{name}"
        if not (machine := hardware.machine_type(name, location)):
            raise errors.not_found(id)
        shown: Json = {"kind": "compute#machineType", "name": name, "selfLink": LINK + id}
        shown |= {"guestCpus": machine.cpus, "memoryMb": int(machine.memory_gb * 1024)}
        if machine.gpu:
            gpus = {"guestAcceleratorType": machine.gpu, "guestAcceleratorCount": machine.gpu_count}
            shown["accelerators"] = [gpus]
        return shown

    def _guest_attributes(self, request: Request, **path: str) -> Json:
        vm = self._find(self._vms, **path)
        Policies(self._world.faults).refuse("compute.disableGuestAttributesAccess", path["project"])
        if vm.inputs.get("metadata", {}).get("enable-guest-attributes", "").upper() != "TRUE":
            raise errors.bad_request("Guest attributes endpoint access is disabled.")
        machine, query = self._world.machines.get(vm.id), request.query.get("queryPath", "")
        published = machine and time.time() > vm.data["booted"] + HOST_KEY_DELAY
        if not (machine and published and query.rstrip("/") in ("", "hostkeys")):
            text = f"The resource '{query}' of type 'Guest Attribute' was not found."
            raise errors.GoogleError(text, 404, "notFound")
        key, value = machine.host_public_key.split()[:2]
        items = [{"namespace": "hostkeys", "key": key, "value": value}]
        shown = {"kind": "compute#guestAttributes", "queryPath": query}
        return shown | {"queryValue": {"items": items}}

    def _power(self, verb: str, request: Request, **path: str) -> Json:
        vm = self._find(self._vms, **path)
        undecided = verb == "stop" and "discardLocalSsd" not in request.query
        if undecided and hardware_of(vm).has_local_ssd:
            raise errors.undecided_ssd()

        def act() -> None:
            with self._store.call("update", vm):
                (self._vms.start if verb == "start" else self._vms.stop)(vm)

        return self._operate(vm, verb, act)

    def _list(
        self, handler: ComputeHandler, request: Request, project: str, location: str = "global"
    ) -> Json:
        here = [r for r in self._owned(handler.type, project) if r.location == location]
        items = [handler.view(resource) for resource in here]
        return listings.plain(request, self._world.faults, _places(location), handler.kind, items)

    def _aggregated(self, handler: ComputeHandler, request: Request, project: str) -> Json:
        resources, faults = self._owned(handler.type, project), self._world.faults
        listing = listings.aggregated(request, faults, handler.collection, resources, handler.view)
        return {"kind": f"compute#{handler.list_kind or handler.kind}AggregatedList"} | listing

    def _get(self, handler: ComputeHandler, _: Request, **path: str) -> Json:
        id = handler.id_of(**path)
        resource = self._store.get(handler.type, id)
        if shown := handler.view(resource) if resource else handler.presumed(id):
            return shown
        raise errors.not_found(id)

    def _delete(self, handler: ComputeHandler, _: Request, **path: str) -> Json:
        resource = self._find(handler, **path)
        if handler.type != base.NETWORK and handler.users(resource):
            # This raises: a resource in use is refused at once, a network only in its operation.
            self._world.delete(resource)
        return self._operate(resource, "delete", lambda: self._world.delete(resource))

    def _operate(self, target: Resource, type: str, act: Callable[[], None]) -> Json:
        operation = operations.begin(self._store, target, type)

        def run() -> None:
            try:
                act()
            except CloudError as error:
                operations.finish(operation, error)
            else:
                operations.finish(operation)

        self._world.spawn(run)
        return operation

    def _operations(
        self, scope: str, request: Request, project: str, location: str = "global"
    ) -> Json:
        prefix = base.scope_path(project, scope, location) + "/"
        known = operations.table(self._store)
        items = [operation for path, operation in known.items() if path.startswith(prefix)]
        return listings.plain(request, self._world.faults, _places(location), "operation", items)

    def _operation(
        self, scope: str, request: Request, project: str, name: str, location: str = "global"
    ) -> Json:
        id = f"{base.scope_path(project, scope, location)}/operations/{name}"
        if not (operation := operations.table(self._store).get(id)):
            raise errors.not_found(id)
        if request.method == "POST":
            # The real wait is also only a best effort, and may return an unfinished operation.
            self._world.wait(5, lambda: operation["status"] == "DONE")
        return operation

    def _accounts(self, request: Request, project: str) -> Json:
        if self._world.faults.take("list-fails", ["gcp"]):
            raise errors.unavailable()
        items = [iam.account_view(account) for account in self._owned(base.ACCOUNT, project)]
        items += [
            deleted["view"]
            for deleted in self._store.section("gcp-lagging").values()
            if deleted["view"]["projectId"] == project and time.time() < deleted["until"]
        ]
        shown, more = listings.page(request, items, key="name")
        return ({"accounts": shown} if shown else {}) | more

    def _account(self, request: Request, project: str, email: str) -> Json:
        for account in self._store.all(base.ACCOUNT):
            named = email in (account.outputs["email"], account.outputs["uniqueId"])
            if named and project in ("-", base.project_of(account)):
                if request.method == "GET":
                    return iam.account_view(account)
                self._world.delete(account)
                return {}
        raise errors.GoogleError("Unknown service account", 404, "notFound")

    def _find(self, handler: ComputeHandler, **path: str) -> Resource:
        id = handler.id_of(**path)
        if resource := self._store.get(handler.type, id):
            return resource
        raise errors.not_found(id)

    def _owned(self, type: str, project: str) -> list[Resource]:
        return [r for r in self._store.all(type) if base.project_of(r) == project]

    def _running(self, project: str) -> list[Resource]:
        vms = self._owned(base.INSTANCE, project)
        return [vm for vm in vms if self._vms.status(vm) != "TERMINATED"]


def _scope_pattern(scope: str) -> str:
    return PROJECT + ("/global" if scope == "global" else f"/{scope}/{{location}}")


def _places(location: str) -> list[str]:
    return [location, hardware.region_of(location)]
