"""`doctor` for Google Cloud: read-only questions about all that a run will need."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from ...spec.catalog import Offer, offers
from ...spec.models.gcp import LONGEST_FLEX_START, GcpResources
from ...spec.models.pipeline import is_kept
from ...spec.models.train import TrainSpec
from ..cloud import CheckResult
from ..errors import CloudError
from . import families, lookups, roles, stages
from .api import GcpApi
from .inventory import AccountInventory, ComputeInventory
from .os_login import OsLogin
from .policies import Policies
from .quotas import QuotaDemand, check_quotas
from .repositories import repository_of, repository_to_grant
from .roles import Role

_DISABLED = re.compile(r"SERVICE_DISABLED|accessNotConfigured")


def check_login(api: GcpApi) -> CheckResult:
    return CheckResult.of_call("gcp credentials", "found", api.log_in)


def diagnose(api: GcpApi, resources: GcpResources, spec: TrainSpec) -> Iterator[CheckResult]:
    project = Project(api, resources.project)
    yield (reachable := project.check_access())
    if not reachable.ok:
        return
    yield from project.check_session(spec.max_duration.seconds)
    yield project.check_api("compute", ComputeInventory(api, project.id).resources)
    reads, writes = stages.buckets(spec)
    container = spec.container
    pulls = bool(container and not container.login and repository_of(container.parsed))
    makes_account = bool(reads or writes or pulls) and not resources.service_account
    if makes_account and pulls:
        grant = partial(repository_to_grant, api, spec)
        yield CheckResult.of_call("gcp image", "can be pulled by a machine", grant)
    if makes_account:
        yield project.check_api("iam", AccountInventory(api, project.id).resources)
        grants = partial(stages.buckets_to_grant, api, reads, writes)
        yield CheckResult.of_call("gcp buckets", "can be granted to a machine", grants)
    policies = Policies(api, project.id)
    if os_login := policies.requires_os_login():
        yield project.check_api("oslogin", OsLogin(api, project.id, "").profile)
    yield from project.check_roles(_needed_roles(resources, makes_account, os_login))
    yield from _check_policies(policies, resources, makes_account)
    for offer in offers(resources):
        yield from project.check_place(offer, resources.reservation, resources.network.subnet)
        demand = _demand(api, resources, spec, offer)
        yield from project.check_quotas(demand, reserved=bool(resources.reservation))


class Project:
    """The checks of a project that machines and GKE share."""

    def __init__(self, api: GcpApi, id: str) -> None:
        self._api = api
        self.id = id

    def check_access(self) -> CheckResult:
        subject = f"gcp credentials for {self.id}"
        try:
            found = self._api.get(f"compute/v1/projects/{self.id}")
        except CloudError as error:
            return self._disabled("compute", error) or CheckResult.failure(subject, error)
        if found is None:
            fix = "`gcloud projects list` shows the ids."
            return CheckResult(subject, False, "there is no such project", fix)
        return CheckResult(subject, True, "accepted")

    def check_session(self, seconds: float) -> Iterator[CheckResult]:
        if warning := self._api.login_warning(seconds):
            fix = (
                "For long runs, set GOOGLE_APPLICATION_CREDENTIALS to a service account's key or "
                "federation file, or run the worker on a VM with an account of its own."
            )
            yield CheckResult("gcp login", False, warning, fix, advisory=True)

    def check_api(self, service: str, ask: Callable[[], object]) -> CheckResult:
        """Check an API and its roles at once. `ask` makes the calls that a run would."""
        try:
            ask()
        except CloudError as error:
            return self._disabled(service, error) or CheckResult.failure(_api_name(service), error)
        return CheckResult(_api_name(service), True, "answers")

    def check_roles(self, needed: Sequence[Role]) -> Iterator[CheckResult]:
        asked = {"permissions": sorted({name for role in needed for name in role.permissions})}
        path = f"cloudresourcemanager/v1/projects/{self.id}:testIamPermissions"
        try:
            held = (self._api.call("POST", path, asked) or {}).get("permissions", [])
        except CloudError as error:
            detail = f"could not be checked: {str(error).splitlines()[0]}"
            fix = self._enabling("cloudresourcemanager")
            yield CheckResult("gcp roles", False, detail, fix, advisory=True)
            return
        for role in needed:
            missing = [name for name in role.permissions if name not in held]
            yield CheckResult(
                f"gcp {role.name}",
                not missing,
                f"lacks {', '.join(missing)} in {self.id}" if missing else "held",
                self._granting(role) if missing else "",
                advisory=not role.project_wide,
            )

    def check_place(
        self, offer: Offer, reservation: str | None, subnet: str | None
    ) -> Iterator[CheckResult]:
        subject = f"gcp {offer.machine} in {offer.region}"
        try:
            zones = lookups.reserved_zones(self._api, self.id, offer, reservation)
            if subnet:
                lookups.subnet(self._api, self.id, offer.region, subnet)
        except CloudError as error:
            yield CheckResult.failure(subject, error)
            return
        detail = f"can be had in {', '.join(zones)}" if zones else "no zone there offers it"
        yield CheckResult(subject, bool(zones), detail, "Name another region.")

    def check_quotas(self, demand: QuotaDemand, *, reserved: bool) -> Iterable[CheckResult]:
        # A reservation holds its own quota already.
        return (
            check
            for check in check_quotas(self._api, self.id, demand)
            if not (reserved and re.search("CPUS|GPUS", check.subject))
        )

    def _disabled(self, service: str, error: CloudError) -> CheckResult | None:
        if not _DISABLED.search(str(error)):
            return None
        return CheckResult(
            _api_name(service), False, f"is off in {self.id}", self._enabling(service)
        )

    def _enabling(self, service: str) -> str:
        return f"gcloud services enable {service}.googleapis.com --project {self.id}"

    def _granting(self, role: Role) -> str:
        try:
            email = self._api.email()
        except CloudError:
            email = "YOUR_ADDRESS"
        kind = "serviceAccount" if email.endswith("gserviceaccount.com") else "user"
        return (
            f"gcloud projects add-iam-policy-binding {self.id} "
            f"--member {kind}:{email} --role {role.name}"
        )


def _api_name(service: str) -> str:
    return f"gcp {service}.googleapis.com"


def _needed_roles(resources: GcpResources, makes_account: bool, os_login: bool) -> list[Role]:
    network = resources.network
    shared_vpc = "projects/" in (network.subnet or "").replace(f"projects/{resources.project}/", "")
    needed = {
        roles.INSTANCES: True,
        roles.NETWORKS: not network.subnet,
        roles.FIREWALLS: not shared_vpc,
        roles.ACT_AS: makes_account or resources.service_account,
        roles.ACCOUNTS: makes_account,
        roles.TUNNELS: network.uses_iap,
        roles.OS_LOGIN: os_login,
    }
    return [role for role, applies in needed.items() if applies]


def _demand(api: GcpApi, resources: GcpResources, spec: TrainSpec, offer: Offer) -> QuotaDemand:
    network = resources.network
    return QuotaDemand(
        offer,
        spec.num_nodes,
        resources.disk_size,
        public=not network.is_private,
        own_network=not (network.subnet or _has_shared_network(api, resources.project)),
        flex_start=resources.flex_start,
        short_lived=not is_kept(spec) and spec.max_duration.seconds < LONGEST_FLEX_START,
    )


def _check_policies(
    policies: Policies, resources: GcpResources, makes_account: bool
) -> Iterator[CheckResult]:
    """Yields the organisation policies that would stop this run."""

    def failure(constraint: str, detail: str, fix: str) -> CheckResult:
        return CheckResult(f"gcp policy {constraint}", False, detail, fix)

    # A list of allowed machines cannot hold ours, whose names are new in each run.
    public = not resources.network.is_private
    if public and policies.allowed_values(name := "compute.vmExternalIpAccess") is not None:
        yield failure(name, "forbids public addresses", "Set resources.network.via: iap.")
    if policies.enforces(name := "compute.disableGuestAttributesAccess"):
        fix = f"gcloud resource-manager org-policies disable-enforce {name}"
        yield failure(name, "hides the host keys", f"{fix} --project {resources.project}")
    if makes_account and policies.enforces(name := "iam.disableServiceAccountCreation"):
        yield failure(name, "forbids new accounts", "Set resources.service_account.")
    trusted = policies.allowed_values(name := "compute.trustedImageProjects")
    owner = re.search(r"projects/[^/]+", resources.vm_image or families.DEEP_LEARNING_IMAGE)
    if trusted is not None and owner and owner[0] not in [v.removeprefix("is:") for v in trusted]:
        fix = f"Set resources.vm_image to an image of {', '.join(trusted) or 'a trusted project'}."
        yield failure(name, f"does not trust {owner[0]}", fix)


def _has_shared_network(api: GcpApi, project: str) -> bool:
    with contextlib.suppress(CloudError):  # the check of roles reports it
        found = ComputeInventory(api, project).items("global/networks")
        return any(network["name"].startswith("ebb-network-") for network in found)
    return False
