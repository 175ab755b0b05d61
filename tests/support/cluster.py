"""The `cluster` fixture: a real Kubernetes, as a `Kubectl`.

Give a lab `lab.env["EBBTIDE_SIM_KUBECONFIG"] = str(cluster.kubeconfig)`.
"""

import os

import pytest

from ebbtide.tests.cluster import host
from ebbtide.tests.cluster.kubectl import Kubectl


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    if named := os.environ.get("EBBTIDE_SIM_KUBECONFIG"):
        yield Kubectl(os.path.abspath(named))
        return
    folder = tmp_path_factory.mktemp("kubernetes") / "cluster"
    try:
        yield Kubectl(host.up(folder))
    finally:
        host.down(folder)
