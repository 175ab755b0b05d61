"""The type tokens, labels and numbers that the simulated GKE's modules share."""

import zlib

CLUSTER = "gcp:container/cluster:Cluster"
POOL = "gcp:container/nodePool:NodePool"
BUCKET = "gcp:storage/bucket:Bucket"
# Tells one simulated cluster's objects from all else on the real one.
CLUSTER_LABEL = "simulator.ebbtide/cluster"
POOL_LABEL = "cloud.google.com/gke-nodepool"
GPU = "nvidia.com/gpu"


def project_number(project: str) -> int:
    return 100_000_000_000 + zlib.crc32(project.encode())
