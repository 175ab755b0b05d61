"""The specs of the trials whose run is a sweep or a pipeline."""

import json

from ebbtide.tests.chaos import checkpoints
from ebbtide.tests.support.clouds import RESOURCES

KINDS = ("sweep", "pipeline")


def write_spec(lab, kind, **fields):
    """The sweep has a budget, and hands a machine on. The pipeline goes from GCP to OCI."""
    lab.write("job.py", checkpoints.job(lab))
    for cloud in ("gcp", "oci"):
        part = {"name": cloud, "resources": RESOURCES[cloud], "run": "python job.py"} | fields
        lab.spec("".join(f"{key}: {value}\n" for key, value in part.items()), f"{cloud}.yaml")
    own = {
        "sweep": {"spec": "gcp.yaml", "matrix": {"envs.N": [1, 2, 3]}, "max_parallel": 2},
        "pipeline": {"steps": [{"spec": "gcp.yaml"}, {"spec": "oci.yaml"}]},
    }
    group = {"kind": kind, "name": "job", "max_cost": 5}
    return lab.spec(json.dumps(group | own[kind]))
