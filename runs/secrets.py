"""Reads the values of a spec's secrets. They are never stored."""

import os
from collections.abc import Callable

from ..spec.faults import Fault, SpecError
from ..spec.pipeline import Spec
from ..spec.train import TrainSpec

BlockReader = Callable[[str], str | None]
"""The value of the Prefect Secret block of that name, if there is one."""


def read_secrets(spec: Spec, read_block: BlockReader | None, *, strict: bool) -> dict[str, str]:
    """Unless `strict`, a secret that cannot be had is left out."""
    values: dict[str, str] = {}
    faults: list[Fault] = []
    for name, source in spec.secrets.items() if isinstance(spec, TrainSpec) else ():
        if source.block:
            value = read_block(source.block) if read_block else None
            cause = f"Prefect has no Secret block named {source.block}. Create it in the UI."
        else:
            value = os.environ.get(source.env or name)
            cause = f"{source.env or name} is not set in this worker's environment. Export it."
        if value is None:
            faults.append(Fault(cause, field=f"secrets.{name}"))
        else:
            values[name] = value
    if faults and strict:
        raise SpecError(faults)
    return values
