"""Checks a spec against this computer's files and variables, with no cloud or server."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..spec.errors import Fault, SpecError
from ..spec.loading.trials import parts_to_check
from ..spec.models.machine_limits import variable_fault
from ..spec.models.pipeline import Spec
from ..spec.models.train import TrainSpec
from .supervisor.masking import SHORTEST_SECRET, can_mask
from .workdir.contents import scan


def inspect_local(spec: Spec) -> tuple[list[Fault], list[Fault]]:
    """Returns the faults and the warnings about local workdirs and the secrets that are set."""
    faults: list[Fault] = []
    warnings: list[Fault] = []
    for part in parts_to_check(spec):
        found, warned = _inspect_job(part.spec) if isinstance(part.spec, TrainSpec) else ([], [])
        faults += [in_step(fault, part.step) for fault in found]
        warnings += [in_step(warning, part.step) for warning in warned]
    return list(dict.fromkeys(faults)), list(dict.fromkeys(warnings))


def _inspect_job(spec: TrainSpec) -> tuple[list[Fault], list[Fault]]:
    sources = {name: source.env or "" for name, source in spec.secret_sources.items()}
    secrets = {name: os.environ[env] for name, env in sources.items() if env in os.environ}
    warnings = list(secret_warnings(secrets))
    if isinstance(spec.workdir, str) and os.path.isdir(spec.workdir):
        try:
            warnings += scan(spec).warnings
        except SpecError as error:
            return list(error.faults), warnings
    return [], warnings


def in_step(fault: Fault, step: str | None) -> Fault:
    """Names the pipeline's step in a fault that names only a field."""
    return replace(fault, field=f"{fault.field} of step {step}") if fault.field and step else fault


def secret_warnings(secrets: Mapping[str, str]) -> Iterator[Fault]:
    for name, value in secrets.items():
        if not value.strip():
            yield Fault("its value is empty. Set it, or remove it.", field=f"secrets.{name}")
        elif not can_mask(value):
            yield Fault(
                f"a value under {SHORTEST_SECRET} characters is too short to mask, so logs will "
                "show it. If it is no secret, move it to envs.",
                field=f"secrets.{name}",
            )


def secret_faults(secrets: Mapping[str, str]) -> Iterator[Fault]:
    for name, value in secrets.items():
        if message := variable_fault(name, value):
            yield Fault(message, field=f"secrets.{name}")
