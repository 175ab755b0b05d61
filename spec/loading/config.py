"""Reads `config.yaml`, which holds what a team's specs share."""

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from .. import settings
from ..catalog import choices
from ..errors import Fault, Finding, SpecError, suggestion
from ..models.base import Model, listed, lowered
from ..models.gcp import region_of
from ..models.team import Team
from ..models.train import TrainResources
from ..text import read_text
from .document import Document
from .error_messages import explain
from .files import absolute_path, is_script_name
from .parse import parse

Entry = dict[str, Any]

_MODELS: dict[str, type[Model]] = {
    model.model_fields["cloud"].default: model for model in get_args(TrainResources)
}
# An entry that sets one key of a group takes none of the others from the config.
_GROUPS = (
    {"regions", "zones", "location"},
    {"accelerators", "instance_type", "cpus", "memory", "price_per_hour"},
    {"use_spot", "flex_start", "reservation"},
)
_EXAMPLE = "clouds: {gcp: {project: my-project}}"
_last_valid: dict[Path, Team] = {}


@dataclass(frozen=True)
class Config:
    path: Path
    clouds: dict[str, Entry] = field(default_factory=dict)
    team: Team = field(default_factory=Team.model_construct)

    @property
    def machine_clouds(self) -> list[str]:
        """The clouds among which ebbtide chooses for an entry that has no `cloud`."""
        return [cloud for cloud in self.clouds if cloud in choices.MODELS]

    def completed(self, entry: Entry, cloud: str) -> Entry:
        """Returns the entry over the cloud's shared keys. A key with no value keeps its default."""
        own = {key for group in _GROUPS if group & entry.keys() for key in group}
        shared = {key: value for key, value in self.clouds.get(cloud, {}).items() if key not in own}
        return _merged(shared, entry) | {"cloud": cloud}

    def regions(self) -> dict[str, list[str]]:
        """The regions of each cloud that names some, or their zones."""
        return {
            cloud: [name.lower() for name in listed(entry.get("regions") or [])]
            or [region_of(z.lower()) for z in listed(entry.get("zones") or []) if cloud == "gcp"]
            for cloud, entry in self.clouds.items()
        }


def read_config() -> Config:
    """Read the config file. Raises SpecError with every fault, each with its line."""
    path = settings.config_file()
    if not path.exists() and not os.environ.get("EBBTIDE_CONFIG"):
        return Config(path)
    return _parse_config(path, read_text(path, limit_mb=1))


def current_team() -> Team:
    """Return the last valid settings, so that a mistake in an edit disturbs no run under way."""
    path = settings.config_file()
    with contextlib.suppress(SpecError):
        _last_valid[path] = read_config().team
    return _last_valid.get(path) or Team.model_construct()


@functools.lru_cache(maxsize=1)
def _parse_config(path: Path, text: str) -> Config:
    parsed = parse(text, str(path))
    if not isinstance(parsed.data, dict | None):
        raise SpecError(Fault(f"this is no config. Write it like {_EXAMPLE}.", str(path)))
    document = Document(parsed.data or {})
    document.note_origins(path, parsed.lines)
    if faults := [*parsed.faults, *map(document.locate, _findings(document.data))]:
        raise SpecError(faults)
    clouds = (document.data.get("clouds") or {}).items()
    entries = {name.lower(): _anchored(each or {}, path.parent) for name, each in clouds}
    return Config(path, entries, _team(document.data))


def _team(data: dict[str, Any]) -> Team:
    return Team.model_validate({key: data[key] for key in Team.model_fields if key in data})


def _findings(data: dict[str, Any]) -> Iterator[Finding]:
    known = ["clouds", *Team.model_fields]
    for key in data.keys() - known:
        fix = " It belongs under clouds." if key in _MODELS else suggestion(key, known)
        yield Finding((key,), f"unknown key.{fix or f' Write the file like {_EXAMPLE}.'}")
    try:
        _team(data)
    except ValidationError as failure:
        yield from (explain(error, Team) for error in failure.errors(include_url=False))
    if not isinstance(clouds := data.get("clouds") or {}, dict):
        yield Finding(("clouds",), f"this is not a mapping. Write it like {_EXAMPLE}.")
        return
    for name, entry in clouds.items():
        if not (model := _MODELS.get(name.lower())):
            hint = suggestion(name, _MODELS)
            yield Finding(("clouds", name), f"unknown cloud.{hint} Use {', '.join(_MODELS)}.")
        elif not isinstance(entry, dict | None):
            yield Finding(("clouds", name), "this is not a mapping. Write the keys of resources.")
        else:
            yield from (found.under("clouds", name) for found in _of_entry(entry or {}, model))


def _of_entry(entry: Entry, model: type[Model]) -> Iterator[Finding]:
    if "accelerators" in entry:
        yield Finding(("accelerators",), "each spec names its own GPUs. Remove this.")
    checked = {
        k: v
        for k, v in entry.items()
        if k != "accelerators" and (k, lowered(v)) != ("use_spot", "auto")
    }
    try:
        model.model_validate(checked)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
        yield from (explain(error, model) for error in errors if error["type"] != "missing")


def _anchored(entry: Entry, folder: Path) -> Entry:
    files = [key for key in ("kubeconfig",) if entry.get(key)]
    files += ["startup_script"] if is_script_name(entry.get("startup_script")) else []
    return entry | {key: absolute_path(entry[key], folder) for key in files}


def _merged(shared: Entry, own: Entry) -> Entry:
    merged = shared | own
    for key in shared.keys() & own.keys():
        if isinstance(shared[key], dict) and isinstance(own[key], dict):
            merged[key] = _merged(shared[key], own[key])
    return merged
