"""Registers deployments and automations with Prefect, writing only what has changed."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate, DeploymentScheduleCreate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.events.schemas.automations import Automation, AutomationCore
from prefect.exceptions import ObjectNotFound

from ..infra.local.daemon import DaemonError
from ..spec.errors import SpecError
from ..spec.models.pipeline import Spec
from . import automations
from .definitions import Definition, definitions, name_for, scalable_names
from .parameter_schema import form_schema

SIMULATED_TAG = "simulated"
_COMPARED = ("trigger", "actions", "description")
# With these statuses the address and the login are right, so the server's own text is shown.
_REFUSALS = set(range(400, 500)) - {401, 404, 407}


@dataclass(frozen=True)
class Registered:
    definition: Definition
    id: UUID
    change: Literal["created", "updated", "unchanged"]


def register(specs: Sequence[Spec], simulate: bool, pool: str | None = None) -> list[Registered]:
    """Register the specs for the workers of `pool`, or else for a runner in this process."""
    wanted = definitions(specs, simulate)
    with connected() as client:
        existing = [read_deployment(client, definition.title) for definition in wanted]
        for definition, found in zip(wanted, existing, strict=True):
            _refuse_takeover(definition, found, pool)
        for automation in automations.shared():
            _put(client, automation, client.read_automations_by_name(automation.name))
        for name in (name for name, rules in scalable_names(specs).items() if not rules):
            _delete(client, f"scale/{name_for(name, simulate)}", simulate)
        # The reaper first and the specs last: if the server refuses one, no schedule is unguarded.
        pairs = reversed(list(zip(wanted, existing, strict=True)))
        return [_apply(client, *pair, pool) for pair in pairs][::-1]


def link_overview(url: str, simulate: bool) -> None:
    """Put the overview page's address among Prefect's artifacts, if the server takes it."""
    key, about = name_for("overview", simulate), "What is billing now, the spend and the budgets"
    data = f"[Open ebbtide's overview page]({url})"
    with contextlib.suppress(DaemonError), connected() as client:
        named = ArtifactFilter.model_validate({"key": {"any_": [key]}})
        if found := client.read_artifacts(artifact_filter=named, limit=1):
            client.update_artifact(found[0].id, ArtifactUpdate(data=data))
        else:
            link = ArtifactCreate(key=key, type="markdown", description=about, data=data)
            client.create_artifact(link)


def require_server() -> None:
    with connected() as client:
        client.read_flows(limit=1)  # the health check needs no credentials


def require_pool(pool: str) -> None:
    with connected() as client:
        try:
            client.read_work_pool(pool)
        except ObjectNotFound:
            raise SpecError(
                f"--work-pool: {client.api_url} has no work pool named {pool}. "
                f"Run `prefect work-pool create {pool} --type process`."
            ) from None


@contextlib.contextmanager
def connected() -> Iterator[SyncPrefectClient]:
    client = get_client(sync_client=True)
    try:
        with client:
            yield client
    except httpx.HTTPError as error:
        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in _REFUSALS:
            raise DaemonError(
                f"The Prefect server at {client.api_url} refused: {error.response.text[:500]}\n"
                "`ebbtide doctor SPEC` compares a Prefect Cloud plan with what the spec needs."
            ) from error
        raise DaemonError(
            f"Could not use the Prefect server at {client.api_url}: {error}\nCheck "
            "PREFECT_API_URL and its credentials, or unset it for a local server."
        ) from error


def read_deployment(client: SyncPrefectClient, title: str) -> DeploymentResponse | None:
    try:
        return client.read_deployment_by_name(title)
    except ObjectNotFound:
        return None


def _is_ours(found: DeploymentResponse, simulate: bool) -> bool:
    return automations.TAG in found.tags and (SIMULATED_TAG in found.tags) == simulate


def _refuse_takeover(
    wanted: Definition, found: DeploymentResponse | None, pool: str | None
) -> None:
    if found is None:
        return
    delete = f"`prefect deployment delete {wanted.title}`"
    if not _is_ours(found, wanted.simulate):
        raise SpecError(
            f"The server has a deployment {wanted.title} that is not this spec's. "
            f"Rename the spec, or run {delete}."
        )
    if found.work_pool_name and not pool:
        raise SpecError(
            f"{wanted.title} is run by the work pool {found.work_pool_name}, and `start` would "
            f"take it away. Use `ebbtide deploy` or `ebbtide start --alerts-only`, or {delete}."
        )


def _delete(client: SyncPrefectClient, title: str, simulate: bool) -> None:
    if (found := read_deployment(client, title)) and _is_ours(found, simulate):
        _put_owned(client, found.id, title, [])
        client.delete_deployment(found.id)


def _apply(
    client: SyncPrefectClient,
    wanted: Definition,
    found: DeploymentResponse | None,
    pool: str | None,
) -> Registered:
    fields = _fields(wanted, pool)
    text = json.dumps(fields, sort_keys=True, default=lambda model: model.model_dump(mode="json"))
    version = hashlib.sha256(text.encode()).hexdigest()[:12]
    if found and (found.version, found.parameters) == (version, wanted.parameters):
        done = Registered(wanted, found.id, "unchanged")
    else:
        flow_id = client.create_flow_from_name(wanted.flow.name)
        made = client.create_deployment(flow_id, wanted.name, version=version, **fields)
        done = Registered(wanted, made, "updated" if found else "created")
    _put_owned(client, done.id, wanted.title, owned_automations(wanted, done.id))
    return done


def owned_automations(wanted: Definition, deployment: UUID) -> list[AutomationCore]:
    """Return the automations that start this one deployment."""
    title, simulate = wanted.title, wanted.simulate
    owned = [automations.scaling(title, deployment, rule, simulate) for rule in wanted.scale_on]
    if wanted.triggers:
        owned.append(automations.starting(title, deployment, wanted.triggers, simulate))
    return owned


def _fields(wanted: Definition, pool: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "entrypoint": wanted.entrypoint,
        "description": wanted.description,
        "tags": [automations.TAG, *[SIMULATED_TAG] * wanted.simulate],
        "parameters": wanted.parameters,
        "parameter_openapi_schema": form_schema(wanted.flow, wanted.simulate),
        "enforce_parameter_schema": True,
        "concurrency_limit": wanted.concurrency_limit,
    }
    if when := wanted.schedule:
        cron = CronSchedule(cron=when.cron, timezone=when.timezone)
        # Prefect matches schedules by slug, so a paused one stays paused.
        fields["schedules"] = [DeploymentScheduleCreate(schedule=cron, slug="ebbtide")]
    if pool:
        variables = {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(automations.HEARTBEAT_SECONDS)}
        fields |= {"work_pool_name": pool, "pull_steps": [], "job_variables": {"env": variables}}
    return fields


def _put_owned(
    client: SyncPrefectClient, deployment: UUID, title: str, wanted: list[AutomationCore]
) -> None:
    related = client.read_resource_related_automations(f"prefect.deployment.{deployment}")
    ours = [a for a in related if automations.TAG in a.tags and a.name.startswith(f"{title}: ")]
    for automation in wanted:
        _put(client, automation, [found for found in ours if found.name == automation.name])
    for found in ours:
        if all(found.name != automation.name for automation in wanted):
            client.delete_automation(found.id)


def _put(client: SyncPrefectClient, wanted: AutomationCore, found: list[Automation]) -> None:
    if not found:
        client.create_automation(wanted)
        return
    first, *duplicates = sorted(found, key=lambda automation: automation.id)
    if any(getattr(first, key) != getattr(wanted, key) for key in _COMPARED):
        client.update_automation(first.id, wanted.model_copy(update={"enabled": first.enabled}))
    for duplicate in duplicates:  # left by two concurrent first registrations
        client.delete_automation(duplicate.id)
