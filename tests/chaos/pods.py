"""The jobs of the trials that train on Kubernetes, and what those must leave."""

import json
import secrets

from ebbtide.tests.cluster import images
from ebbtide.tests.support.clouds import write_job
from ebbtide.tests.support.lab import until

KINDS = ("pods", "gke-pods")


def write_spec(lab, kind, cluster, source, **fields):
    """Returns the spec, and a check that its namespace is empty."""
    lab.env["EBBTIDE_SIM_KUBECONFIG"] = str(cluster.kubeconfig)
    kubectl = cluster.within(f"chaos-{secrets.token_hex(3)}")
    fields |= {"container": images.LOCAL_PYTHON}
    if kind == "pods":
        kubectl("create", "namespace", kubectl.namespace)
        until(lambda: kubectl.names("serviceaccounts"), every=0.3)
        resources, fields = {"cloud": "kubernetes"}, fields | {"num_nodes": 2}
    else:
        resources = {"cloud": "gke", "project": "lab", "accelerators": "L4:1"}
        fields |= {"storage": "gs://results"}
    resources = json.dumps(resources | {"namespace": kubectl.namespace})

    def check():
        assert kubectl.names("jobs,pods,services") == []
        kubectl("delete", "namespace", kubectl.namespace, "--wait=false", "--ignore-not-found")

    return write_job(lab, kind, source, resources=resources, **fields), check
