"""What a job that was written for SkyPilot or dstack expects to find on its machine."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..errors import Finding


class Conventions(NamedTuple):
    title: str
    prefix: str
    variables: dict[str, str]
    """The tool's variables, each with the one of ours that has its value."""
    folders: tuple[str, ...]
    """Where the tool puts the code."""
    container_folders: tuple[str, ...] = ()


WORKDIR = "EBBTIDE_WORKDIR"
"""A placeholder for the workdir's path, which only the machine knows."""

TOOLS = {
    "skypilot": Conventions(
        "SkyPilot",
        "SKYPILOT_",
        {
            "SKYPILOT_NODE_RANK": "NODE_RANK",
            "SKYPILOT_NODE_IPS": "NODE_IPS",
            "SKYPILOT_NUM_NODES": "NUM_NODES",
            "SKYPILOT_NUM_GPUS_PER_NODE": "GPUS_PER_NODE",
            "SKYPILOT_SETUP_NODE_RANK": "NODE_RANK",
            "SKYPILOT_SETUP_NODE_IPS": "NODE_IPS",
            "SKYPILOT_SETUP_NUM_GPUS_PER_NODE": "GPUS_PER_NODE",
            "SKYPILOT_TASK_ID": "EBBTIDE_RUN_ID",
        },
        folders=("~/sky_workdir",),
    ),
    "dstack": Conventions(
        "dstack",
        "DSTACK_",
        {
            "DSTACK_NODE_RANK": "NODE_RANK",
            "DSTACK_NODES_IPS": "NODE_IPS",
            "DSTACK_NODES_NUM": "NUM_NODES",
            "DSTACK_GPUS_PER_NODE": "GPUS_PER_NODE",
            "DSTACK_GPUS_NUM": "NUM_GPUS",
            "DSTACK_MASTER_NODE_IP": "MASTER_ADDR",
            "DSTACK_RUN_ID": "EBBTIDE_RUN_ID",
            "DSTACK_JOB_ID": "EBBTIDE_RUN_ID",
            "DSTACK_RUN_NAME": "NAME",
            "DSTACK_REPO_DIR": WORKDIR,
            "DSTACK_WORKING_DIR": WORKDIR,
        },
        folders=(),
        container_folders=("/dstack/run", "/workflow"),
    ),
}


def used_variables(script: str, tool: str) -> list[str]:
    """The tool's variables that the script reads and does not set itself."""
    names = dict.fromkeys(re.findall(rf"\b{TOOLS[tool].prefix}[A-Z_]+\b", script))
    return [name for name in names if not re.search(rf"\b{name}=", script)]


def compat_findings(
    compat: str | None, scripts: dict[str, str], given: Iterable[str]
) -> Iterator[Finding]:
    """Warns of another tool's variables that would be empty. `given` are the spec's own."""
    for key, script in scripts.items():
        for tool, conventions in TOOLS.items():
            names = [name for name in used_variables(script, tool) if name not in given]
            known = [name for name in names if name in conventions.variables]
            if known and compat != tool:
                message = f"{known[0]} is {conventions.title}'s, and is empty here."
                yield Finding((key,), f"{message} Add compat: {tool}.", warning=True)
            for name in (name for name in names if name not in known):
                message = f"{name} is {conventions.title}'s, and has no equal here. Set it in envs."
                yield Finding((key,), message, warning=True)
