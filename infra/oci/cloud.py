"""Oracle Cloud, as the rest of the product sees it."""

from collections.abc import Sequence
from functools import partial

from ...spec.catalog import Offer
from ...spec.catalog.oci import DEFAULT_REGION
from ...spec.models.oci import OciResources
from ...spec.models.train import TrainSpec
from ..cloud import CheckResult, MachineCloud, utc_minute
from ..errors import CapacityError
from ..fleet import Fleet
from ..inventory import Inventory
from ..power import Power
from ..request import LaunchRequest, Workload, node_count
from ..ssh_sources import ssh_sources
from ..stage import Chain
from ..step import Builder, Scope
from ..world import World
from . import doctor, lookups, regions, stages
from .api import Compartment, OciApi
from .errors import RAISE_LIMIT, RULES
from .fleet import InstanceFleet, PoolFleet
from .inventory import OciInventory
from .machine import ocpus_for
from .power import OciPower, bills_while_stopped
from .steps import InstancesStep, NetworkStep, PoolStep


class Oci(MachineCloud[OciResources]):
    rules = RULES
    plugins = ("oci",)

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._apis: dict[Compartment, OciApi] = {}

    def account(self, resources: OciResources) -> str:
        return resources.compartment

    def offers(self, resources: OciResources) -> list[Offer]:
        return regions.subscribed_offers(self.world, resources)

    def zones(self, resources: OciResources, offer: Offer) -> Sequence[str]:
        api = self._api(stages.place_of(resources, offer))
        domains = regions.domains(api, offer.zones)
        if ocid := resources.reservation:
            reserved = lookups.reserved_domain(api, ocid)
            domains = [domain for domain in domains if domain == reserved]
        if ocid := resources.network.subnet:
            only = lookups.subnet(api, ocid).availability_domain
            domains = [domain for domain in domains if only in (None, domain)]
        offering = [domain for domain in domains if lookups.shape(api, domain, offer.machine)]
        if domains and not offering:
            raise CapacityError(
                f"OCI lists no {offer.machine} for this tenancy in {offer.region}.\nIt hides a "
                f"shape whose limit is 0, as those for GPUs are at first. {RAISE_LIMIT}",
                "region",
            )
        if resources.autoscale and not resources.reservation and len(offering) > 1:
            # A pool waits half an hour for hosts, where an instance is refused at once.
            flexible = offer.machine.endswith(".Flex")
            ocpus = ocpus_for(offer.machine, offer.cpus or 2) if flexible else None
            offering.sort(key=lambda domain: lookups.is_sold_out(api, domain, offer.machine, ocpus))
        return offering

    def chain(self) -> Chain:
        return stages.provision

    def inventory(self, scope: Scope) -> Inventory:
        return OciInventory(self._api(Compartment(**scope)))

    def scopes(self, resources: OciResources, spec: Workload) -> list[tuple[str, Scope]]:
        return [
            ("oci", stages.place_of(resources, offer).scope) for offer in self.offers(resources)
        ]

    def allow_ssh_from_worker(self, request: LaunchRequest, builder: Builder) -> None:
        if network := builder.find(NetworkStep):
            sources = ssh_sources(request.resources_as(OciResources).network.ssh_from, self.world)
            builder.apply(network.step.model_copy(update={"ssh_from": sources}))

    def fleet(self, request: LaunchRequest, builder: Builder) -> Fleet:
        resources = request.resources_as(OciResources)
        api = self._api(stages.place_of(resources, request.candidate.offer))
        user, has_deadline = resources.ssh_user, stages.deadline(request) is not None
        traits = {"private": resources.network.private, "has_deadline": has_deadline}
        if resources.autoscale and (pool := builder.find(PoolStep)):
            return PoolFleet(api, pool.outputs.id, user, **traits)
        nodes = builder.find(InstancesStep)
        ids = nodes.outputs.ids if nodes else []
        return InstanceFleet(api, ids, user, **traits, preemptible=request.candidate.offer.spot)

    def stop_refusal(self, request: LaunchRequest) -> str | None:
        offer = request.candidate.offer
        if request.resources_as(OciResources).autoscale:
            return "A pool replaces a member that stops."
        if offer.spot:
            return "OCI cannot stop a preemptible instance."
        if bills_while_stopped(offer.machine):
            return (
                f"OCI bills a stopped {offer.machine} in full. Of its GPU shapes, only "
                "VM.GPU.A10 is free while stopped."
            )
        return None

    def power(self, request: LaunchRequest, builder: Builder) -> Power:
        place = stages.place_of(request.resources_as(OciResources), request.candidate.offer)
        applied = builder.find(InstancesStep)
        return OciPower(self._api(place), applied.outputs.ids if applied else [])

    def floor_range(self, request: LaunchRequest) -> tuple[int, int] | None:
        scaling = request.resources_as(OciResources).autoscale
        return (scaling.min, scaling.max) if scaling else None

    def set_floor(self, request: LaunchRequest, builder: Builder) -> None:
        if pool := builder.find(PoolStep):
            builder.apply(stages.autoscaler_step(request, pool.step.place, pool.outputs.id))

    def count_machines(self, request: LaunchRequest, builder: Builder) -> int | None:
        fleet = self.fleet(request, builder)
        return fleet.size() if isinstance(fleet, PoolFleet) else None

    def plan_warnings(self, request: LaunchRequest) -> list[str]:
        resources = request.resources_as(OciResources)
        notes = [
            "OCI publishes no SSH host keys, so each machine's key is pinned on first contact.",
        ]
        if deadline := stages.deadline(request):
            when = utc_minute(deadline)
            notes.append(
                f"The machines terminate themselves at {when} at the latest, if a policy lets "
                "them. `ebbtide doctor` looks for it."
            )
        if resources.reservation:
            notes.append("The reservation bills until you delete it, whether or not it is used.")
        if resources.network.subnet:
            notes.append("Your subnet's security lists also apply, and may open SSH more widely.")
        elif resources.network.private:
            notes.append("A new private VCN has no route from this worker. Set network.subnet.")
        if resources.autoscale:
            notes.append("Scale-in may end any member, whether or not it is working.")
        if request.kept and resources.autoscale:
            notes.append("A new image, disk size or start-up script reaches only new members.")
        if request.kept and request.candidate.offer.spot:
            notes.append("A preemptible machine cannot be resized, and loses its disk when taken.")
        return notes

    def missing_deadline(self, request: LaunchRequest, builder: Builder) -> str | None:
        if stages.deadline(request):
            return None
        if request.kept:
            return "A kept OCI machine is never terminated by itself, since its disk would go."
        if request.resources_as(OciResources).self_terminate:
            return "The spec's limits never end."
        return "self_terminate is off."

    def diagnose(
        self, resources: OciResources | None, spec: Workload | None = None
    ) -> list[CheckResult]:
        profile = resources.profile if resources else None
        findings = [doctor.check_credentials(self.world, DEFAULT_REGION, profile)]
        if resources is None or not findings[0].ok:
            return findings
        if isinstance(spec, TrainSpec):
            findings += doctor.check_session(spec.max_duration.seconds)
        reached = None
        for offer in self.offers(resources):
            api = self._api(stages.place_of(resources, offer))
            findings.append(region := doctor.check_region(api))
            if region.ok:
                reached = api
                zones = partial(self.zones, resources, offer)
                findings += doctor.check_place(api, resources, offer, zones, node_count(spec))
        if reached:
            findings += doctor.check_policies(reached, resources, spec)
        return findings

    def _api(self, place: Compartment) -> OciApi:
        return self._apis.setdefault(place, OciApi(self.world, place))
