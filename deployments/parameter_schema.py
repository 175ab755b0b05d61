"""The JSON Schema from which Prefect draws a run form, and by which it checks parameters."""

from collections.abc import Sequence
from typing import Any

from prefect import Flow
from prefect.utilities.callables import parameter_schema

Schema = dict[str, Any]

# A spec is long. What decides the bill, and what people change from run to run, goes on top.
_FIRST = ("simulate", "cloud", "name", "matrix", "max_parallel", "run", "envs", "model", "canary")
# These were read when the deployment was registered, and change nothing in a run.
_LAST = ("kind", "schedule", "triggers", "scale_on")
_TABS = {"null": "Not set", "string": "Text", "integer": "Number", "number": "Number"}


def form_schema(flow: Flow[..., Any], simulate: bool) -> Schema:
    schema = parameter_schema(flow).model_dump_for_openapi()
    for model in (schema, *schema.get("definitions", {}).values()):
        _arrange(model.get("properties", {}))
    if simulate:
        fixed = {"const": True, "description": "Always on: this deployment uses the simulator."}
        schema["properties"]["simulate"] |= fixed
    return schema


def _arrange(fields: dict[str, Schema]) -> None:
    def rank(key: str) -> tuple[int, int, int]:
        return _index(_FIRST, key, len(_FIRST)), _index(_LAST, key, -1), fields[key]["position"]

    for position, key in enumerate(sorted(fields, key=rank)):
        # The key as the file has it, which is also what `overrides` and the errors call it.
        fields[key] |= {"position": position, "title": key}
        if key == "envs":  # the model turns a bare 3 into text, so the server need not refuse it
            fields[key]["additionalProperties"] = {"type": ["string", "number", "boolean"]}
        if key == "matrix":
            fields[key]["additionalProperties"] = True
        for choice in fields[key].get("anyOf", []):
            if title := _TABS.get(choice.get("type")):
                choice["title"] = title


def _index(keys: Sequence[str], key: str, otherwise: int) -> int:
    return keys.index(key) if key in keys else otherwise
