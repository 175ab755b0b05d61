"""VCNs and what is in them, and whether they let the worker reach a machine."""

import ipaddress
import re
from collections.abc import Iterator
from typing import Any

from ..machines import WORKER_ADDRESS
from ..plugin import Call
from ..store import Json, Resource, Store
from . import base, errors
from .base import OciHandler, dig

# The range and the VCN of a subnet that the user names, and that the simulator did not make.
_USERS_RANGE = "10.0.0.0/24"
_USERS_VCN = "ocid1.vcn.oc1..users"
_DEFAULT_LIST = [{"protocol": "6", "source": "0.0.0.0/0", "tcpOptions": {"min": 22, "max": 22}}]


class Vcn(OciHandler):
    type = base.VCN
    replace_on = ("dnsLabel", "cidrBlock")

    def inspect(self, resource: Resource, inputs: Json) -> None:
        _check_dns_label(inputs)
        if not _ranges(inputs):
            raise errors.refusal(400, "MissingParameter", "cidrBlocks must be given.")
        if any(not 16 <= network.prefixlen <= 30 for network in _ranges(inputs)):
            raise errors.invalid("The VCN's CIDR must be between /16 and /30.")

    def create(self, resource: Resource, call: Call) -> None:
        resource.outputs = {
            "defaultRouteTableId": base.new_ocid(base.ROUTE_TABLE, resource.region),
            "defaultSecurityListId": base.new_ocid(base.SECURITY_LIST, resource.region),
        }


class _InVcn(OciHandler):
    required = ("compartmentId", "vcnId")
    replace_on = ("vcnId",)

    def inspect(self, resource: Resource, inputs: Json) -> None:
        self.need(base.VCN, inputs["vcnId"], resource)

    def sibling(self, types: tuple[str, ...], id: Any, inputs: Json) -> Resource:
        for found in self.store.all(*types):
            if found.id == id and found.inputs["vcnId"] == inputs["vcnId"]:
                return found
        raise errors.not_found()


class InternetGateway(_InVcn):
    type = base.INTERNET_GATEWAY

    def inspect(self, resource: Resource, inputs: Json) -> None:
        super().inspect(resource, inputs)
        others = (other for other in self.store.all(self.type) if other is not resource)
        if any(other.inputs["vcnId"] == inputs["vcnId"] for other in others):
            raise errors.refusal(400, "LimitExceeded", "A VCN takes one gateway of each kind.")


class NatGateway(InternetGateway):
    type = base.NAT_GATEWAY


class RouteTable(_InVcn):
    type = base.ROUTE_TABLE

    def inspect(self, resource: Resource, inputs: Json) -> None:
        super().inspect(resource, inputs)
        for rule in inputs.get("routeRules") or []:
            _network(rule.get("destination"))
            gateways = (base.INTERNET_GATEWAY, base.NAT_GATEWAY)
            self.sibling(gateways, rule.get("networkEntityId"), inputs)


class SecurityList(_InVcn):
    type = base.SECURITY_LIST

    def inspect(self, resource: Resource, inputs: Json) -> None:
        super().inspect(resource, inputs)
        for key, end in (
            ("ingressSecurityRules", "source"),
            ("egressSecurityRules", "destination"),
        ):
            for rule in inputs.get(key) or []:
                _check_protocol(rule)
                _network(rule.get(end))


class Subnet(_InVcn):
    type = base.SUBNET
    required = (*_InVcn.required, "cidrBlock")
    replace_on = ("vcnId", "dnsLabel", "availabilityDomain", "prohibitPublicIpOnVnic")

    def inspect(self, resource: Resource, inputs: Json) -> None:
        vcn = self.need(base.VCN, inputs["vcnId"], resource)
        _check_dns_label(inputs)
        if inputs.get("dnsLabel") and not vcn.inputs.get("dnsLabel"):
            raise errors.invalid("Dns not enabled for Vcn.")
        own = _network(inputs["cidrBlock"])
        if not any(own.subnet_of(whole) for whole in _ranges(vcn.inputs)):
            raise errors.invalid(f"The requested CIDR {own} is invalid: it is outside the VCN.")
        for other in self.store.all(self.type):
            same_vcn = other is not resource and other.inputs["vcnId"] == vcn.id
            if same_vcn and own.overlaps(_network(other.inputs["cidrBlock"])):
                raise errors.invalid(f"The requested CIDR {own} is invalid: {other.id} overlaps.")
        if table := inputs.get("routeTableId"):
            self.sibling((base.ROUTE_TABLE,), table, inputs)
        for id in inputs.get("securityListIds") or []:
            self.sibling((base.SECURITY_LIST,), id, inputs)


class SecurityGroup(_InVcn):
    type = base.GROUP

    def inspect(self, resource: Resource, inputs: Json) -> None:
        if inputs["vcnId"] != _USERS_VCN:
            super().inspect(resource, inputs)

    def delete(self, resource: Resource) -> None:
        super().delete(resource)
        # For a while after a machine is terminated, its interface still counts.
        if resource.data.pop("lagging", False):
            message = f"NSG {resource.id} cannot be deleted since it still has vnics attached to it"
            raise errors.refusal(412, "PreconditionFailed", message)
        for rule in _group_rules(self.store, resource.id):
            self.store.remove(rule)


class SecurityGroupRule(OciHandler):
    type = base.GROUP_RULE
    required = ("networkSecurityGroupId", "direction", "protocol")
    replace_on = ("networkSecurityGroupId", "direction")

    def inspect(self, resource: Resource, inputs: Json) -> None:
        self.need(base.GROUP, inputs["networkSecurityGroupId"], resource)
        _check_protocol(inputs)
        end = "source" if inputs["direction"] == "INGRESS" else "destination"
        if inputs.get(f"{end}Type") == "NETWORK_SECURITY_GROUP":
            self.need(base.GROUP, inputs.get(end), resource)
        else:
            _network(inputs.get(end))


def subnet(store: Store, region: str, id: Any) -> Json:
    """A subnet's inputs. An OCID that the simulator did not give out is the user's own subnet.

    That one has a route to the internet and no rules, and is private if its OCID says so.
    """
    found = store.get(base.SUBNET, id)
    if found and found.region == region:
        return found.inputs
    if not str(id).startswith("ocid1.subnet.") or re.search(r"\.[0-9a-f]{40}$", id):
        raise errors.not_found()
    return {
        "displayName": id.rpartition(".")[2],
        "vcnId": _USERS_VCN,
        "cidrBlock": _USERS_RANGE,
        "prohibitPublicIpOnVnic": "private" in id,
    }


def admits(store: Store, region: str, launch: Json, *, public: bool) -> bool:
    inputs = subnet(store, region, launch["subnet"])
    is_users_own = inputs["vcnId"] == _USERS_VCN
    if public and not (is_users_own or _has_internet_route(store, inputs)):
        return False
    # Nothing routes from the worker into a VCN that has only just been made.
    if not public and not is_users_own:
        return False
    for source in _ssh_sources(store, inputs, launch["groups"]):
        # The worker's private address is not known, so any private range may hold it.
        if ipaddress.ip_address(WORKER_ADDRESS) in source or (not public and source.is_private):
            return True
    return False


def _has_internet_route(store: Store, subnet: Json) -> bool:
    table = store.get(base.ROUTE_TABLE, subnet.get("routeTableId", ""))
    for rule in (table.inputs.get("routeRules") or []) if table else []:
        gateway = store.get(base.INTERNET_GATEWAY, rule["networkEntityId"])
        to_worker = ipaddress.ip_address(WORKER_ADDRESS) in _network(rule["destination"])
        if gateway and gateway.inputs.get("enabled", True) and to_worker:
            return True
    return False


def _ssh_sources(store: Store, subnet: Json, groups: list[str]) -> Iterator[ipaddress.IPv4Network]:
    lists = [r for r in store.all(base.SECURITY_LIST) if r.id in subnet.get("securityListIds", ())]
    rules = [rule for found in lists for rule in found.inputs.get("ingressSecurityRules") or []]
    if not lists and subnet["vcnId"] != _USERS_VCN:
        rules = list(_DEFAULT_LIST)
    for id in groups:
        rules += [r.inputs for r in _group_rules(store, id) if r.inputs["direction"] == "INGRESS"]
    for rule in rules:
        ports = dig(rule, "tcpOptions.destinationPortRange") or rule.get("tcpOptions") or {}
        is_tcp = rule["protocol"] in ("6", "all")
        covers = is_tcp and ports.get("min", 1) <= 22 <= ports.get("max", 22)
        if covers and rule.get("sourceType") != "NETWORK_SECURITY_GROUP":
            yield _network(rule["source"])


def _group_rules(store: Store, id: str) -> list[Resource]:
    return [r for r in store.all(base.GROUP_RULE) if r.inputs["networkSecurityGroupId"] == id]


def _ranges(vcn: Json) -> list[ipaddress.IPv4Network]:
    return [_network(text) for text in vcn.get("cidrBlocks") or [vcn.get("cidrBlock")] if text]


def _network(text: Any) -> ipaddress.IPv4Network:
    try:
        if "/" in str(text):
            return ipaddress.IPv4Network(text)
    except ValueError:
        pass
    raise errors.invalid(f"The requested CIDR {text} is invalid: unable to parse.")


def _check_protocol(rule: Json) -> None:
    protocol = rule.get("protocol")
    if not (isinstance(protocol, str) and re.fullmatch(r"all|\d{1,3}", protocol)):
        raise errors.invalid(f"Invalid protocol {protocol}: give its number, or all.")
    if rule.get("tcpOptions") and protocol != "6":
        raise errors.invalid("tcpOptions may be given only with protocol 6.")


def _check_dns_label(inputs: Json) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,14}", inputs.get("dnsLabel", "none")):
        raise errors.invalid(
            "dnsLabel must be 1 to 15 letters and digits, and must start with a letter."
        )
