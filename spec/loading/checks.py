"""Runs the cross-field, catalog and local file checks on a validated spec."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .. import catalog
from ..errors import Fault, Finding, SpecError, field_name
from ..models.base import Model
from ..models.cron import cron_findings
from ..models.gke import GkeResources
from ..models.literals import listed_events, literal_findings
from ..models.machine_limits import machine_findings, variable_fault
from ..models.parts import Part, parts_of
from ..models.pipeline import Spec, resource_entries
from ..models.resources import Resources
from ..models.serve import ServeSpec
from ..models.sweep import MAX_TRIALS, SweepSpec
from ..models.train import TrainSpec
from .files import serve_findings, train_findings
from .trials import InvalidTrialError, Variant, in_matrix, variants


def verify(spec: Spec, *, files: bool = True) -> list[Fault]:
    """Checks a spec that came from a form or from Python. Returns warnings, or raises SpecError.

    With `files=False`, local paths are not looked at.
    """
    found = {f: Fault(f.message, field=field_name(f.place) or None) for f in findings(spec, files)}
    if faults := [fault for finding, fault in found.items() if not finding.warning]:
        raise SpecError(faults)
    return list(found.values())


def findings(spec: Spec, files: bool) -> Iterator[Finding]:
    yield from _of_models(spec)
    yield from listed_events(spec.triggers)
    if spec.schedule:
        yield from (found.under("schedule", "cron") for found in cron_findings(spec.schedule.cron))
    for part in parts_of(spec):
        found = _of_sweep(part, part.sweep, files) if part.sweep else _of_part(part, files)
        holder = part.place[:-1] if part.sweep else part.place
        yield from (finding.under(*holder) for finding in found)
        if part.step and spec.max_cost is not None:
            yield from _unpriced(part.spec, f" of step {part.step}")


def _of_sweep(part: Part, sweep: SweepSpec, files: bool) -> Iterator[Finding]:
    """Check the trials. What is wrong with all of them is reported at the spec, and once."""
    own = list(_of_models(sweep.spec))
    if not 0 < sweep.size <= MAX_TRIALS or any(not f.warning for f in sweep.findings()):
        yield from (finding.under("spec") for finding in _of_part(part, files))
        return
    try:
        made = variants(sweep)
    except InvalidTrialError as error:
        yield from error.findings
        return
    found: dict[Finding, list[Variant]] = defaultdict(list)
    for variant in made:
        trial = replace(part, spec=variant.spec)
        unpriced = _unpriced(variant.spec) if sweep.max_cost is not None else ()
        for finding in dict.fromkeys([*_of_models(trial.spec), *_of_part(trial, files), *unpriced]):
            found[finding].append(variant)
    for finding, where in found.items():
        if len(where) < len(made):
            yield in_matrix(finding, where[0].parameters)
        elif finding not in own:
            is_budget = finding.place == ("max_cost",) and sweep.spec.max_cost is None
            yield finding if is_budget else finding.under("spec")
    for key, values in sweep.matrix.items():
        name = key.removeprefix("envs.")
        faults = (variable_fault(name, value) for value in values if name != key)
        yield from (Finding(("matrix", key), fault) for fault in dict.fromkeys(faults) if fault)


def _of_models(value: Any) -> Iterator[Finding]:
    if isinstance(value, Model):
        yield from value.findings()
        if isinstance(value, Resources):
            yield from catalog.findings(value)
        value = dict(value)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from (finding.under(key) for finding in _of_models(item))


def _of_part(part: Part, files: bool) -> Iterator[Finding]:
    spec = part.spec
    yield from literal_findings(spec)
    yield from machine_findings(spec)
    if spec.max_cost is not None:
        yield from _unpriced(spec)
    if isinstance(spec, ServeSpec):
        yield from _pod_fit(spec)
        if not (spec.model.path or spec.container.image or part.model):
            message = "this is missing. Add it, or a container.image that holds the model."
            yield Finding(("model", "path"), message)
    if files and isinstance(spec, ServeSpec):
        yield from serve_findings(spec, model_supplied=part.model is not None)
    elif files and isinstance(spec, TrainSpec):
        yield from train_findings(spec, supplied=part.inputs)


def _unpriced(spec: TrainSpec | ServeSpec, of_step: str = "") -> Iterator[Finding]:
    for entry in resource_entries(spec):
        for offer in _offers(entry):
            if offer.usd_hour is None:
                yield Finding(
                    ("max_cost",),
                    f"no price is known for {offer.machine} ({offer.cloud}, {offer.region}), so "
                    f"this limit could not hold. Set price_per_hour in the resources{of_step}, "
                    "or remove max_cost.",
                )
    if not of_step and isinstance(spec, ServeSpec) and spec.resources.cloud == "kubernetes":
        yield Finding(("max_cost",), "no price is known for your own cluster. Remove max_cost.")


def _pod_fit(spec: ServeSpec) -> Iterator[Finding]:
    entry, container = spec.resources, spec.container
    if not isinstance(entry, GkeResources) or entry.auto_provisioning:
        return
    for node in filter(lambda offer: offer.known, _offers(entry)):
        # The kubelet keeps some CPU and memory, so a pod cannot have all of either.
        fits = {
            "cpus": container.cpus < (node.cpus or 0),
            "memory": container.memory < (node.memory or 0),
            "gpus": (container.gpus or 0) <= node.gpu_count,
        }
        for key in (key for key, fit in fits.items() if not fit):
            yield Finding(
                ("container", key),
                f"this does not fit on a node: {node.machine} has {node.cpus} vCPUs, "
                f"{node.memory:g} GB and {node.gpu_count} GPUs. Ask for less, or for larger nodes.",
            )


def _offers(entry: Resources) -> list[catalog.Offer]:
    try:
        return catalog.offers(entry)
    except SpecError:
        return []  # The catalog's findings say why.
