"""What is checked before anything is created."""

import json

from ..infra.world import World
from ..runs.progress import Audience
from ..runs.secrets import read_secrets
from ..runs.sharing import unshared
from ..spec.checks import verify
from ..spec.pipeline import Spec
from ..spec.serve import ServeSpec
from ..spec.train import TrainSpec
from .steps import as_tasks


def check(spec: Spec, world: World) -> None:
    def work() -> None:
        audience = Audience()
        for warning in verify(spec):
            audience.warn(str(warning))
        for found in unshared(world):
            audience.warn(f"{found.subject}: {found.detail}. {found.cure}")
        for note in _preflight(spec, world):
            audience.note(note)

    as_tasks(world)("check", work)


def _preflight(spec: Spec, world: World) -> list[str]:
    if isinstance(spec, TrainSpec):
        from ..jobs.preflight import preflight

        return preflight(spec, world, read_secrets(spec, read_block, strict=True))
    if isinstance(spec, ServeSpec):
        from ..jobs.serving import models

        models.preflight(spec, world)
        return []
    # A late step's fault is found before the early ones are paid for.
    for step in spec.steps:
        if isinstance(step.spec, TrainSpec):
            own = {path: at for path, at in step.spec.inputs.items() if path not in step.inputs}
            _preflight(step.spec.model_copy(update={"inputs": own}), world)
        elif not step.model:
            _preflight(step.spec, world)
    return []


def read_block(name: str) -> str | None:
    from prefect.blocks.system import Secret

    try:
        value = Secret.load(name, _sync=True).get()  # pyright: ignore[reportCallIssue]
    except ValueError:
        return None
    return value if isinstance(value, str) else json.dumps(value)
