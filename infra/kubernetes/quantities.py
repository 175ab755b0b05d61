"""CPUs, memory and GPUs, as a pod's spec writes them."""

import math

GPU = "nvidia.com/gpu"
"""The name of the resource, and the key of the taint on a node that has it."""


def millicores(cpus: float) -> str:
    return f"{round(cpus * 1000)}m"


def mebibytes(gigabytes: float) -> str:
    return f"{math.ceil(gigabytes * 1024)}Mi"
