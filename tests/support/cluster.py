"""A real Kubernetes, as a `Kubectl`.

Give a lab `lab.env["EBBTIDE_SIM_KUBECONFIG"] = str(cluster.kubeconfig)`.
"""

import contextlib
import os

import pytest

from ebbtide.tests.cluster import host
from ebbtide.tests.cluster.kubectl import Kubectl


@contextlib.contextmanager
def named_or_booted(folder, serves=True):
    if named := os.environ.get("EBBTIDE_SIM_KUBECONFIG"):
        yield Kubectl(os.path.abspath(named))
        return
    try:
        yield Kubectl(host.up(folder, serves))
    finally:
        host.down(folder)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One for each module, since an idle cluster takes CPU from the tests that follow."""
    with named_or_booted(tmp_path_factory.mktemp("kubernetes") / "cluster") as kubectl:
        yield kubectl
