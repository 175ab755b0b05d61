"""The shared VCN, an environment's security group, and the VCN that an older one has instead."""

import pulumi
from pulumi_oci import core

from ..steps import MANAGED_RANGE, ExistingSubnet, NetworkStep, SharedNetworkStep
from .base import OciComponent

_ANYWHERE = "0.0.0.0/0"
_ICMP, _TCP = "1", "6"
_HALVES = {"public": "10.77.0.0/21", "private": "10.77.8.0/21"}
_Rule = core.SecurityListIngressSecurityRuleArgs


class _VcnComponent(OciComponent):
    def _vcn(self, name: str) -> core.Vcn:
        # With DNS labels the nodes can resolve each other's host names, as torchrun needs.
        return core.Vcn(**self._common(name), cidr_blocks=[MANAGED_RANGE], dns_label="ebbtide")

    def _routes(self, name: str, vcn: core.Vcn, private: bool) -> pulumi.Output[str]:
        common = self._common(f"{name}-gateway")
        gateway = (
            core.NatGateway(**common, vcn_id=vcn.id)
            if private
            else core.InternetGateway(**common, vcn_id=vcn.id, enabled=True)
        )
        way_out = core.RouteTableRouteRuleArgs(
            network_entity_id=gateway.id, destination=_ANYWHERE, destination_type="CIDR_BLOCK"
        )
        return core.RouteTable(
            **self._common(f"{name}-routes"), vcn_id=vcn.id, route_rules=[way_out]
        ).id

    def _firewall(self, name: str, vcn: core.Vcn, admitted: list[_Rule]) -> pulumi.Output[str]:
        """Add a security list. A subnet with none gets the default, which opens SSH to all."""
        # OCI's interfaces send 9000-byte packets: without this reply, downloads can hang.
        too_big = core.SecurityListIngressSecurityRuleIcmpOptionsArgs(type=3, code=4)
        return core.SecurityList(
            **self._common(f"{name}-firewall"),
            vcn_id=vcn.id,
            ingress_security_rules=[
                *admitted,
                _Rule(protocol=_ICMP, source=_ANYWHERE, icmp_options=too_big),
            ],
            egress_security_rules=[
                core.SecurityListEgressSecurityRuleArgs(protocol="all", destination=_ANYWHERE)
            ],
        ).id


class SharedNetworkComponent(_VcnComponent):
    token = "ebbtide:oci:SharedNetwork"

    def __init__(self, name: str, step: SharedNetworkStep) -> None:
        super().__init__(name, step)
        vcn = self._vcn(name)
        firewall = self._firewall(name, vcn, [])
        subnets = {
            reach: core.Subnet(
                **self._common(f"{name}-{reach}"),
                vcn_id=vcn.id,
                cidr_block=_HALVES[reach],
                dns_label=reach,
                route_table_id=self._routes(f"{name}-{reach}", vcn, reach == "private"),
                security_list_ids=[firewall],
                prohibit_public_ip_on_vnic=reach == "private",
            ).id
            for reach in step.subnets
        }
        self._finish(vcn=vcn.id, subnets=subnets)


class ManagedNetworkComponent(_VcnComponent):
    token = "ebbtide:oci:OwnNetwork"

    def __init__(self, name: str, step: NetworkStep) -> None:
        super().__init__(name, step)
        vcn = self._vcn(name)
        ssh = core.SecurityListIngressSecurityRuleTcpOptionsArgs(min=22, max=22)
        admitted = [
            *(_Rule(protocol=_TCP, source=source, tcp_options=ssh) for source in step.ssh_from),
            _Rule(protocol="all", source=MANAGED_RANGE),
        ]
        subnet = core.Subnet(
            **self._common(f"{name}-subnet"),
            vcn_id=vcn.id,
            cidr_block=MANAGED_RANGE,
            dns_label="nodes",
            route_table_id=self._routes(name, vcn, step.private),
            security_list_ids=[self._firewall(name, vcn, admitted)],
            prohibit_public_ip_on_vnic=step.private,
        )
        self._finish(subnet=subnet.id)


class SecurityGroupComponent(OciComponent):
    """Admits the worker and the other nodes, without a change to the subnet."""

    token = "ebbtide:oci:SecurityGroup"

    def __init__(self, name: str, step: NetworkStep, subnet: ExistingSubnet) -> None:
        super().__init__(name, step)
        group = core.NetworkSecurityGroup(**self._common(name), vcn_id=subnet.vcn)
        ssh = {"destination_port_range": {"min": 22, "max": 22}}
        rules = {
            f"ssh-{source}": {
                "direction": "INGRESS",
                "protocol": _TCP,
                "source": source,
                "source_type": "CIDR_BLOCK",
                "tcp_options": ssh,
            }
            for source in step.ssh_from
        }
        # What else the machines may reach is for the subnet's own security lists to say.
        for direction, end in (("INGRESS", "source"), ("EGRESS", "destination")):
            rules[f"peers-{direction.lower()}"] = {
                "direction": direction,
                "protocol": "all",
                end: group.id,
                f"{end}_type": "NETWORK_SECURITY_GROUP",
            }
        for suffix, rule in rules.items():
            core.NetworkSecurityGroupSecurityRule(
                f"{name}-{suffix}", self._options(), network_security_group_id=group.id, **rule
            )
        self._finish(subnet=subnet.id, security_groups=[group.id])
