"""The server's three files of text protobuf, with an unknown field refused as it would be."""

import json
import re
from pathlib import Path

_MODELS = {
    "model_config_list": {
        "config": {
            "name": str,
            "base_path": str,
            "model_platform": str,
            "model_version_policy": {"specific": {"versions": int}},
        }
    }
}
_BATCHING = {
    "max_batch_size": {"value": int},
    "batch_timeout_micros": {"value": int},
    "max_enqueued_batches": {"value": int},
    "num_batch_threads": {"value": int},
    "enable_large_batch_splitting": {"value": bool},
    "max_execution_batch_size": {"value": int},
}
_MONITORING = {"prometheus_config": {"enable": bool, "path": str}}


def model(file):
    """The name, the base path and the pinned version, if there is one."""
    found = _read(file, _MODELS)["model_config_list"]["config"]
    if found.get("model_platform") != "tensorflow":
        raise ValueError("Illegal setting neither ModelServerConfig::model_type nor model_platform")
    pinned = found.get("model_version_policy", {}).get("specific", {}).get("versions")
    return found["name"], found["base_path"], pinned


def largest_request(file):
    return (_read(file, _BATCHING) if file else {}).get("max_batch_size", {}).get("value", 1000)


def metrics_path(file):
    found = (_read(file, _MONITORING) if file else {}).get("prometheus_config", {})
    return found.get("path", "/monitoring/prometheus/metrics") if found.get("enable") else None


def _read(file, schema):
    tokens = re.findall(r'"(?:\\.|[^"\\])*"|[{}]|[^\s{}:]+', Path(file).read_text())
    try:
        return _message(iter([*tokens, "}"]), schema)
    except (KeyError, StopIteration, TypeError, ValueError) as error:
        raise ValueError(f"Invalid protobuf file: '{file}': {error!r}") from None


def _message(tokens, schema):
    fields = {}
    while (name := next(tokens)) != "}":
        kind, token = schema[name], next(tokens)
        if isinstance(kind, dict) and token == "{":
            fields[name] = _message(tokens, kind)
        elif type(value := json.loads(token)) is kind:
            fields[name] = value
        else:
            raise TypeError(name)
    return fields
