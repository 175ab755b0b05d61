"""Validates a document, and goes on past its faults so that one pass reports them all.

Checks across fields need a whole model. So each faulty value is dropped, or replaced by a
placeholder if it is required, and the findings that this causes are left out.
"""

import copy
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from ..errors import Finding, KeyPath, shown, suggestion
from ..models.base import lowered
from ..models.pipeline import Spec
from ..models.schema import KINDS
from ..models.serve import ServeSpec
from .document import Document
from .error_messages import explain, place_of
from .missing_cloud import cloud_findings

MAX_FAULTS = 100
_ROUNDS = 8
_ENTRY = {"cloud": "gcp", "project": "unknown"}
PLACEHOLDER_SPEC: dict[str, Any] = {"name": "unknown", "resources": _ENTRY, "run": "true"}
_PLACEHOLDERS: dict[str | int, Any] = {
    "name": "unknown",
    "run": "python -m unknown",
    "project": "unknown",
    "compartment": "unknown",
    "instance_type": "unknown",
    "path": "gs://unknown",
    "image": "unknown",
    "model": {},
    "resources": _ENTRY,
    "steps": {"spec": PLACEHOLDER_SPEC},
    "spec": PLACEHOLDER_SPEC,
    "matrix": {"envs.UNKNOWN": ["1"]},
    "metric": "unknown",
    "goal": "min",
}
_KIND_BY_KEY = {"steps": "pipeline", "matrix": "sweep", "model": "serve"}
_MACHINE = ("accelerators", "cpus", "memory", "instance_type", "use_spot")
# For a finding about the key on the left: the keys beside it that the check also reads.
_READS: dict[str | int, tuple[str, ...]] = {
    **dict.fromkeys(_MACHINE, _MACHINE),
    "allow_from": ("expose",),
    "best": ("spec",),
    "container": ("resources",),
    "disk_size": ("vm_image",),
    "expose": ("allow_from",),
    "labels": ("cloud",),
    "matrix": ("spec",),
    "max_cost": ("resources", "spec"),
    "metric": ("query", "namespace"),
    "namespace": ("metric",),
    "private": ("ssh_from",),
    "query": ("metric",),
    "run": ("cloud",),
    "scale_in_below": ("scale_out_above",),
    "scale_on": ("cloud", "autoscale", "replicas"),
    "scale_out_above": ("metric",),
    "teardown": ("keep_for",),
    "zones": ("location",),
}


@dataclass
class ErrorRecovery:
    findings: list[Finding] = field(default_factory=list)
    # Where the model differs from the document.
    changed: list[KeyPath] = field(default_factory=list)

    def validate(self, given: dict[str, Any]) -> Spec | None:
        """Returns the model, if one can be made. It changes `given`."""
        data = Document(given)
        kind = self._kind(data.data)
        if kind is None:
            return None
        data.data["kind"], model = kind, KINDS[kind]
        self.findings += cloud_findings(data.data)
        for round_number in range(_ROUNDS):
            try:
                return model.model_validate(data.data)
            except ValidationError as failure:
                errors = failure.errors(include_url=False)
            if round_number == 0:
                self.findings += [explain(error, model) for error in errors[: MAX_FAULTS + 1]]
            if len(errors) > MAX_FAULTS:
                return None
            for error in errors:
                place = place_of(error)
                if error["type"] != "extra_forbidden":
                    self.changed.append(place)
                _replace_invalid(data, place, error["type"], serving=model is ServeSpec)
        return None

    def is_genuine(self, finding: Finding) -> bool:
        """Whether a finding about the recovered model is true of the document too."""
        place = finding.place
        is_reference = place[:1] == ("steps",) and place[2:3] != ("spec",)
        for changed in self.changed:
            if place[: len(changed)] == changed:
                return False
            if is_reference and {"outputs", "metrics", "best", "name", "kind", "spec"} & {
                *changed[-2:]
            }:
                return False
            for depth, key in enumerate(place):
                beside = changed[depth:] if changed[:depth] == place[:depth] else ()
                if any(other in beside for other in _READS.get(key, ())):
                    return False
        return True

    def _kind(self, data: dict[str, Any]) -> str | None:
        kind = lowered(data.get("kind"))
        if kind is None:
            implied = next((kind for key, kind in _KIND_BY_KEY.items() if key in data), "train")
            if implied == "train" or "run" in data:
                return "train"
            self.findings.append(Finding(("kind",), f"this is missing. Add kind: {implied}."))
            return implied
        if isinstance(kind, str) and kind in KINDS:
            return kind
        hint = suggestion(str(kind), KINDS)
        message = f"{shown(kind)} is not a kind of spec.{hint} Use one of {', '.join(KINDS)}."
        self.findings.append(Finding(("kind",), message))
        return None


def _replace_invalid(data: Document, place: KeyPath, fault: str, serving: bool) -> None:
    if place[-1:] in (("cloud",), ("kind",)) and fault != "extra_forbidden":
        place = place[:-1]
    found, rest = data.written(place)
    if (
        rest
        and fault == "missing"
        and rest[0] in _PLACEHOLDERS
        and isinstance(data.at(found), dict)
    ):
        data.put((*found, rest[0]), _placeholder(data, (*found, rest[0]), serving))
    elif not found or (rest and isinstance(data.at(found), dict) and fault != "missing"):
        return  # Dropped already, for another fault in the same value.
    elif isinstance(found[-1], int) and found[-2] in ("resources", "steps"):
        data.put(found, _placeholder(data, found[:-1], serving))
    elif fault == "missing" and found[-1] == place[-1]:
        data.put(found, _placeholder(data, found, serving))  # The key is there, with no value.
    else:
        while isinstance(found[-1], int):
            found = found[:-1]
        del data.at(found[:-1])[found[-1]]


def _placeholder(data: Document, place: KeyPath, serving: bool) -> Any:
    if place[-1] == "resources" and (
        serving or lowered(data.at(place[:-1]).get("kind")) == "serve"
    ):
        return {"cloud": "kubernetes"}
    return copy.deepcopy(_PLACEHOLDERS.get(place[-1], "1"))
