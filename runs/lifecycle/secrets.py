"""Reads the values of a spec's secrets. They are never stored."""

import contextlib
import os
from collections.abc import Callable

from ...spec.errors import Fault, SpecError
from ...spec.loading.env_files import file_variables, job_variables
from ...spec.loading.trials import parts_to_check
from ...spec.models.pipeline import RunSpec
from ...spec.models.train import TrainSpec

BlockReader = Callable[[str], str | None]
"""The value of the Prefect Secret block of that name, if there is one."""


def require_variables(spec: RunSpec) -> None:
    """Refuse a secret or a required variable that has no value. It needs no Prefect server."""
    for one in (part.spec for part in parts_to_check(spec)):
        read_secrets(one, lambda _: "", strict=True)
        if isinstance(one, TrainSpec):
            job_variables(one)


def read_secrets(spec: RunSpec, read_block: BlockReader | None, *, strict: bool) -> dict[str, str]:
    """Unless `strict`, a secret that cannot be had is left out."""
    values: dict[str, str] = {}
    faults: list[Fault] = []
    if not isinstance(spec, TrainSpec):
        return values
    variables = dict(os.environ)
    with contextlib.suppress(*[] if strict else [SpecError]):
        variables = file_variables(spec) | variables
    for name, source in spec.secret_sources.items():
        value = None
        if source.block:
            with contextlib.suppress(*[] if strict else [Exception]):
                value = read_block(source.block) if read_block else None
            cause = f"Prefect has no Secret block named {source.block}. Create it in the UI."
        else:
            value = variables.get(source.env or name)
            cause = f"{source.env or name} is not set in this worker's environment. Export it."
        if value is not None:
            values[name] = value
        elif not source.optional:
            field = f"secrets.{name}" if name in spec.secrets else "container.login.password"
            faults.append(Fault(cause, field=field))
    if faults and strict:
        raise SpecError(faults)
    return values
