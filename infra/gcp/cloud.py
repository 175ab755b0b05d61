"""Google Cloud: network, then identity and kept disks where needed, then machines."""

from functools import cached_property

from ...spec.catalog import Offer
from ...spec.models.gcp import GcpResources
from ...spec.models.train import TrainSpec
from ..cloud import CheckResult, MachineCloud, utc_minute
from ..errors import InvalidError
from ..inventory import Inventory
from ..power import Power
from ..request import LaunchRequest, Workload
from ..stage import Chain
from ..step import Builder, Scope
from . import doctor, lookups, stages
from .api import GcpApi
from .errors import RULES
from .fleet import GcpFleet
from .inventory import AccountInventory, ComputeInventory
from .power import GcpPower
from .steps import InstancesStep, NetworkStep


class Gcp(MachineCloud[GcpResources]):
    rules = RULES
    plugins = ("gcp",)

    @cached_property
    def api(self) -> GcpApi:
        return GcpApi(self.world)

    def account(self, resources: GcpResources) -> str:
        return resources.project

    def zones(self, resources: GcpResources, offer: Offer) -> list[str]:
        return lookups.reserved_zones(self.api, resources.project, offer, resources.reservation)

    def chain(self) -> Chain:
        return stages.provision

    def scopes(self, resources: GcpResources, spec: Workload) -> list[tuple[str, Scope]]:
        return [("gcp", {"project": resources.project})]

    def allow_ssh_from_worker(self, request: LaunchRequest, builder: Builder) -> None:
        if applied := builder.find(NetworkStep):
            sources = stages.firewall_sources(
                request.resources_as(GcpResources).network, self.world
            )
            builder.apply(applied.step.model_copy(update={"ssh_from": sources}))

    def fleet(self, request: LaunchRequest, builder: Builder) -> GcpFleet:
        applied = builder.find(InstancesStep)
        if applied is None:
            raise InvalidError(f"{request.environment} has no machines.")
        uses_iap = request.resources_as(GcpResources).network.uses_iap
        return GcpFleet(self.api, applied, uses_iap=uses_iap)

    def stop_refusal(self, request: LaunchRequest) -> str | None:
        return None

    def power(self, request: LaunchRequest, builder: Builder) -> Power:
        return GcpPower(self.api, self.fleet(request, builder))

    def inventory(self, scope: Scope) -> Inventory:
        kind = AccountInventory if scope.get("service") == "iam" else ComputeInventory
        return kind(self.api, scope["project"])

    def plan_warnings(self, request: LaunchRequest) -> list[str]:
        resources = request.resources_as(GcpResources)
        if seconds := (request.kept or resources.flex_start) and stages.seconds_until_stop(request):
            action = "stops" if request.kept else "deletes"
            lines = [f"GCP {action} the machines {seconds / 3600:.1f} h after each start."]
        elif at := not request.kept and stages.delete_at(request):
            lines = [f"GCP deletes the machines at {utc_minute(at)} at the latest."]
        else:
            lines = []
        network = resources.network
        if network.private and not network.subnet and not network.uses_iap:
            lines.append("The new network is private: this worker needs a route into it.")
        if resources.flex_start:
            lines.append("Flex-start has prices of its own. The cost shown is that on demand.")
        if resources.reservation:
            lines.append("The reservation bills until you delete it, whether or not it is used.")
        if warning := self.api.login_warning(request.spec.max_duration.seconds):
            lines.append(warning)
        return lines

    def missing_deadline(self, request: LaunchRequest, builder: Builder) -> str | None:
        resources = request.resources_as(GcpResources)
        by_duration = request.kept or resources.flex_start
        if not (stages.seconds_until_stop(request) if by_duration else stages.delete_at(request)):
            return "GCP takes one only from limits that end within 120 days."
        if stages.ends_unattended(request) and not stages.has_identity(self.api, request):
            return (
                "A machine that no worker comes back to powers itself off, which cancels its "
                "deadline and leaves its disk. With a service_account it deletes itself instead."
            )
        return None

    def diagnose(
        self, resources: GcpResources | None, spec: Workload | None = None
    ) -> list[CheckResult]:
        if resources is None or not isinstance(spec, TrainSpec):
            return [doctor.check_login(self.api)]
        return list(doctor.diagnose(self.api, resources, spec))
