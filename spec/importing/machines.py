"""Finds machines in the catalog for what another tool's file asks of its clouds."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from ..catalog import choices
from ..catalog.machines import Mismatch, either
from ..loading.config import Config, Entry
from ..models.gpus import by_memory, gpu_memory, gpu_name
from ..models.units import gigabytes
from .draft import Draft
from .source import Section

_REGIONS = {"gcp": r"[a-z]+-[a-z]+\d+", "oci": r"[a-z]+(-[a-z]+)+-\d+"}
_ZONES = {"gcp": r"[a-z]+-[a-z]+\d+-[a-z]", "oci": r"(?i)(\S+-)?AD-\d"}
_SMALLEST_DISK = 100
# GB on the NVIDIA GPUs that only other clouds rent out.
_OTHER_GPUS = {
    "K80": 12,
    "M60": 8,
    "T4G": 16,
    "A4000": 16,
    "RTXA4000": 16,
    "RTX4080": 16,
    "A16": 16,
    **dict.fromkeys(("A10G", "A30", "A5000", "RTXA5000", "RTX3090", "RTX4090", "RTX6000"), 24),
    **dict.fromkeys(("A40", "A6000", "RTXA6000", "L40", "RTX6000ADA", "RTX6000-ADA"), 48),
    "RTX5090": 32,
    "H100NVL": 94,
    "GH200": 96,
    "GB200": 180,
    "B300": 288,
}


def gigabytes_in(source: Section, key: str, text: str) -> float:
    """Reads `32`, `32+`, `32GB`, or the lower end of `32GB..64GB`."""
    try:
        return gigabytes(text.partition("..")[0].strip().removesuffix("+") or "0")
    except ValueError as error:
        raise source.refuse(key, str(error)) from None


def count_in(source: Section, key: str, text: str) -> int:
    """Reads `8`, `8+`, `0.5`, or the lower end of `8..16`, as a whole number."""
    if not re.fullmatch(
        r"\d{0,6}(\.\d+)?", least := text.partition("..")[0].strip().removesuffix("+")
    ):
        raise source.refuse(key, f"{text[:40]!r} is not a number.")
    return math.ceil(float(least or 0))


def add_disk(entry: Entry, draft: Draft, source: Section, key: str, text: str | None) -> None:
    if text and (size := math.ceil(gigabytes_in(source, key, text))):
        entry["disk_size"] = max(size, _SMALLEST_DISK)
        if size < _SMALLEST_DISK:
            message = f"{text} is raised to {_SMALLEST_DISK} GB, which the default image takes."
            draft.note("resources", source, key, message)


def add_places(
    entry: Entry, draft: Draft, source: Section, key: str, names: Sequence[str], field: str
) -> None:
    """Adds those of the regions or zones that are of the entry's cloud, and notes the others."""
    patterns = _ZONES if field == "zones" else _REGIONS
    pattern = patterns.get(entry.get("cloud", ""), "(?!)")
    if own := [name for name in names if re.fullmatch(pattern, name)]:
        entry[field] = own
    if others := [name for name in names if name not in own]:
        draft.drop(
            "resources", source, key, others, "that is no place on GCP or OCI, as named here."
        )


def fitted(entry: Entry, config: Config, draft: Draft, source: Section, key: str) -> Entry:
    """Returns the entry, changed as little as it takes for some machine to satisfy it."""
    clouds = [entry["cloud"]] if "cloud" in entry else config.machine_clouds or list(choices.MODELS)
    wishes: list[str] = list(dict.fromkeys(map(_normalised, entry.get("accelerators") or [])))
    for changed, change in _relaxed(entry | {"accelerators": wishes or None}):
        with suppress(Mismatch):
            variants = [choices.ANY_ACCOUNT[c] | config.completed(changed, c) for c in clouds]
            left_out = choices.choose(variants).left_out
            kept = [wish for wish in changed["accelerators"] or [] if wish not in left_out]
            where = f"on {either(clouds)}"
            if change:
                what = f"no machine {where} has {either(wishes or ['this'])} as asked"
                draft.note("resources", source, key, f"{what}, so {change}.")
            elif left_out:
                draft.drop("resources", source, key, left_out, f"no machine {where} has that.")
            return _with_gpus(changed, kept)
    message = f"no machine on {either(clouds)} fits this. `ebbtide gpus` lists what there is."
    draft.note("resources", source, key, message)
    return _with_gpus(entry, wishes)


def _relaxed(entry: Entry) -> Iterator[tuple[Entry, str]]:
    """The entry, and then ever looser ones, each with what was changed."""
    wishes = entry["accelerators"] or []
    sized = list(dict.fromkeys(filter(None, map(_as_memory, wishes))))
    gpus: list[tuple[Entry, str]] = [({}, "")]
    if sized and sized != wishes:
        gpus.append(({"accelerators": sized}, "any GPU with as much memory is taken"))
    markets: list[tuple[Entry, str]] = [({}, "")]
    if not entry.get("use_spot"):
        markets.append(({"use_spot": "auto"}, "spot machines are allowed"))
    elif entry["use_spot"] is True:
        markets.append(({"use_spot": "auto"}, "machines on demand are allowed"))
    small = {key: value for key, value in entry.items() if key not in ("cpus", "memory")}
    sizes = [(entry, ""), *([(small, "its vCPUs and memory are left open")] * bool(wishes))]
    for base, size in sizes:
        for gpu, why in gpus:
            for market, how in markets:
                yield base | gpu | market, " and ".join(filter(None, (why, how, size)))


def _with_gpus(entry: Entry, wishes: list[str]) -> Entry:
    gpus: Any = wishes[0] if len(wishes) == 1 else wishes
    return {key: value for key, value in (entry | {"accelerators": gpus}).items() if value != []}


def _normalised(wish: str) -> str:
    name, _, count = wish.partition(":")
    if sized := by_memory(name):
        return f"{sized[0]:g}GB:{count or 1}"
    model = re.sub(r"(?i)-(SXM\d?|PCIE)\b", "", name)
    return f"{gpu_name(model)}:{count or 1}"


def _as_memory(wish: str) -> str | None:
    name, _, count = wish.partition(":")
    memory = gpu_memory(name) or _OTHER_GPUS.get(name)
    return wish if by_memory(wish) else f"{memory}GB:{count}" if memory else None
