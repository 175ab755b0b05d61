"""What is checked before anything is created."""

import json

from ..infra.world import World
from ..runs.progress import Audience
from ..runs.secrets import read_secrets
from ..spec.checks import verify
from ..spec.pipeline import Spec
from ..spec.train import TrainSpec
from .steps import as_tasks


def check(spec: Spec, world: World) -> None:
    def work() -> None:
        audience = Audience()
        for warning in verify(spec):
            audience.warn(str(warning))
        if isinstance(spec, TrainSpec):
            from ..jobs.preflight import preflight

            for note in preflight(spec, world, read_secrets(spec, read_block, strict=True)):
                audience.note(note)

    as_tasks(world)("check", work)


def read_block(name: str) -> str | None:
    from prefect.blocks.system import Secret

    try:
        value = Secret.load(name, _sync=True).get()  # pyright: ignore[reportCallIssue]
    except ValueError:
        return None
    return value if isinstance(value, str) else json.dumps(value)
