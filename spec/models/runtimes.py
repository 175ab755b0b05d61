"""Databricks node types and runtimes."""

import re
from datetime import date

# AWS's P and G families, Azure's N series, and GCP's accelerator-optimised machines.
_GPU_NODE = re.compile(r"(p\d|gr?\d)[\w-]*\.\w+|standard_n[cdv].*|(a[234]|g[24])-.*", re.IGNORECASE)

# From "Databricks Runtime release notes versions and compatibility", December 2026.
_LTS_UNTIL = {
    (13, 3): date(2026, 8, 22),
    (14, 3): date(2027, 2, 1),
    (15, 4): date(2027, 8, 19),
    (16, 4): date(2028, 5, 9),
    (17, 3): date(2028, 10, 22),
    (18,): date(2029, 6, 10),
}


def has_gpu(node_type: str) -> bool:
    return _GPU_NODE.fullmatch(node_type) is not None


def default_runtime(gpu: bool) -> str:
    newest = ".".join(map(str, max(_LTS_UNTIL)))
    return f"{newest}.x-{'gpu' if gpu else 'cpu'}-ml-scala2.13"


def is_unsupported(runtime: str, today: date) -> bool:
    """Whether a runtime is past its end of support. One newer than the table is not."""
    version = tuple(map(int, runtime.partition(".x")[0].split(".")))
    if version in _LTS_UNTIL:
        return today > _LTS_UNTIL[version]
    # A release without long-term support lasts six months.
    return version < max(_LTS_UNTIL)
