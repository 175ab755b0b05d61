"""What ebbtide has made in one compartment of one region, by OCI's own listings."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from ..errors import CloudError
from ..inventory import INSTALLATION_LABEL, NAME_PREFIX, Key, Resource, confirm_deleted
from ..local.polling import poll_until
from .api import OciApi, Service

# A pool calls its members inst-XXXXX-POOL.
_OUR_NAME = re.compile(rf"(inst-\w+-)?{NAME_PREFIX}")
_DELETE_TIMEOUT = 1800
_LISTING_LAG_POLLS = 2

_POOL = "oci:Core/instancePool:InstancePool"
_INSTANCE = "oci:Core/instance:Instance"
_VOLUME = "oci:Core/bootVolume:BootVolume"
_VCN = "oci:Core/vcn:Vcn"


class _Kind(NamedTuple):
    service: Service
    noun: str
    """As in the SDK's `list_NOUNs` and `VERB_NOUN`."""
    verb: str = "delete"


# In an order in which they can be deleted.
_KINDS = {
    "oci:Autoscaling/autoScalingConfiguration:AutoScalingConfiguration": _Kind(
        "autoscaling", "auto_scaling_configuration"
    ),
    _POOL: _Kind("pools", "instance_pool", "terminate"),
    _INSTANCE: _Kind("compute", "instance", "terminate"),
    _VOLUME: _Kind("volumes", "boot_volume"),
    "oci:Core/instanceConfiguration:InstanceConfiguration": _Kind(
        "pools", "instance_configuration"
    ),
    "oci:Core/networkSecurityGroup:NetworkSecurityGroup": _Kind(
        "network", "network_security_group"
    ),
    "oci:Core/subnet:Subnet": _Kind("network", "subnet"),
    "oci:Core/routeTable:RouteTable": _Kind("network", "route_table"),
    "oci:Core/securityList:SecurityList": _Kind("network", "security_list"),
    "oci:Core/internetGateway:InternetGateway": _Kind("network", "internet_gateway"),
    "oci:Core/natGateway:NatGateway": _Kind("network", "nat_gateway"),
    _VCN: _Kind("network", "vcn"),
}


class OciInventory:
    def __init__(self, api: OciApi) -> None:
        self._api = api

    def resources(self) -> list[Resource]:
        with ThreadPoolExecutor(4) as pool:
            listings = dict(zip(_KINDS, pool.map(self._existing, _KINDS.values()), strict=True))
        # A VCN's default table and list bear its tags, but go only with it.
        built_in = {
            id
            for vcn in listings[_VCN]
            for id in (vcn.default_route_table_id, vcn.default_security_list_id)
        }
        found = (
            self._resource(type, item)
            for type, items in listings.items()
            for item in items
            if item.id not in built_in
        )
        ours = [r for r in found if INSTALLATION_LABEL in r.labels or _OUR_NAME.match(r.name)]
        # These cannot be deleted by themselves, so they count only once their owner is gone.
        keys = {resource.key for resource in ours}
        return [resource for resource in ours if _owner(resource) not in keys]

    def delete(self, resource: Resource) -> None:
        kind = _KINDS[resource.type]
        asked = False

        # Only the listing says that it is gone: a 404 may as well be a lost permission.
        def gone() -> bool:
            nonlocal asked
            item = self._find(kind, resource.id)
            if item and not asked and _state(item) != "TERMINATING":
                self._request_delete(kind, resource.id)
                asked = True
                return gone()
            return not item

        confirm_deleted(resource, gone, every=self._api.world.poll, timeout=_DELETE_TIMEOUT)

    def _request_delete(self, kind: _Kind, id: str) -> None:
        try:
            self._api.call(kind.service, f"{kind.verb}_{kind.noun}", id)
        except CloudError:

            def is_leaving() -> bool:
                item = self._find(kind, id)
                return not item or _state(item) == "TERMINATING"

            # The listing may lag behind a delete that someone else has made.
            poll = self._api.world.poll
            if not poll_until(is_leaving, every=poll, timeout=_LISTING_LAG_POLLS * poll):
                raise

    def _find(self, kind: _Kind, id: str) -> Any:
        return next((item for item in self._existing(kind) if item.id == id), None)

    def _existing(self, kind: _Kind) -> list[Any]:
        # OCI goes on listing what is terminated for a while.
        items = self._api.listing(kind.service, f"list_{kind.noun}s")
        return [item for item in items if _state(item) != "TERMINATED"]

    def _resource(self, type: str, item: Any) -> Resource:
        return Resource(
            type=type,
            name=(item.display_name or "").removesuffix(" (Boot Volume)"),
            id=item.id,
            location=getattr(item, "availability_domain", None) or self._api.place.region,
            labels=item.freeform_tags or {},
        )


def _owner(resource: Resource) -> Key | None:
    """The instance of a boot volume, or the pool of a member."""
    if resource.type == _VOLUME:
        return _INSTANCE, resource.name
    if resource.type == _INSTANCE and resource.name.startswith("inst-"):
        return _POOL, resource.name.split("-", 2)[-1]
    return None


def _state(item: Any) -> str:
    return getattr(item, "lifecycle_state", "AVAILABLE")
