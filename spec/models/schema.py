"""Generates the published JSON Schema, and rebuilds a spec from its dump."""

from typing import Any

from pydantic.json_schema import models_json_schema

from .base import FileSchema
from .group import GroupSpec
from .pipeline import PipelineSpec, RunSpec, Spec
from .serve import ServeSpec
from .sweep import SweepSpec
from .train import TrainSpec

KINDS: dict[str, type[Spec]] = {
    "train": TrainSpec,
    "serve": ServeSpec,
    "sweep": SweepSpec,
    "pipeline": PipelineSpec,
}


def from_dict(data: dict[str, Any]) -> Spec:
    """Rebuild the spec that `model_dump(mode="json")` wrote, of any kind. Reads no file."""
    return KINDS[data.get("kind", "train")].model_validate(data)


def stored_spec(data: dict[str, Any]) -> RunSpec:
    """Rebuild the spec of a run in the ledger."""
    return GroupSpec.model_validate(data) if data["kind"] == "group" else from_dict(data)


def json_schema() -> dict[str, Any]:
    """Return the schema of a spec file, for editors. `check` enforces more rules than it has."""
    roots, schema = models_json_schema(
        [(model, "validation") for model in KINDS.values()], schema_generator=FileSchema
    )
    for name, definition in schema["$defs"].items():
        for key, field in definition["properties"].items():
            del field["position"]
            # The tags have defaults for Python's sake. A file needs them, but for `kind: train`.
            if key in ("cloud", "kind") and name != "TrainSpec":
                definition["required"] = [key, *definition.get("required", [])]
                del field["default"]
    # config.yaml may supply these, so a file needs none of them.
    for name in ("GcpResources", "OciResources", "GkeResources", "TrainSpec"):
        definition = schema["$defs"][name]
        supplied = {"project", "compartment", "resources"}
        if name != "GkeResources":  # GKE is never chosen for an entry that names no cloud
            supplied.add("cloud")
        definition["required"] = [key for key in definition["required"] if key not in supplied]
    return {
        "$schema": FileSchema.schema_dialect,
        "title": "ebbtide spec",
        "anyOf": list(roots.values()),
        **schema,
    }
