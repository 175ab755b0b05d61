"""The JSON Schema from which Prefect draws a run form, and by which it checks parameters."""

import re
from collections.abc import Sequence
from typing import Any

from prefect import Flow
from prefect.utilities.callables import parameter_schema

Schema = dict[str, Any]

# A spec is long. What decides the bill, and what people change from run to run, goes on top.
_FIRST = (
    *("simulate", "cloud", "name", "matrix", "max_parallel", "run", "envs"),
    *("max_cost", "max_duration", "model", "canary", "accelerators", "use_spot"),
)
# These were read when the deployment was registered, and change nothing in a run.
_LAST = ("kind", "schedule", "triggers", "scale_on")
_TABS = {"null": "Not set", "string": "Text", "integer": "Number", "number": "Number"}
_PLAIN = ("string", "integer", "number", "array")
_JSON_HELP = {"envs": '{"EPOCHS": 3}', "labels": '{"team": "vision"}'}


def form_schema(flow: Flow[..., Any], simulate: bool) -> Schema:
    schema = parameter_schema(flow).model_dump_for_openapi()
    for model in (schema, *schema.get("definitions", {}).values()):
        _arrange(model.get("properties", {}))
        if model is not schema and "title" in model:
            model["title"] = _tab_title(model)
    if simulate:
        fixed = {"const": True, "description": "Always on: this deployment uses the simulator."}
        schema["properties"]["simulate"] |= fixed
    return schema


def _arrange(fields: dict[str, Schema]) -> None:
    def rank(key: str) -> tuple[int, int, int]:
        return _index(_FIRST, key, len(_FIRST)), _index(_LAST, key, -1), fields[key]["position"]

    for position, key in enumerate(sorted(fields, key=rank)):
        # The key as the file has it, which is also what `overrides` and the errors call it.
        field = fields[key] = _plain(fields[key]) | {"position": position, "title": key}
        if key == "envs":  # the model turns a bare 3 into text, so the server need not refuse it
            field["additionalProperties"] = {"type": ["string", "number", "boolean"]}
        if key == "matrix":
            field["additionalProperties"] = True
        if example := _JSON_HELP.get(key):
            field["description"] = f"{field.get('description', '')} As JSON: {example}".strip()
        for choice in field.get("anyOf", []):
            if title := _TABS.get(choice.get("type")):
                choice["title"] = title


def _plain(field: Schema) -> Schema:
    """Make an optional text, number or list one box that may stay empty, in place of two tabs.

    When a run is started, Prefect takes null for a field that has no default.
    """
    choices = [each for each in field.get("anyOf", ()) if each.get("type") != "null"]
    if len(choices) != 1 or choices[0].get("type") not in _PLAIN or "enum" in choices[0]:
        return field
    if field.get("default") is not None:
        return field
    return choices[0] | {k: v for k, v in field.items() if k not in ("anyOf", "default")}


def _tab_title(model: Schema) -> str:
    """The cloud or the kind that the model is for, or else its class's name in words."""
    fields = model.get("properties", {})
    tags = (fields.get(key, {}).get("const") for key in ("cloud", "kind"))
    return next(filter(None, tags), re.sub(r"(?<=[a-z])(?=[A-Z])", " ", model["title"]).lower())


def _index(keys: Sequence[str], key: str, otherwise: int) -> int:
    return keys.index(key) if key in keys else otherwise
