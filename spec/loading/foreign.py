"""Recognises the files of SkyPilot and dstack."""

from typing import Any

DSTACK_TYPES = ("task", "service", "dev-environment", "fleet", "volume", "gateway")
_SKYPILOT_KEYS = {"file_mounts", "service", "volumes", "config", "event_callback", "pool"}
_SKYPILOT_RESOURCES = {
    *("infra", "any_of", "ordered", "image_id", "disk_tier", "network_tier", "job_recovery"),
    *("ports", "autostop", "accelerator_args", "local_disk", "max_hourly_cost"),
}
_SKYPILOT_CLOUDS = ("aws", "azure", "lambda", "runpod", "nebius", "k8s", "vast", "fluidstack")
# A file that has one of these is a spec with a stray key, which gets a hint of its own.
_OWN_KEYS = {"kind", "compat", "container", "mounts", "checkpoints", "storage", "teardown"}
_OWN_RESOURCES = {"project", "compartment", "regions", "zones"}


def is_spec(data: dict[str, Any]) -> bool:
    """Whether the file has a key or a cloud that only ebbtide knows."""
    resources = data.get("resources")
    entries = resources if isinstance(resources, list) else [resources]
    return (bool(data.keys() & _OWN_KEYS) and "apiVersion" not in data) or any(
        entry.keys() & _OWN_RESOURCES or entry.get("cloud") in ("databricks", "gke")
        for entry in entries
        if isinstance(entry, dict)
    )


def foreign_format(data: dict[str, Any]) -> str | None:
    """`skypilot` or `dstack` for a file that only that tool would take, or else None."""
    if is_spec(data):
        return None
    if data.get("type") in DSTACK_TYPES:
        return "dstack"
    entry = data["resources"] if isinstance(data.get("resources"), dict) else {}
    is_skypilot = (
        data.keys() & _SKYPILOT_KEYS
        or entry.keys() & _SKYPILOT_RESOURCES
        or str(entry.get("cloud")).lower() in _SKYPILOT_CLOUDS
    )
    return "skypilot" if is_skypilot else None


def could_be_skypilot(data: dict[str, Any]) -> bool:
    """Whether SkyPilot would take these keys too, so that a file with faults may be its own."""
    shared = {"name", "resources", "workdir", "setup", "run", "envs", "secrets", "num_nodes"}
    return data.keys() <= shared and not is_spec(data)
