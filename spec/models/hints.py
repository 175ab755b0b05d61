"""Hints for an unknown key. A hint names only a key that means what the author meant."""

import difflib
import re
from collections.abc import Collection

# What SkyPilot, dstack and the clouds call the same thing.
_SYNONYMS = {
    "backend": "cloud",
    "cmd": "run",
    "command": "run",
    "commands": "run",
    "compartment_id": "compartment",
    "availability_zones": "zones",
    "disk": "disk_size",
    "environment": "envs",
    "dotenv": "env_file",
    "file_mounts": "inputs",
    "files": "inputs",
    "gpu": "accelerators",
    "gpus": "accelerators",
    "instance_types": "instance_type",
    "machine_type": "instance_type",
    "nodes": "num_nodes",
    "preemptible": "use_spot",
    "project_id": "project",
    "shape": "instance_type",
    "spot": "use_spot",
    "stop_duration": "stop_timeout",
    "tags": "labels",
    "timeout": "max_duration",
}
_CONTAINER = "write container: IMAGE at the top level."
_NO_IDLE = "write idle_timeout at the top level, such as 20m. keep_for sets when the disk goes."
_NO_PRICE_CAP = "there is no cap on the hourly price. max_cost limits the whole run's cost."
_NO_RETRY = "a job that fails is not run again. One that loses its machine goes on by itself."
# Other tools' keys for a training job that have no equal here.
FOREIGN = {
    "autostop": _NO_IDLE,
    "backends": "give resources one entry for each cloud.",
    "any_of": "write resources itself as a list, in order of preference.",
    "disk_tier": "the disk's type follows from the machine's. Remove this.",
    "docker": _CONTAINER,
    "idle_duration": _NO_IDLE,
    "image": f"{_CONTAINER} A VM's boot image goes in resources.vm_image.",
    "image_id": f"{_CONTAINER} A VM's boot image goes in resources.vm_image.",
    "infra": "write cloud and regions under resources.",
    "job_recovery": _NO_RETRY,
    "max_hourly_cost": _NO_PRICE_CAP,
    "max_price": _NO_PRICE_CAP,
    "max_retries": _NO_RETRY,
    "ordered": "write resources itself as a list, in order of preference.",
    "ports": "no port but SSH's is opened. At the top of a training spec, ports forwards them.",
    "retries": _NO_RETRY,
    "retry": _NO_RETRY,
    "spot_policy": "write use_spot: true, false or auto under resources.",
    "volumes": "mounts shows a bucket as a folder, and checkpoints keeps one across machines.",
    "working_dir": "the job starts in the uploaded workdir. To start elsewhere, use cd in run.",
}
# Each is one letter from a key of ours, but is a word with a meaning of its own.
_NOT_TYPOS = ("host", "mode", "modes", "note", "code", "gpu", "gpus", "tpu", "tpus", "ram", "main")


def meant_key(key: str, keys: Collection[str]) -> str | None:
    """Returns the one of `keys` that `key` misspells, or that another tool calls `key`."""
    words = _words(key)
    by_spelling = {"".join(_words(known)): known for known in keys}
    if known := by_spelling.get("".join(words)):
        return known
    if (synonym := _SYNONYMS.get("_".join(words))) in keys:
        return synonym
    close = [known for known in keys if _is_misspelt(words, _words(known))]
    return next(iter(difflib.get_close_matches("_".join(words), close, n=1, cutoff=0)), None)


def _words(key: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key[:100]).lower())


def _is_misspelt(typed: list[str], known: list[str]) -> bool:
    """Compares word by word, since disk_tier and disk_size are close only as whole keys."""
    return len(typed) == len(known) and all(map(_is_typo, typed, known))


def _is_typo(typed: str, known: str) -> bool:
    if sorted(typed) == sorted(known):
        return True
    if typed in _NOT_TYPOS:
        return False
    edits = difflib.SequenceMatcher(None, typed, known).get_opcodes()
    changed = sum(max(b - a, d - c) for tag, a, b, c, d in edits if tag != "equal")
    return changed <= (1 if len(known) < 8 else 2)
