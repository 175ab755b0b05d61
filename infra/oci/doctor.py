"""Checks of OCI's credentials, permissions and limits."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...spec.catalog import Offer
from ...spec.models.oci import OciResources
from ...spec.models.pipeline import is_kept
from ..cloud import CheckResult
from ..errors import CloudError
from ..request import Workload
from ..world import World
from . import lookups, policies, regions, stages
from .api import OciApi
from .errors import RAISE_LIMIT
from .inventory import OciInventory
from .machine import ocpus_for

_SESSION_SECONDS = 3600


def check_credentials(world: World, region: str, profile: str | None) -> CheckResult:
    from . import credentials

    return CheckResult.of_call(
        "OCI credentials",
        "found",
        lambda: credentials.find(region, profile, world.access("oci").token),
    )


def check_session(seconds: float) -> Iterator[CheckResult]:
    from . import credentials

    if credentials.is_session() and seconds > _SESSION_SECONDS:
        detail = "A session lasts an hour. After that the run cannot delete its machines."
        fix = "Run `oci session refresh` at least hourly, for a day at most, or use an API key."
        yield CheckResult("OCI login", False, detail, fix, advisory=True)


def check_region(api: OciApi) -> CheckResult:
    """Check the region's subscription, and the listings that confirm a teardown."""
    subject = f"OCI compartment in {api.place.region}"
    try:
        regions.domains(api, ())
        OciInventory(api).resources()
    except CloudError as error:
        found = CheckResult.failure(subject, error)
        if "404-NotAuthorizedOrNotFound" not in found.detail:
            return found
        statements = policies.written(policies.FOR_WORKER, api.place.compartment)
        return replace(found, cure=f"Check the compartment's OCID, and this policy: {statements}.")
    return CheckResult(subject, True, "can be listed")


def check_place(
    api: OciApi,
    resources: OciResources,
    offer: Offer,
    zones: Callable[[], Sequence[str]],
    nodes: int,
) -> Iterator[CheckResult]:
    subject = f"OCI {offer.machine} in {offer.region}"
    try:
        subnet, domains = stages.user_subnet(api, resources), zones()
        lookups.image(api, resources.vm_image, offer.machine)
    except CloudError as error:
        yield CheckResult.failure(subject, error)
        return
    if not domains:
        fix = "zones, the subnet and the reservation must agree on one."
        yield CheckResult(subject, False, "no availability domain is left", fix)
        return
    yield CheckResult(subject, True, "is offered, with an image")
    if not resources.reservation:
        yield _check_limit(api, resources, offer, domains, nodes)
    if subnet:
        yield from _check_route(api, subnet)


def check_policies(
    api: OciApi, resources: OciResources, spec: Workload | None
) -> Iterator[CheckResult]:
    """Search the policies for rights that no read can test. Other wordings may grant them too."""
    compartment = api.place.compartment
    wanted: dict[str, tuple[str, str]] = {}
    own_rights = r"dynamic-group .* manage (instance-family|all-resources)"
    kept = spec is not None and is_kept(spec)
    if resources.self_terminate and not kept:
        wanted["self_terminate"] = own_rights, policies.deadline_fix(compartment)
    if kept and getattr(spec, "idle_timeout", None):
        wanted["idle_timeout"] = own_rights, policies.deadline_fix(compartment)
    if resources.autoscale:
        fix = f"Unless you are an administrator: {policies.written((policies.POOL_TAGS,), '')}."
        wanted["pools"] = r"(use|manage) tag-namespaces", fix
    try:
        statements, missing = _statements(api) if wanted else "", "was not found"
    except CloudError:
        statements, missing = "", "could not be looked for, without `inspect policies`"
    for purpose, (pattern, fix) in wanted.items():
        found = re.search(pattern, statements, re.IGNORECASE) is not None
        detail = "was found" if found else missing
        yield CheckResult(f"OCI policy for {purpose}", found, detail, fix, advisory=True)


def _statements(api: OciApi) -> str:
    """The policies of the compartment and of all above it, a statement to a line."""
    lines: list[str] = []
    for ocid in lookups.compartments_to_root(api):
        here = OciApi(api.world, api.place.model_copy(update={"compartment": ocid}))
        for policy in here.listing("identity", "list_policies"):
            lines += (" ".join(statement.split()) for statement in policy.statements)
    return "\n".join(lines)


def _check_route(api: OciApi, subnet: Any) -> Iterator[CheckResult]:
    if table := api.call_if_found("network", "get_route_table", subnet.route_table_id):
        leads_out = any(rule.destination == "0.0.0.0/0" for rule in table.route_rules)
        yield CheckResult(
            f"OCI subnet {subnet.display_name}",
            leads_out,
            "has a route out" if leads_out else "has no route out, for pip, rclone or the deadline",
            "Give its route table a rule for 0.0.0.0/0 to a NAT gateway.",
            advisory=True,
        )


def _check_limit(
    api: OciApi, resources: OciResources, offer: Offer, domains: Sequence[str], nodes: int
) -> CheckResult:
    subject = f"OCI limit for {offer.machine} in {offer.region}"
    try:
        room = {d: _room(api, d, offer) for d in domains}
    except CloudError as error:
        fix = f"To check it: {policies.written(policies.FOR_DOCTOR, '')}."
        return replace(CheckResult.failure(subject, error), cure=fix, advisory=True)
    offered = {domain: count for domain, count in room.items() if count is not None}
    if not offered:
        return CheckResult(subject, True, "OCI names no limit for this shape")
    detail = "room for " + ", ".join(f"{count} in {domain}" for domain, count in offered.items())
    enough = max(offered.values()) >= (resources.autoscale.max if resources.autoscale else nodes)
    return CheckResult(subject, enough, detail, RAISE_LIMIT)


def _room(api: OciApi, domain: str, offer: Offer) -> int | None:
    """How many more such machines the limits allow. None where none is named."""
    shape = lookups.shape(api, domain, offer.machine)
    if shape is None or not shape.quota_names:
        return None
    counts = []
    for limit in shape.quota_names:
        if "memory" in limit:
            each = offer.memory or shape.memory_in_gbs
        else:
            each = shape.gpus or (ocpus_for(offer.machine, offer.cpus or 0) or shape.ocpus)
        left = api.call(
            "limits",
            "get_resource_availability",
            "compute",
            limit,
            api.place.compartment,
            # OCI refuses a domain for a limit that holds for the whole region.
            **({} if "-regional-" in limit else {"availability_domain": domain}),
        )
        counts.append(int((left.available or 0) // each))
    return min(counts)
