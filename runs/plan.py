"""What a run would do and cost. It changes nothing in the cloud or the ledger."""

import math
import secrets
from collections.abc import Sequence
from typing import Any

from ..infra.cloud import Cloud
from ..infra.errors import CapacityError, CloudError
from ..infra.inventory import ownership
from ..infra.power import idle_warnings
from ..infra.request import Candidate, LaunchRequest, Resources
from ..infra.step import Change
from ..infra.world import World
from ..jobs.runner import Limit
from ..spec.catalog import Offer, offers
from ..spec.models.pipeline import is_kept
from ..spec.models.serve import ServeSpec
from ..spec.models.train import TrainSpec
from . import registry
from .environment.dry_run import DryRunBuilder, PlannedChange, planned_changes
from .environment.scaling import with_floor
from .environment.step_store import StepStore, name_prefix
from .ledger import Ledger
from .ledger.lease import NoLease
from .ledger.records import EnvironmentRow
from .lifecycle import limits
from .lifecycle.failover import CandidateIterator
from .lifecycle.ssh_keys import new_key
from .retries import retrying


def plan(ledger: Ledger, spec: TrainSpec | ServeSpec, *, is_trial: bool = False) -> dict[str, Any]:
    """Return what `ebbtide plan --json` prints for one training job or service."""
    candidates, refusals = _candidates(ledger.world, spec)
    kept = ledger.kept_environment(spec.name) if is_kept(spec) else None
    requests = [_request(ledger, spec, candidate, kept, is_trial) for candidate in candidates]
    stored = kept.request if kept else None
    there = LaunchRequest.model_validate(stored).candidate if stored else None
    first = next((r for r in requests if there and r.candidate.same_place(there)), requests[0])
    hourly = [_hourly(ledger, request) for request in requests]
    return {
        "name": spec.name,
        "simulated": ledger.world.simulated,
        "candidates": [_describe(request) for request in requests],
        "environment": kept and kept.id,
        "steps": _preview(ledger, first),
        "usd_hour": _hourly(ledger, first),
        **worst_case(spec, hourly),
        "caveats": [*_caveats(ledger, requests, first), *refusals],
    }


def _candidates(world: World, spec: TrainSpec | ServeSpec) -> tuple[list[Candidate], list[str]]:
    """Return the places that a run would try, in order, and why any regions were refused."""
    refusals: list[str] = []

    def zones(cloud: Cloud, entry: Resources, offer: Offer) -> Sequence[str | None]:
        try:
            return retrying(world, lambda: cloud.zones(entry, offer))
        except CapacityError as error:
            refusals.append(str(error))
            return []

    candidates = list(CandidateIterator(spec, lambda name: registry.cloud(name, world), zones))
    if not candidates:
        nowhere = "No zone of these regions offers the machine. Name other regions."
        raise CloudError("\n".join(refusals) or nowhere)
    return candidates, refusals


def _caveats(ledger: Ledger, requests: list[LaunchRequest], first: LaunchRequest) -> list[str]:
    """The warnings of each cloud, starting with the one that would be tried first."""
    others = {r.resources.cloud: r for r in requests if r.resources.cloud != first.resources.cloud}
    steps = StepStore(ledger, first.environment, NoLease(ledger, first.environment))
    lines: list[str] = []
    for request in [first, *others.values()]:
        cloud = registry.cloud(request.resources.cloud, ledger.world)
        lines += cloud.deadline_warnings(request, DryRunBuilder(steps))
        lines += idle_warnings(cloud, request)
        lines += cloud.plan_warnings(request)
    return list(dict.fromkeys(lines))


def _request(
    ledger: Ledger,
    spec: TrainSpec | ServeSpec,
    candidate: Candidate,
    kept: EnvironmentRow | None,
    is_trial: bool,
) -> LaunchRequest:
    environment = kept.id if kept else f"{spec.name}-plan00"
    seconds = spec.max_duration.seconds + limits.HANDOVER_SECONDS * is_trial
    limit = Limit("max_duration", ledger.db.now() + seconds) if seconds < math.inf else None
    request = LaunchRequest(
        spec=spec,
        candidate=candidate,
        environment=environment,
        labels=spec.labels | ownership(ledger.installation, environment, None),
        public_key=kept.public_key if kept else new_key("a preview")[0],
        kept=is_kept(spec),
        deadline=limits.deadline(limit, spec),
    )
    return with_floor(ledger, request) or request


def _describe(request: LaunchRequest) -> dict[str, Any]:
    offer = request.candidate.offer
    return {
        "cloud": request.resources.cloud,
        "location": request.candidate.location,
        "machine": offer.machine,
        "accelerators": offer.accelerators,
        "spot": offer.spot,
        "usd_hour": offer.usd_hour,
    }


def _hourly(ledger: Ledger, request: LaunchRequest) -> float | None:
    """Return the hourly price of as many machines as the spec allows."""
    price = request.candidate.offer.usd_hour
    cloud = registry.cloud(request.resources.cloud, ledger.world)
    return price and price * cloud.most_machines(request)


def hourly_prices(ledger: Ledger, spec: TrainSpec) -> list[float | None]:
    """What the spec's machines cost an hour in each of its regions, by the catalog."""
    candidates = (
        Candidate(entry=index, offer=offer)
        for index, entry in enumerate(spec.resources)
        for offer in offers(entry)
    )
    blank = {"environment": "", "labels": {}, "public_key": "", "kept": False, "deadline": None}
    return [_hourly(ledger, LaunchRequest(spec=spec, candidate=c, **blank)) for c in candidates]


def worst_case(spec: TrainSpec | ServeSpec, hourly: list[float | None]) -> dict[str, Any]:
    kept = spec.keep_for.seconds if is_kept(spec) and spec.keep_for else 0
    hours = (spec.max_duration.seconds + kept) / 3600
    known = [price for price in hourly if price is not None]
    if len(known) < len(hourly):
        return {"worst_case_usd": None, "worst_case_by": "unknown price"}
    most = max(known) and max(known) * hours  # avoids 0 * inf, which is NaN
    usd, by = min((most, "max_duration"), (spec.max_cost or math.inf, "max_cost"))
    if usd == math.inf:
        return {"worst_case_usd": None, "worst_case_by": "no limit"}
    return {"worst_case_usd": round(usd, 4), "worst_case_by": by}


def _preview(ledger: Ledger, request: LaunchRequest) -> list[dict[str, Any]]:
    steps = StepStore(ledger, request.environment, NoLease(ledger, request.environment))
    return [
        {
            "step": found.step.title,
            "change": found.change.value if found.change else "create",
            "needs_allow_replace": bool(found.change and found.change.loses_data),
            **_pulumi_preview(steps, found),
        }
        for found in planned_changes(steps, request)
    ]


def _pulumi_preview(steps: StepStore, found: PlannedChange) -> dict[str, Any]:
    if found.change is Change.NONE:
        return {"resources": []}
    in_place = found.change in (Change.UPDATE, Change.RESTART, Change.SHRINK)
    prefix = name_prefix(steps.environment_id).rpartition("-")[0]
    name = found.row.name if found.row and in_place else f"{prefix}-{secrets.token_hex(3)}-0"
    stack = steps.stack(name, found.step)
    try:
        if not in_place:
            stack.create()
        changes = [(op, key) for op, key in stack.preview() if op != "same"]
    except CloudError as error:
        # It may only be that the steps before it do not exist yet.
        return {"resources": [], "error": str(error)}
    finally:
        if not in_place:
            stack.forget()
    return {"resources": [{"op": op, "type": kind, "name": name} for op, (kind, name) in changes]}
