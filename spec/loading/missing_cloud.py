"""Checks a `resources` entry whose `cloud` is missing or unknown."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..catalog.choices import is_open
from ..errors import Finding, KeyPath
from ..models.base import Model, lowered
from ..models.kubernetes import PodResources
from ..models.serve import ServeResources
from ..models.train import TrainResources
from .document import inner_specs
from .error_messages import explain


def cloud_findings(spec: dict[str, Any], place: KeyPath = ()) -> Iterator[Finding]:
    """Reports what is wrong with such entries on any cloud that they could be meant for.

    Where the keys fit one cloud best, a missing `cloud` is filled in, so that every check runs.
    """
    for at, inner in inner_specs(spec, place):
        yield from cloud_findings(inner, at)
    serving = lowered(spec.get("kind")) == "serve"
    models = get_args(ServeResources if serving else TrainResources)
    entries = spec.get("resources")
    if isinstance(entries, dict):
        at = ("resources",) if serving else ("resources", 0)
        yield from (finding.under(*place, *at) for finding in _of_entry(entries, models))
    elif isinstance(entries, list) and not serving:
        for index, entry in enumerate(entries):
            found = _of_entry(entry, models) if isinstance(entry, dict) else ()
            yield from (finding.under(*place, "resources", index) for finding in found)


def _of_entry(entry: dict[str, Any], models: tuple[type[Model], ...]) -> Iterator[Finding]:
    clouds = {model: model.model_fields["cloud"].default for model in models}
    if lowered(entry.get("cloud")) in clouds.values():
        return
    if is_open(entry | {"cloud": "gcp"}):  # a choice is checked once the cloud is known
        entry.pop("accelerators", None)
        entry.pop("use_spot", None)
    rest = {key: value for key, value in entry.items() if key != "cloud"}
    known = {model: len(rest.keys() & model.model_fields.keys()) for model in models}
    best = [model for model in models if known[model] == max(known.values())]
    if models != get_args(ServeResources):  # a job that would fit a machine too is meant for one
        best = [model for model in best if not issubclass(model, PodResources)] or best
    if len(best) == 1 and entry.get("cloud") is None:
        entry["cloud"] = clouds[best[0]]
        yield Finding(("cloud",), f"this is missing. These keys fit cloud: {entry['cloud']}.")
        return
    first, *others = (_errors(model, rest) for model in best)
    for key, error in first.items():
        if error["type"] != "missing" and all(key in other for other in others):
            yield explain(error, best[0])


def _errors(model: type[Model], data: dict[str, Any]) -> dict[tuple[KeyPath, str], ErrorDetails]:
    try:
        model.model_validate(data)
    except ValidationError as failure:
        return {(error["loc"], error["type"]): error for error in failure.errors()}
    return {}
