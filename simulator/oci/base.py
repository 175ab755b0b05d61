"""What holds for every OCI resource: OCIDs, compartments, tags, and references to others."""

import json
import re
import secrets
import time
from collections.abc import Sequence
from typing import Any

from ..errors import CloudError
from ..faults import Faults
from ..plugin import Call, Handler
from ..store import Json, Resource, Store
from . import errors

VCN = "oci:Core/vcn:Vcn"
SUBNET = "oci:Core/subnet:Subnet"
ROUTE_TABLE = "oci:Core/routeTable:RouteTable"
SECURITY_LIST = "oci:Core/securityList:SecurityList"
INTERNET_GATEWAY = "oci:Core/internetGateway:InternetGateway"
NAT_GATEWAY = "oci:Core/natGateway:NatGateway"
GROUP = "oci:Core/networkSecurityGroup:NetworkSecurityGroup"
GROUP_RULE = "oci:Core/networkSecurityGroupSecurityRule:NetworkSecurityGroupSecurityRule"
INSTANCE = "oci:Core/instance:Instance"
BOOT_VOLUME = "oci:Core/bootVolume:BootVolume"
CONFIGURATION = "oci:Core/instanceConfiguration:InstanceConfiguration"
POOL = "oci:Core/instancePool:InstancePool"
AUTOSCALER = "oci:Autoscaling/autoScalingConfiguration:AutoScalingConfiguration"

# The caller may no longer read or delete one instance or pool, though it may still list them.
LOST_PERMISSION = "lost-permission"
# The tenancy is subscribed only to the regions that such faults name.
ONLY_REGION = "only-region"
# The limit on GPUs is 0, as in a new tenancy, which hides their shapes.
NO_GPU_LIMIT = "no-gpu-limit"
# The policy is missing that lets machines terminate themselves, or that lets the user make pools.
NO_DEADLINE_POLICY, NO_POOL_POLICY = "no-deadline-policy", "no-pool-policy"
# An instance's launch is accepted, and fails later.
LAUNCH_FAILS = "launch-fails"
FAULTS = (
    *(LOST_PERMISSION, ONLY_REGION, NO_GPU_LIMIT),
    *(NO_DEADLINE_POLICY, NO_POOL_POLICY, LAUNCH_FAILS),
)


class OciHandler(Handler):
    required: Sequence[str] = ("compartmentId",)

    def check(self, call: Call) -> None:
        for path in self.required:
            if dig(call.inputs, path) is None:
                raise CloudError(f'Missing required argument: "{path}" is required.')

    def identify(self, call: Call) -> Resource:
        region = call.config.get("region")
        if not region:
            raise CloudError(
                "can not create client, bad configuration: "
                "did not find a proper configuration for region"
            )
        return Resource(
            self.type,
            new_ocid(self.type, region),
            # Names need not be unique, so a repeated create makes a second resource.
            call.inputs.get("displayName") or call.name,
            location=region,
            region=region,
            labels=dict(call.inputs.get("freeformTags") or {}),
            data={"compartment": call.inputs.get("compartmentId")},
        )

    def validate(self, resource: Resource, call: Call) -> None:
        require_subscription(self.world.faults, resource.region)
        check_tags(call.inputs.get("freeformTags") or {})
        self.inspect(resource, call.inputs)

    def inspect(self, resource: Resource, inputs: Json) -> None:
        """Applies the checks that a create and an update share."""

    def find(self, id: str, call: Call) -> Resource | None:
        # The provider takes a 404 for a resource that is gone, whatever its cause.
        found = self.store.get(self.type, id)
        if found and found.region == call.config.get("region") and not self.hidden(found):
            return found
        return None

    def hidden(self, resource: Resource) -> bool:
        """Whether the fault `lost-permission` hides the resource from this call."""
        applies = resource.type in (INSTANCE, POOL)
        return applies and self.world.faults.take(LOST_PERMISSION, resource.places) is not None

    def update(self, resource: Resource, call: Call) -> None:
        check_tags(call.inputs.get("freeformTags") or {})
        self.inspect(resource, call.inputs)
        self.change(resource, call)
        resource.labels = dict(call.inputs.get("freeformTags") or {})
        resource.name = call.inputs.get("displayName") or resource.name

    def change(self, resource: Resource, call: Call) -> None:
        """Applies an update that has passed `inspect`."""

    def delete(self, resource: Resource) -> None:
        if user := next(iter(self.users(resource)), None):
            kind = resource.type.rpartition(":")[2]
            raise errors.conflict(f"The {kind} {resource.id} is in use by {user.id}.")

    def users(self, resource: Resource) -> list[Resource]:
        """Returns the resources that name this one's OCID, and so keep it from being deleted."""
        return [
            other
            for other in self.store.all()
            if other.type.startswith("oci:")
            and other.type not in (CONFIGURATION, GROUP_RULE)
            and resource.id in json.dumps([other.inputs, other.data.get("launch")])
        ]

    def need(self, type: str, id: Any, beside: Resource) -> Resource:
        found = self.store.get(type, id)
        if found is None or found.region != beside.region:
            raise errors.not_found()
        return found


def require_subscription(faults: Faults, region: str) -> None:
    if region not in (faults.targets(ONLY_REGION) or [region]):
        raise errors.not_authenticated()


def new_ocid(type: str, region: str) -> str:
    return f"ocid1.{type.rpartition(':')[2].lower()}.oc1.{region}.{secrets.token_hex(20)}"


def dig(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def check_tags(tags: Json) -> None:
    if len(tags) > 10:
        raise errors.invalid("Invalid tags: at most 10 free-form tags are allowed.")
    for key, value in tags.items():
        if not re.fullmatch(r"[!-\-/-~]{1,100}", key) or len(value) > 256:
            raise errors.invalid(f"Invalid tags: {key}")


def remember_terminated(store: Store, resource: Resource) -> None:
    """Keeps a terminated instance or pool in the listings for a while, as OCI does."""
    ended = store.section("oci-terminated")
    for id in [id for id, entry in ended.items() if entry["at"] < time.time() - 120]:
        del ended[id]
    ended[resource.id] = {"at": time.time(), "resource": vars(resource) | {"inputs": {}}}


def terminated(store: Store, type: str) -> list[Resource]:
    ended = (entry["resource"] for entry in store.section("oci-terminated").values())
    return [Resource(**fields | {"phase": "gone"}) for fields in ended if fields["type"] == type]
