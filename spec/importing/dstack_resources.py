"""Reads the machines that a dstack file asks for."""

import re

from ..catalog.choices import MODELS
from ..loading.config import Config, Entry
from ..models.gpus import gpu_memory, gpu_name
from . import machines
from .draft import Draft
from .source import Section

_VENDORS = ("nvidia", "amd", "google", "tpu", "intel", "tenstorrent")
# For a GPU of which only the count is given. It leaves out the P4, which CUDA is dropping.
_ANY_GPU_GB = 16


def add_resources(draft: Draft, task: Section, resources: Section, config: Config) -> None:
    entry: Entry = {}
    if gpus := _gpus(draft, resources):
        entry["accelerators"] = gpus
    for token in (_short_or_long(resources, "cpu", "count") or "").split(":"):
        if token.lower() == "arm":
            draft.drop("resources", resources, "cpu", token, "the catalog's machines are x86.")
        elif token.lower() not in ("", "x86") and (
            count := machines.count_in(resources, "cpu", token)
        ):
            entry["cpus"] = count
    if (memory := resources.text("memory")) and (
        size := machines.gigabytes_in(resources, "memory", memory)
    ):
        entry["memory"] = max(round(size), 1)
    machines.add_disk(entry, draft, resources, "disk", _short_or_long(resources, "disk", "size"))
    if (policy := task.text("spot_policy")) in ("spot", "auto"):
        entry["use_spot"] = policy == "spot" or "auto"
    entries = [
        machines.fitted(each, config, draft, resources, "gpu")
        for each in _places(draft, task, entry)
    ]
    draft.fields["resources"] = entries[0] if len(entries) == 1 else entries
    if len(entries) > 1 or len(gpus) > 1:
        draft.fields["order"] = "cheapest"


def _short_or_long(section: Section, key: str, inner: str) -> str | None:
    """Takes `key: TEXT`, or `key: {inner: TEXT}`."""
    is_long = isinstance(section.peek(key), dict)
    return section.section(key).text(inner) if is_long else section.text(key)


def _places(draft: Draft, task: Section, entry: Entry) -> list[Entry]:
    backends = task.texts("backends")
    if others := [name for name in backends if name not in MODELS]:
        draft.drop("resources", task, "backends", others, "the job runs on GCP or OCI.")
    entries = [{"cloud": name} | entry for name in backends if name in MODELS] or [entry]
    for key, field in (("regions", "regions"), ("availability_zones", "zones")):
        names = task.texts(key)
        for each in entries:
            machines.add_places(each, draft, task, key, names, field)
    if len(entries) == 1 and "cloud" in entries[0] and (kinds := task.texts("instance_types")):
        return [entries[0] | {"instance_type": kind} for kind in kinds]
    return entries


def _gpus(draft: Draft, resources: Section) -> list[str]:
    if isinstance(resources.peek("gpu"), dict):
        gpu = resources.section("gpu")
        names, vendor = ",".join(gpu.texts("name")), gpu.text("vendor")
        memory, count = gpu.text("memory") or "", gpu.text("count") or "1"
    else:
        if not (text := resources.text("gpu")):
            return []
        names, vendor, memory, count = "", None, "", "1"
        for token in text.replace(" ", "").split(":"):
            if token.lower() in _VENDORS:
                vendor = token
            elif token[:1].isalpha():
                names = token
            elif re.search("[A-Za-z]", token):
                memory = token
            else:
                count = token
    number = machines.count_in(resources, "gpu", count)
    if count.strip() in ("0", "0..") and not (names or memory):
        return []
    least = machines.gigabytes_in(resources, "gpu", memory) if memory else 0
    if ".." in count or memory.partition("..")[2]:
        message = "a range becomes its lower end: that many GPUs, with that much memory or more."
        draft.note("resources", resources, "gpu", message)
    if not names and vendor and vendor.lower() != "nvidia":
        names = vendor
    models = [_with_memory(gpu_name(name), least) for name in names.split(",") if name.strip()]
    return [f"{model}:{number or 1}" for model in models or [f"{least or _ANY_GPU_GB:g}GB"]]


def _with_memory(model: str, least: float) -> str:
    """Returns the variant that has `least` GB. dstack calls both sizes of the A100 by one name."""
    if least <= (gpu_memory(model) or least):
        return model
    return "A100-80GB" if model == "A100" else f"{model}-{least:g}GB"
