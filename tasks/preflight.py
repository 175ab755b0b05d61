"""What is checked before anything is created."""

import json
from collections.abc import Callable

from ..infra.world import World, open_world
from ..runs.ledger.shared_state import unshared
from ..runs.lifecycle.secrets import read_secrets
from ..runs.reporting.listeners import Listeners
from ..runs.retries import retrying
from ..spec import settings
from ..spec.errors import Fault
from ..spec.loading.checks import verify
from ..spec.loading.env_files import job_variables
from ..spec.loading.trials import parts_to_check
from ..spec.models.pipeline import Spec
from ..spec.models.train import TrainSpec
from ._support.task import plain_task


@plain_task
def check(spec: Spec, simulate: bool = False) -> list[str]:
    """Check all that can be known before anything is created, and return the warnings.

    That is the spec, its files, its secrets, its buckets and jump hosts. `managed_run` calls this.
    """
    world = open_world(simulate or settings.simulate_by_default())
    listeners, warnings = Listeners(), list[str]()

    def warn(text: object) -> None:
        if str(text) not in warnings:
            warnings.append(str(text))
            listeners.warn(str(text))

    def work() -> list[str]:
        # A run has started, so a fault in a stored schedule is no reason to refuse it.
        for warning in verify(spec.model_copy(update={"schedule": None})):
            warn(warning)
        for found in unshared(world):
            warn(f"{found.subject}: {found.detail}. {found.cure}")
        return _preflight(spec, world, warn)

    try:
        for note in retrying(world, work):
            listeners.note(note)
    finally:
        listeners.flush()
    return warnings


def _preflight(spec: Spec, world: World, warn: Callable[[Fault], None]) -> list[str]:
    """Check every part, so that a late step's fault shows before the early ones are paid for."""
    notes: list[str] = []
    for part in parts_to_check(spec):
        alone = part.with_own_inputs()
        if isinstance(alone, TrainSpec):
            from ..jobs.local_checks import in_step
            from ..jobs.preflight import preflight
            from ..jobs.ssh.jump_hosts import require_jump_hosts

            job_variables(alone)
            secrets = read_secrets(alone, read_block, strict=True)
            found = preflight(alone, world, secrets, lambda f, p=part: warn(in_step(f, p.step)))
            require_jump_hosts(alone, world)
            notes += [] if part.step else found  # a step is checked again as it starts
        elif not part.model:
            from ..jobs.serving import models

            models.preflight(alone, world)
    return list(dict.fromkeys(notes))


def read_block(name: str) -> str | None:
    from prefect.blocks.system import Secret

    try:
        value = Secret.load(name, _sync=True).get()  # pyright: ignore[reportCallIssue]
    except ValueError:
        return None
    return value if isinstance(value, str) else json.dumps(value)
