"""Completes a document's `resources` from the config, and spells out the choices in them."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..catalog import choices
from ..catalog.machines import Mismatch
from ..errors import Finding, KeyPath
from ..models.base import lowered
from .config import Config, Entry
from .document import inner_specs, is_sweep
from .error_recovery import PLACEHOLDER_SPEC


@dataclass
class Resolution:
    """Fills in a spec's `resources`, and remembers which written entry each one came from.

    What a spec takes from the config becomes part of it, and is stored with its runs.
    """

    config: Config
    findings: list[Finding] = field(default_factory=list)
    """Their key paths are those of the document as it was written."""
    reasons: dict[KeyPath, list[str]] = field(default_factory=dict)
    """For each spec in the document, why its entries are in their order."""
    replaced: list[KeyPath] = field(default_factory=list)
    """The entries that a placeholder has replaced, because no machine fits."""
    _sources: dict[KeyPath, list[int]] = field(default_factory=dict)

    def apply(self, spec: dict[str, Any], place: KeyPath = ()) -> None:
        """Changes the data of a spec, and of the specs that it holds."""
        given = spec.get("resources")
        for at, inner in inner_specs(spec, place):
            self.apply(inner, at)
        if is_sweep(spec):
            return
        if lowered(spec.get("kind")) == "serve" or "model" in spec:
            if isinstance(given, dict) and isinstance(cloud := lowered(given.get("cloud")), str):
                spec["resources"] = self.config.completed(given, cloud)
            return
        if given is None and self.config.machine_clouds and "steps" not in spec:
            given = {}
        if not isinstance(given, dict | list):
            return
        at = (*place, "resources")
        written = given if isinstance(given, list) else [given]
        groups = [self._entries(entry, (*at, index)) for index, entry in enumerate(written)]
        self._sources[at] = [index for index, group in enumerate(groups) for _ in group]
        spec["resources"] = [entry for group in groups for entry in group]

    def as_written(self, finding: Finding) -> Finding:
        """Moves a finding about an entry to the written one that it came from."""
        place = finding.place
        for at, sources in self._sources.items():
            if place[: len(at)] == at and place[len(at) :]:
                index, *rest = place[len(at) :]
                if isinstance(index, int):
                    return replace(finding, place=(*at, sources[index], *rest))
        return finding

    def _entries(self, entry: Any, place: KeyPath) -> list[Any]:
        if not isinstance(entry, dict):
            return [entry]
        cloud = lowered(entry.get("cloud"))
        if not isinstance(cloud, str | None):
            return [entry]
        clouds = self.config.machine_clouds if cloud is None else [cloud]
        variants: list[Entry] = [self.config.completed(entry, name) for name in clouds]
        if len(variants) < 2 and not any(map(choices.is_open, variants)):
            return variants or [entry]
        try:
            choice = choices.choose(variants)
        except Mismatch as mismatch:
            self.findings.append(Finding((*place, mismatch.key), mismatch.message))
            self.replaced.append(place)
            return [dict(PLACEHOLDER_SPEC["resources"])]
        self.reasons.setdefault(place[:-2], []).extend(choice.reasons)
        for wish in choice.left_out:
            message = f"no machine here has {wish}, so it is left out. `ebbtide gpus` lists them."
            self.findings.append(Finding((*place, "accelerators"), message, warning=True))
        return choice.entries
