"""Makes a sweep's trials from its spec and its matrix."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import Fault, Finding, SpecError, field_name
from ..models.parts import Part, parts_of
from ..models.pipeline import RunSpec
from ..models.sweep import Parameters, SweepSpec, title_of
from ..models.train import TrainSpec
from .config import Config
from .document import Document
from .error_recovery import ErrorRecovery
from .files import anchor
from .resolution import Resolution

# The fields that name no file, bucket or secret, and so leave the checks of those as they are.
_SETTINGS = {"envs", "run", "setup", "labels", "max_cost", "max_duration", "idle_timeout"}


@dataclass(frozen=True)
class Variant:
    """The trials that differ in their variables alone, and so are validated once."""

    spec: TrainSpec
    """The spec of the first such trial."""
    parameters: Parameters
    """The matrix values that they share."""
    count: int


class InvalidTrialError(SpecError):
    def __init__(self, findings: list[Finding], parameters: Parameters) -> None:
        self.findings = [in_matrix(finding, parameters) for finding in findings]
        super().__init__([Fault(f.message, field=field_name(f.place)) for f in self.findings])


def variants(sweep: SweepSpec) -> list[Variant]:
    """Return the sweep's variants. Raises InvalidTrialError at the first that is no valid spec."""
    variables = {key: values for key, values in sweep.matrix.items() if _is_variable(key)}
    others = {key: values for key, values in sweep.matrix.items() if key not in variables}
    first = {key: values[0] for key, values in variables.items()}
    count = sweep.model_copy(update={"matrix": variables}).size
    base = sweep.spec.model_dump_json()
    return [
        Variant(_build(sweep, base, parameters | first), parameters, count)
        for parameters in sweep.model_copy(update={"matrix": others}).parameters()
    ]


def trials(sweep: SweepSpec) -> list[tuple[Parameters, TrainSpec]]:
    """Return each trial's parameters and spec, in order."""
    specs = {tuple(each.parameters.values()): each.spec for each in variants(sweep)}
    found = []
    for parameters in sweep.parameters():
        spec = specs[tuple(value for key, value in parameters.items() if not _is_variable(key))]
        envs = {k.removeprefix("envs."): v for k, v in parameters.items() if _is_variable(k)}
        found.append((parameters, spec.model_copy(update={"envs": spec.envs | envs})))
    return found


def parts_to_check(spec: RunSpec) -> Iterator[Part]:
    """Yield a spec's parts. A sweep gives one trial for each set of files, secrets and places."""
    for part in parts_of(spec):
        specs = [each.spec for each in variants(part.sweep)] if part.sweep else [part.spec]
        distinct = {each.model_dump_json(exclude=_SETTINGS): each for each in specs}
        yield from (replace(part, spec=each) for each in distinct.values())


def in_matrix(finding: Finding, parameters: Parameters) -> Finding:
    """Move a finding about a trial to the key of the matrix that caused it, if that is clear."""
    place = ".".join(str(part) for part in finding.place if not isinstance(part, int))
    for key, value in parameters.items():
        if f"{place}.".startswith(f"{key.replace('.0.', '.')}."):
            message = f"with {value[:60]}: {finding.message}"
            return replace(finding, place=("matrix", key), message=message)
    about = f"{field_name(finding.place)}: " if finding.place else ""
    message = f"with {title_of(parameters)[:200]}, {about}{finding.message}"
    return replace(finding, place=("matrix",), message=message)


def _is_variable(key: str) -> bool:
    return key.startswith("envs.")


def _build(sweep: SweepSpec, base: str, parameters: Parameters) -> TrainSpec:
    document = Document(json.loads(base))
    # A variable comes last, or a value for `envs` as a whole would drop it.
    for key, value in sorted(parameters.items(), key=lambda item: _is_variable(item[0])):
        try:
            for each in _for_each_entry(key, document):
                document.override(f"{each}={value}")
        except SpecError as error:
            findings = [Finding(tuple(key.split(".")), fault.message) for fault in error.faults]
            raise InvalidTrialError(findings, parameters) from None
    # The stored spec is complete, so no config is read: an edit to it must not move a trial.
    resolution, recovery = Resolution(Config(Path())), ErrorRecovery()
    resolution.apply(document.data)
    spec = recovery.validate(document.data)
    faults = [each for each in [*resolution.findings, *recovery.findings] if not each.warning]
    if faults or not isinstance(spec, TrainSpec):
        raise InvalidTrialError(faults, parameters)
    try:
        anchor(spec, Path(sweep.folder) if sweep.folder else None)
    except SpecError as error:
        raise InvalidTrialError([Finding((), str(error))], parameters) from None
    return spec


def _for_each_entry(key: str, document: Document) -> list[str]:
    """Expand `resources.KEY` to a key for each entry, since a written one may become several."""
    head, _, rest = key.partition(".")
    entries = document.data.get("resources")
    if head != "resources" or not rest or rest[0].isdecimal() or not isinstance(entries, list):
        return [key]
    return [f"resources.{index}.{rest}" for index in range(len(entries))]
