"""Instance configurations, and the pools that keep a number of members launched from one."""

import secrets
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..faults import COMPUTE_FAULTS
from ..plugin import Call
from ..store import Json, Resource
from . import base, errors, launch
from .base import OciHandler, dig
from .instances import Instances

if TYPE_CHECKING:
    from ..world import World

_DETAILS = "instanceDetails.launchDetails"


class Configurations(OciHandler):
    type = base.CONFIGURATION
    required = ("compartmentId", "instanceDetails.instanceType")
    replace_on = ("instanceDetails",)

    def check(self, call: Call) -> None:
        super().check(call)
        path = f"{_DETAILS}.createVnicDetails.assignPublicIp"
        if not isinstance(dig(call.inputs, path), bool | None):
            raise CloudError(f"{path}: expected a bool.")

    def inspect(self, resource: Resource, inputs: Json) -> None:
        base.check_tags(dig(inputs, f"{_DETAILS}.freeformTags") or {})

    def delete(self, resource: Resource) -> None:
        if self.users(resource):
            raise errors.conflict(
                f"The Instance Configuration {resource.id} is associated to one or more "
                "Instance Pools."
            )


class Pools(OciHandler):
    type = base.POOL
    required = ("compartmentId", "instanceConfigurationId", "placementConfigurations", "size")
    faults = COMPUTE_FAULTS

    def __init__(self, world: "World", instances: Instances) -> None:
        super().__init__(world)
        self._instances = instances

    def identify(self, call: Call) -> Resource:
        resource = super().identify(call)
        resource.location = call.inputs["placementConfigurations"][0]["availabilityDomain"]
        resource.data["size"] = call.inputs["size"]
        return resource

    def inspect(self, resource: Resource, inputs: Json) -> None:
        for placement in inputs["placementConfigurations"]:
            request = self._launch(resource, inputs, placement)
            if request["preemptible"]:
                raise errors.invalid("Instance pools do not support preemptible instances.")
            launch.inspect(self.store, resource.region, request)

    def is_reserved(self, resource: Resource) -> bool:
        return bool(self._details(resource, resource.inputs).get("capacityReservationId"))

    def create(self, resource: Resource, call: Call) -> None:
        if self.world.faults.take(base.NO_POOL_POLICY, resource.places):
            raise errors.not_found(
                "Authorization failed or requested resource not found.\nSuggestion: Either the "
                "resource has been deleted or service Core Instance Pool need policy to access "
                "this resource."
            )
        self.settle(resource)

    def read(self, resource: Resource) -> Json:
        # The provider reads the live size back into the input.
        resource.outputs["actualSize"] = resource.data["size"]
        return resource.inputs | {"size": resource.data["size"]}

    def change(self, resource: Resource, call: Call) -> None:
        # Members that run stay as they were launched.
        if call.inputs["size"] != call.old_inputs.get("size"):
            resource.data["size"] = call.inputs["size"]

    def delete(self, resource: Resource) -> None:
        for member in self.members(resource):
            self._instances.terminate(member)
        for scaler in self.store.all(base.AUTOSCALER):
            if dig(scaler.inputs, "autoScalingResources.id") == resource.id:
                self.store.remove(scaler)
        base.remember_terminated(self.store, resource)

    def members(self, pool: Resource) -> list[Resource]:
        """Returns the pool's instances, oldest first."""
        return [r for r in self.store.all(base.INSTANCE) if r.data.get("pool") == pool.id]

    def settle(self, pool: Resource) -> None:
        """Ends the oldest members, or launches new ones, until the pool has its size."""
        members, size = self.members(pool), pool.data["size"]
        for member in members[: max(len(members) - size, 0)]:
            self._instances.terminate(member)
        for index in range(len(members), size):
            if pool.phase == "ready" and self.world.faults.take("stockout", pool.places):
                return
            placements = pool.inputs["placementConfigurations"]
            self._add_member(pool, placements[index % len(placements)])

    def _add_member(self, pool: Resource, placement: Json) -> None:
        request = self._launch(pool, pool.inputs, placement)
        details = self._details(pool, pool.inputs)
        own_tags = {
            "oci:compute:instancepool": pool.id,
            "oci:compute:instanceconfiguration": pool.inputs["instanceConfigurationId"],
        }
        member = Resource(
            base.INSTANCE,
            base.new_ocid(base.INSTANCE, pool.region),
            f"inst-{secrets.token_hex(3)[:5]}-{pool.name}",
            request["domain"],
            pool.region,
            labels=(details.get("freeformTags") or {}) | own_tags,
            data={"compartment": pool.data["compartment"], "pool": pool.id, "launch": request},
        )
        self._instances.boot(self.store.add(member))

    def _launch(self, pool: Resource, inputs: Json, placement: Json) -> Json:
        subnet = dig(placement, "primaryVnicSubnets.subnetId") or placement.get("primarySubnetId")
        place = {"domain": placement["availabilityDomain"], "subnet": subnet}
        return launch.read(self._details(pool, inputs), "imageId") | place

    def _details(self, pool: Resource, inputs: Json) -> Json:
        configuration = self.need(base.CONFIGURATION, inputs["instanceConfigurationId"], pool)
        return dig(configuration.inputs, _DETAILS) or {}
