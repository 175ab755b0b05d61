"""Loads a spec from a file or a dict, applies overrides and validates the result."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import Fault, Finding, KeyPath, SpecError, field_name
from ..models.group import GroupSpec
from ..models.parts import parts_of
from ..models.pipeline import MAX_STEPS, Spec
from . import checks
from .config import read_config
from .document import Document, is_sweep
from .error_messages import explain
from .error_recovery import MAX_FAULTS, PLACEHOLDER_SPEC, ErrorRecovery
from .files import absolute_path, anchor
from .foreign import could_be_skypilot
from .resolution import Resolution


@dataclass(frozen=True)
class Report:
    """What `check` found. `spec` is None exactly when there are faults."""

    spec: Spec | None
    faults: list[Fault] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)
    order_reasons: list[list[str]] = field(default_factory=list)
    """For the spec, or each step, why the entries that a choice expands to are in their order."""


def load(path: str | Path, overrides: Sequence[str] = ()) -> Spec:
    """Return the spec in a file, with `KEY=VALUE` overrides applied and local paths made absolute.

    Raises SpecError with every fault found.
    """
    report = inspect(path, overrides)
    if report.spec is None:
        raise SpecError(report.faults)
    return report.spec


def inspect(path: str | Path, overrides: Sequence[str] = (), *, files: bool = True) -> Report:
    """Load a spec, and report its faults and warnings. `files=False` skips local path checks."""
    try:
        document = Document()
        document.read(Path(path))
        return _Loader(document, Path(path)).report(overrides, files)
    except SpecError as error:
        return Report(None, list(error.faults))


def inspect_dict(data: dict[str, Any], overrides: Sequence[str] = ()) -> Report:
    """Like `inspect` with `files=False`, for a spec with no file. Its paths must be absolute."""
    try:
        return _Loader(Document(copy.deepcopy(data)), None).report(overrides, files=False)
    except SpecError as error:
        return Report(None, list(error.faults))


def group_spec(**fields: Any) -> GroupSpec:
    """Return the record of a flow's `group`. Raises SpecError for an invalid argument."""
    try:
        return GroupSpec.model_validate(fields)
    except ValidationError as failure:
        found = (explain(error, GroupSpec) for error in failure.errors(include_url=False))
        raise SpecError(Fault(f.message, field=field_name(f.place)) for f in found) from None


class _Loader:
    def __init__(self, document: Document, path: Path | None) -> None:
        self.document = document
        self.path = path
        self.recovery = ErrorRecovery()
        self.files: dict[KeyPath, Path] = {}

    def report(self, overrides: Sequence[str], files: bool) -> Report:
        self._read_files()
        for assignment in overrides:
            with self._collecting_faults():
                self.document.override(assignment)
            self._read_files()
        self._supply_models()
        resolution, resolved = Resolution(read_config()), copy.deepcopy(self.document.data)
        resolution.apply(resolved)
        spec = self.recovery.validate(resolved)
        findings = list(self.recovery.findings)
        if spec is not None:
            with self._collecting_faults():
                self._anchor(spec)
                findings += filter(self.recovery.is_genuine, checks.findings(spec, files))
        findings = [*resolution.findings, *map(resolution.as_written, findings)]
        faults = self._ordered(self.document.faults + self._located(findings, warnings=False))
        if faults and self.path and could_be_skypilot(self.document.data):
            hint = "if this is a SkyPilot task, `ebbtide import` turns it into a spec."
            faults[-1] = replace(faults[-1], message=f"{faults[-1].message} Or, {hint}")
        # A warning about a model with placeholders in it may not be true of the file.
        warnings = [] if self.recovery.changed or resolution.replaced else findings
        warnings = self._ordered(self._located(warnings, warnings=True))
        if faults or spec is None:
            return Report(None, faults, warnings)
        reasons = [resolution.reasons.get(part.place, []) for part in parts_of(spec)]
        return Report(spec, [], warnings, reasons)

    def _steps(self) -> Iterator[tuple[int, dict]]:
        steps = self.document.data.get("steps")
        if isinstance(steps, list) and len(steps) <= MAX_STEPS:
            yield from ((index, step) for index, step in enumerate(steps) if isinstance(step, dict))

    def _read_files(self) -> None:
        """Replace the name of each step's or sweep's file by that file's content."""
        holders: list[tuple[KeyPath, dict]] = [((), self.document.data)]
        for index, step in self._steps():
            if isinstance(name := step.get("spec"), str):
                step["name"] = step.get("name") or Path(name).stem
                self._read_file(name, ("steps", index, "spec"))
            if isinstance(step.get("spec"), dict):
                holders.append((("steps", index, "spec"), step["spec"]))
        for place, spec in holders:
            if is_sweep(spec) and isinstance(name := spec.get("spec"), str):
                self._read_file(name, (*place, "spec"))

    def _read_file(self, name: str, place: KeyPath) -> None:
        try:
            # A relative path stays relative, so that faults name the file as the user would.
            holder = self._file_of(place[:-1])
            path = holder.parent / os.path.expanduser(name) if holder else absolute_path(name, None)
            if not os.path.isfile(path):
                message = f"there is no file {path}. Correct the path."
                raise SpecError(self.document.locate(Finding(place, message)))
            self.files[place] = Path(path)
            self.document.read(Path(path), place)
        except SpecError as error:
            self.document.faults += error.faults
            self.document.put(place, dict(PLACEHOLDER_SPEC))
            self.recovery.changed.append(place)

    def _file_of(self, place: KeyPath) -> Path | None:
        """The file in which that place is written."""
        prefixes = (place[:length] for length in range(len(place), 0, -1))
        return next((self.files[at] for at in prefixes if at in self.files), self.path)

    def _supply_models(self) -> None:
        """Fill in `model.path` for each serving step whose model comes from an earlier step."""
        for _, step in self._steps():
            spec = step.get("spec")
            model = spec.get("model") if isinstance(spec, dict) else None
            if isinstance(model, dict) and isinstance(step.get("model"), str):
                model.setdefault("path", step["model"])

    def _anchor(self, spec: Spec) -> None:
        if self.path is None and self.recovery.changed:
            return  # An invalid path was replaced by its default, which is relative.
        for part in parts_of(spec):
            file = self._file_of(part.place)
            folder = file and file.parent.resolve()
            anchor(part.spec, folder)
            if (sweep := part.sweep) and (sweep.folder or folder):
                sweep.folder = absolute_path(sweep.folder or ".", folder)

    @contextmanager
    def _collecting_faults(self) -> Iterator[None]:
        try:
            yield
        except SpecError as error:
            self.document.faults += error.faults

    def _located(self, findings: list[Finding], warnings: bool) -> list[Fault]:
        return [self.document.locate(each) for each in findings if each.warning == warnings]

    def _ordered(self, faults: list[Fault]) -> list[Fault]:
        own = str(self.path) if self.path else None
        ordered = sorted(
            dict.fromkeys(faults), key=lambda f: (f.file != own, f.file or "", f.line or 0)
        )
        if len(ordered) <= MAX_FAULTS:
            return ordered
        return [*ordered[:MAX_FAULTS], Fault(f"only the first {MAX_FAULTS} are shown.", own)]
