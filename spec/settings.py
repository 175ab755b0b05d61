"""Settings, read from the environment at each use so that a child process sees the same."""

import os
import re
from pathlib import Path

import platformdirs

from .errors import SpecError


def home() -> Path:
    """Where the ledger, stacks, logs and results live."""
    return _path("EBBTIDE_HOME") or platformdirs.user_data_path("ebbtide")


def cache() -> Path:
    """Where programs that ebbtide installs for itself live. Safe to delete."""
    return _path("EBBTIDE_CACHE") or platformdirs.user_cache_path("ebbtide")


def simulator_home() -> Path:
    """The simulator's own state. Workers that share a simulator use the same folder."""
    return _path("EBBTIDE_SIM_HOME") or home() / "simulator"


def simulate_by_default() -> bool:
    value = os.environ.get("EBBTIDE_SIMULATE", "").strip().lower()
    # Anything but a plain "no" simulates: a typo must not start a real machine.
    return value not in ("", "0", "false", "no", "off")


def idle_seconds() -> float:
    """How long the local Prefect server and the simulator stay up with nothing to do."""
    return seconds("EBBTIDE_IDLE_SECONDS", 3600)


def seconds(variable: str, default: float) -> float:
    value = os.environ.get(variable, "").strip()
    if value and not re.fullmatch(r"\d+(\.\d+)?", value):
        raise SpecError(f"{variable} is {value!r}. Give a number of seconds, such as {default:g}.")
    return float(value or default)


def catalog_file() -> Path:
    """The user's own machines and prices, which override the built-in catalog if it exists."""
    return _path("EBBTIDE_CATALOG") or home() / "catalog.csv"


def config_file() -> Path:
    """What a team's specs share. Only a file that `EBBTIDE_CONFIG` names must exist."""
    return _path("EBBTIDE_CONFIG") or home() / "config.yaml"


def _path(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


_PATH_VARIABLES = (
    "DATABRICKS_CONFIG_FILE",
    "EBBTIDE_CACHE",
    "EBBTIDE_CATALOG",
    "EBBTIDE_CONFIG",
    "EBBTIDE_HOME",
    "EBBTIDE_SIM_HOME",
    "EBBTIDE_SIM_KUBECONFIG",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "OCI_CONFIG_FILE",
    "OCI_PRIVATE_KEY_PATH",
    "PULUMI_CONFIG_PASSPHRASE_FILE",
    "TF_VAR_private_key_path",
)
GOOGLE_KEY_VARIABLES = ("GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON")
"""Each holds a key's JSON or its path. Pulumi's provider takes the first that is set."""


def child_environment() -> dict[str, str]:
    """The environment for a process that runs in another folder, with paths made absolute."""
    environment = dict(os.environ)
    for variable in _PATH_VARIABLES:
        if value := environment.get(variable):
            paths = (Path(part).expanduser().absolute() for part in value.split(os.pathsep) if part)
            environment[variable] = os.pathsep.join(map(str, paths))
    for variable in GOOGLE_KEY_VARIABLES:
        if (value := environment.get(variable)) and os.path.isfile(value):
            environment[variable] = os.path.abspath(value)
    return environment
