"""VPC networks and their parts, and whether their firewall lets SSH in."""

from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from ..errors import CloudError
from ..plugin import Call
from ..store import Json, Resource, Store
from . import base, errors
from .base import LINK, ComputeHandler
from .quotas import Quotas

IAP_ADDRESS, _IAP_RANGE = "35.235.241.33", "35.235.240.0/20"


class Network(ComputeHandler):
    type, collection, kind = base.NETWORK, "networks", "network"
    replace_on = ("name", "project", "description", "autoCreateSubnetworks")

    def validate(self, resource: Resource, call: Call) -> None:
        super().validate(resource, call)
        quotas = Quotas(self.store, self.world.faults)
        quotas.require(base.project_of(resource), None, "NETWORKS", 1)

    def details(self, resource: Resource) -> Json:
        subnets = [user for user in self.users(resource) if user.type == base.SUBNETWORK]
        return {
            "autoCreateSubnetworks": resource.inputs.get("autoCreateSubnetworks", True),
            "subnetworks": [LINK + subnet.id for subnet in subnets],
        }


class _InNetwork(ComputeHandler):
    def admit(self, resource: Resource, inputs: Json) -> None:
        network = self.refer(resource, inputs["network"], "networks")
        resource.data["uses"] = [network]
        resource.outputs["network"] = LINK + network

    def details(self, resource: Resource) -> Json:
        return {"network": resource.outputs.get("network")}


class Subnetwork(_InNetwork):
    type, scope, collection, kind = base.SUBNETWORK, "regions", "subnetworks", "subnetwork"
    required = ("network", "ipCidrRange")
    replace_on = ("name", "project", "region", "description", "network")

    def admit(self, resource: Resource, inputs: Json) -> None:
        super().admit(resource, inputs)
        span = _cidr("resource.ipCidrRange", inputs["ipCidrRange"], strict=True)
        for other in self.store.all(self.type):
            beside = other is not resource and other.data["uses"] == resource.data["uses"]
            if beside and span.overlaps(ip_network(other.inputs["ipCidrRange"])):
                raise errors.GoogleError(
                    f"Invalid IPCidrRange: {span} conflicts with existing subnetwork "
                    f"'{other.name}' in region '{other.region}'.",
                    400,
                    "invalid",
                )
        resource.outputs["gatewayAddress"] = str(span.network_address + 1)

    def details(self, resource: Resource) -> Json:
        return super().details(resource) | {"ipCidrRange": resource.inputs["ipCidrRange"]}

    def presumed(self, id: str) -> Json | None:
        if id in base.deleted(self.store):
            return None
        subnet = Resource(self.type, id, id.rpartition("/")[2])
        subnet.inputs["ipCidrRange"] = "10.128.0.0/20"
        subnet.outputs["network"] = LINK + network_of(self.store, id)
        return self.view(subnet)


class Firewall(_InNetwork):
    type, collection, kind = base.FIREWALL, "firewalls", "firewall"
    required = ("network",)
    replace_on = ("name", "project", "direction")

    def check(self, call: Call) -> None:
        super().check(call)
        inputs = call.inputs
        base.one_of(inputs, "direction", "INGRESS", "EGRESS")
        if bool(inputs.get("allows")) == bool(inputs.get("denies")):
            raise CloudError("only one of `allow,deny` can be specified, and one must be")
        sources = ("sourceRanges", "sourceTags", "sourceServiceAccounts")
        if inputs.get("direction") != "EGRESS" and not any(map(inputs.get, sources)):
            raise CloudError(
                "one of source_tags, source_ranges, or source_service_accounts must be defined"
            )

    def admit(self, resource: Resource, inputs: Json) -> None:
        super().admit(resource, inputs)
        ranges = inputs.get("sourceRanges", [])
        if len({_cidr("resource.sourceRanges", text).version for text in ranges}) > 1:
            raise errors.invalid(
                "resource.sourceRanges", ranges, "IPv4 and IPv6 cannot be mixed in one rule."
            )
        for rule in inputs.get("allows") or inputs.get("denies") or []:
            if rule.get("ports") and rule["protocol"] not in ("tcp", "udp", "sctp", "6", "17"):
                why = "Ports may only be specified on rules whose protocol is one of [TCP, UDP]."
                raise errors.invalid("resource.allowed[0].ports[0]", rule["ports"][0], why)
            for text in rule.get("ports", []):
                _ports(text)

    def details(self, resource: Resource) -> Json:
        inputs = resource.inputs
        shown = {key: inputs.get(key) for key in ("sourceRanges", "sourceTags", "targetTags")}
        for ours, theirs in (("allows", "allowed"), ("denies", "denied")):
            shown[theirs] = [
                {"IPProtocol": rule["protocol"]} | {k: v for k, v in rule.items() if k == "ports"}
                for rule in inputs.get(ours, [])
            ]
        shown["direction"] = inputs.get("direction", "INGRESS")
        shown["priority"] = inputs.get("priority", 1000)
        return super().details(resource) | shown


class Router(_InNetwork):
    type, scope, collection, kind = base.ROUTER, "regions", "routers", "router"
    required = ("network",)
    replace_on = ("name", "project", "region", "network")

    def delete(self, resource: Resource) -> None:
        super().delete(resource)
        # To the API, a NAT is only a field of its router.
        for nat in self._nats(resource):
            self.store.remove(nat)

    def details(self, resource: Resource) -> Json:
        nats = [{"name": nat.name} for nat in self._nats(resource)]
        return super().details(resource) | {"nats": nats}

    def _nats(self, router: Resource) -> list[Resource]:
        return [nat for nat in self.store.all(base.NAT) if nat.data["router"] == router.id]


class RouterNat(ComputeHandler):
    type, scope, kind = base.NAT, "regions", "nat"
    required = ("router", "sourceSubnetworkIpRangesToNat")
    replace_on = ("name", "project", "region", "router")

    def check(self, call: Call) -> None:
        super().check(call)
        base.one_of(call.inputs, "natIpAllocateOption", "AUTO_ONLY", "MANUAL_ONLY")
        base.one_of(
            call.inputs,
            "sourceSubnetworkIpRangesToNat",
            "ALL_SUBNETWORKS_ALL_IP_RANGES",
            "ALL_SUBNETWORKS_ALL_PRIMARY_IP_RANGES",
            "LIST_OF_SUBNETWORKS",
        )

    def identify(self, call: Call) -> Resource:
        nat = super().identify(call)
        nat.data["router"] = router = self.refer(nat, call.inputs["router"], "routers")
        nat.id = f"{router}/{nat.name}"
        return nat

    def admit(self, resource: Resource, inputs: Json) -> None:
        if not self.store.get(base.ROUTER, resource.data["router"]):
            raise errors.not_found(resource.data["router"])
        if not inputs.get("natIpAllocateOption"):
            raise errors.invalid("resource.nats[0].natIpAllocateOption", "", "It must be set.")
        resource.data["uses"] = [
            self.refer(resource, subnet["name"], "subnetworks")
            for subnet in inputs.get("subnetworks", [])
        ]


class Address(ComputeHandler):
    type, scope, collection, kind = base.ADDRESS, "regions", "addresses", "address"
    replace_on = ("name", "project", "region", "description")
    takes_labels = True


class ForwardingRule(ComputeHandler):
    type, scope = base.FORWARDING_RULE, "regions"
    collection, kind = "forwardingRules", "forwardingRule"
    replace_on = ("name", "project", "region", "description")
    takes_labels = True


def network_of(store: Store, subnet_id: str) -> str:
    """Returns a subnet's network. The user's own subnet is in a network of the same name."""
    if subnet := store.get(base.SUBNETWORK, subnet_id):
        return subnet.data["uses"][0]
    parts = subnet_id.split("/")
    return f"projects/{parts[1]}/global/networks/{parts[-1]}"


def lets_ssh_in(store: Store, instance: Resource, source: str | None) -> bool:
    """Whether the firewall lets `source` reach the instance's port 22.

    None means a private address, which is taken to be in every range but IAP's.
    """
    network = instance.data["network"]
    rules = [
        firewall.inputs
        for firewall in store.all(base.FIREWALL)
        if firewall.data["uses"] == [network] and _applies_to_ssh(firewall.inputs, instance.inputs)
    ]
    if not rules:
        # The user's own network has rules that the simulator cannot see.
        return store.get(base.NETWORK, network) is None
    matching = [
        rule
        for rule in rules
        for text in rule.get("sourceRanges", [])
        if (ip_address(source) in ip_network(text, strict=False) if source else text != _IAP_RANGE)
    ]
    # The lowest number decides, and a denial wins a tie.
    matching.sort(key=lambda rule: (rule.get("priority", 1000), not rule.get("denies")))
    return bool(matching and matching[0].get("allows"))


def _applies_to_ssh(rule: Json, instance: Json) -> bool:
    if rule.get("disabled") or rule.get("direction") == "EGRESS" or not rule.get("sourceRanges"):
        return False
    targets = {*rule.get("targetTags", []), *rule.get("targetServiceAccounts", [])}
    marks = {*instance.get("tags", []), instance.get("serviceAccount", {}).get("email")}
    return (not targets or bool(targets & marks)) and any(
        entry["protocol"] in ("tcp", "6", "all")
        and any(22 in _ports(text) for text in entry.get("ports") or ["22"])
        for entry in rule.get("allows") or rule["denies"]
    )


def _ports(text: str) -> range:
    low, _, high = str(text).partition("-")
    high = high or low
    if not (low.isdigit() and high.isdigit() and int(low) <= int(high) <= 65535):
        raise errors.invalid("resource.allowed[0].ports[0]", text, "Must be a port or a range.")
    return range(int(low), int(high) + 1)


def _cidr(field: str, text: str, strict: bool = False) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text, strict=strict)
    except ValueError:
        raise errors.invalid(field, text, "Must be a CIDR address range.") from None
