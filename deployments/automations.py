"""The automations that start, scale, skip, crash and resume runs."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState, RunDeployment
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture

from ..spec.models.common import ScaleOn
from ..tasks._support.auto_resume import REVIVED
from .alerts import HIGHEST_MIN

TAG = "ebbtide"
"""Flow runs with this tag are watched by the shared automations."""
HEARTBEAT_SECONDS = 30
"""The shortest that Prefect allows."""
SILENCE_SECONDS = 90
MAX_RESUMES = 3

_OURS = {"prefect.resource.id": f"prefect.tag.{TAG}"}
_SILENT = f"ebbtide heard no heartbeat for {SILENCE_SECONDS} s."
# Prefect also calls it a crash when a flow gets Ctrl-C or SIGTERM. Those mean cancel, and only
# the state's message tells them from a death.
_DEATHS = [
    _SILENT,
    "Execution was cancelled by the runtime environment*",  # its concurrency lease was lost
    *(
        f"{words} {code}*"
        for words in (
            "Process exited with status code:",
            "Flow run infrastructure exited with non-zero status code",
        )
        for code in (-9, 137)
    ),
]


def shared() -> list[AutomationCore]:
    """Return the automations that all deployments on a server share, real or simulated."""
    return [_crash_silent_run(), _resume_dead_run(), _end_crash_loop(), _skip_overlapping_run()]


def starting(title: str, deployment: UUID, events: Sequence[str], simulate: bool) -> AutomationCore:
    return _run_deployment(f"{title}: start on an event", deployment, events, simulate, None)


def scaling(title: str, deployment: UUID, rule: ScaleOn, simulate: bool) -> AutomationCore:
    asked = f"event.payload.get('min') | int({rule.min})"
    parameters = {
        "min": "{{ " + f"[[{asked}, 1] | max, {HIGHEST_MIN}] | min" + " }}",
        "duration": str(rule.for_),
    }
    name = f"{title}: {rule.min} for {rule.for_} on {rule.event}"
    return _run_deployment(name, deployment, [rule.event], simulate, parameters)


def _crash_silent_run() -> AutomationCore:
    trigger = _trigger(
        after={"prefect.flow-run.Running", "prefect.flow-run.heartbeat"},
        expect={"prefect.flow-run.*"},
        match_related=_OURS,
        for_each={"prefect.resource.id"},
        posture=Posture.Proactive,
        within=timedelta(seconds=SILENCE_SECONDS),
    )
    what = "mark a silent run as crashed"
    return _change_state(what, trigger, StateType.CRASHED, "Crashed", _SILENT)


def _resume_dead_run() -> AutomationCore:
    trigger = _trigger(
        expect={"prefect.flow-run.Crashed"},
        match={
            "prefect.state-message": _DEATHS,
            "prefect.run-count": [str(count + 1) for count in range(MAX_RESUMES)],
        },
        match_related=[_OURS, {"prefect.resource.role": "deployment"}],
    )
    message = "Its process died, so it starts again and reattaches."
    return _change_state("resume a dead run", trigger, StateType.SCHEDULED, REVIVED, message)


def _end_crash_loop() -> AutomationCore:
    # A start that dies before it is Running adds nothing to the run count.
    trigger = _trigger(
        expect={f"prefect.flow-run.{REVIVED}"},
        match_related=_OURS,
        for_each={"prefect.resource.id"},
        threshold=MAX_RESUMES + 1,
        within=timedelta(days=1),
    )
    message = f"Its process died again after {MAX_RESUMES} resumes."
    return _change_state("end a crash loop", trigger, StateType.FAILED, "Failed", message)


def _skip_overlapping_run() -> AutomationCore:
    trigger = _trigger(
        expect={"prefect.flow-run.AwaitingConcurrencySlot"},
        match={"prefect.run-count": "0"},
        match_related=[_OURS, {"prefect.resource.id": "prefect.tag.auto-scheduled"}],
    )
    what, message = "skip an overlapping run", "The run before it is still going."
    return _change_state(what, trigger, StateType.CANCELLED, "Skipped", message)


def _run_deployment(
    name: str,
    deployment: UUID,
    events: Sequence[str],
    simulate: bool,
    parameters: dict[str, Any] | None,
) -> AutomationCore:
    # A simulated run may follow real events, but its own events must start nothing real.
    match = {} if simulate else {"prefect.resource.id": "!ebbtide.simulated.*"}
    action = RunDeployment(
        source="selected", deployment_id=deployment, parameters=parameters, job_variables=None
    )
    return AutomationCore(
        name=name,
        description=f"Starts the deployment on {' or '.join(events)}, as its spec asks.",
        tags=[TAG],
        trigger=_trigger(expect=set(events), match=match),
        actions=[action],
        owner_resource=f"prefect.deployment.{deployment}",
    )


def _change_state(
    what: str, trigger: EventTrigger, state: StateType, name: str, message: str
) -> AutomationCore:
    action = ChangeFlowRunState(state=state, name=name, message=message, force=False)
    return AutomationCore(
        name=f"ebbtide: {what}",
        description=f"Sets a flow run that is tagged {TAG} to {name}. {message}",
        tags=[TAG],
        trigger=trigger,
        actions=[action],
    )


def _trigger(**fields: Any) -> EventTrigger:
    # A trigger for each event gets no `within`, which would drop the later events of a burst.
    return EventTrigger.model_validate(fields)
