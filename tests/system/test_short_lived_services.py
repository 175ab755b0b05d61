"""Services that last for one test. They have a cluster apart, so that they run in parallel."""

import secrets

import pytest

from ebbtide.tests.chaos.trials import draw, run_trial
from ebbtide.tests.cluster import host, images, install
from ebbtide.tests.support import saved_models, terraform
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.serving import GKE, Served, editions, write_spec

pytestmark = pytest.mark.xdist_group("second-cluster")


@pytest.fixture
def own(lab, cluster, models):
    """A namespace of the user's, which holds a Service and a claim with models of their own."""
    lab.env["EBBTIDE_SIM_KUBECONFIG"] = str(cluster.kubeconfig)
    kubectl = cluster.within(name := f"own-{secrets.token_hex(3)}")
    kubectl("create", "namespace", name)
    kubectl("create", "service", "clusterip", "theirs", "--tcp=80")
    shared = {"accessModes": ["ReadOnlyMany"], "storageClassName": name}
    volume = {**shared, "capacity": {"storage": "1Gi"}, "hostPath": {"path": str(models.parent)}}
    claim = {**shared, "resources": {"requests": {"storage": "1Gi"}}, "volumeName": name}
    kubectl.create(
        *(
            {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
            for kind, spec in (("PersistentVolume", volume), ("PersistentVolumeClaim", claim))
        )
    )
    yield kubectl
    kubectl("delete", "--wait=false", f"namespace/{name}", f"persistentvolume/{name}")


def test_on_the_users_cluster_only_what_ebbtide_made_comes_and_goes(lab, own, models):
    kinds = "services,deployments,replicasets,pods,hpa,pdb,configmaps,serviceaccounts,pvc"
    until(lambda: own.names("configmaps") and own.names("serviceaccounts"))
    theirs = own.names(kinds)
    resources = {"cloud": "kubernetes", "namespace": own.namespace}
    taken = lab.ebbtide("run", write_spec(lab, models, "theirs", resources), code=3)
    assert "already has a Service theirs" in taken.text
    assert "already has a Service theirs" in lab.ebbtide("plan", "theirs.yaml", code=3).text

    spec = write_spec(lab, models, "mine", resources)
    refused = lab.ebbtide("plan", spec, "--set", "model.path=pvc://missing/doubler", code=3)
    assert "has no PersistentVolumeClaim missing" in refused.text
    served = Served(lab, own, spec, f"model.path=pvc://{own.namespace}/{models.name}")
    assert served.edition() == 1

    files = (path for path in (models / "2").rglob("*") if path.is_file())
    baked = {f"models/doubler/{path.relative_to(models)}": path.read_bytes() for path in files}
    image = f"localhost/{own.namespace}:1"
    host.add_image(own.kubeconfig, images.serving_image(image, install.tensorflow(), baked))
    served.start(f"container.image={image}", "model={name: doubler}").wait(0)
    assert served.edition() == 2

    # From a local folder. It answers the samples, and only real requests show its fault.
    run = served.start(f"model.version={saved_models.BRITTLE}", "canary.bake=1h").wait(1)
    assert "requests failed, against 0 of" in run.json["reason"]
    assert (served.edition(), served.canaries()) == (2, [])

    served.stop_calling()
    assert lab.ebbtide("down", "mine", "--json").json["cleanup"] == "clean"
    assert own.names(kinds) == theirs


def test_in_a_companys_subnet_a_changed_pool_gets_a_canary_and_fails_no_request(
    lab, cluster, models
):
    def pools():
        return [found["inputs"] for found in lab.left() if found["type"].endswith(":NodePool")]

    lab.env["EBBTIDE_SIM_KUBECONFIG"] = str(cluster.kubeconfig)
    lab.sim.fault("org-policy", "compute.requireShieldedVm")
    lab.sim.fault("stockout", "us-central1-a")
    subnet = "projects/host/regions/us-central1/subnetworks/research"
    resources = GKE | {
        "namespace": f"moved-{secrets.token_hex(3)}",
        "network": {"subnet": subnet, "pod_range": "pods"},
        "service_account": "nodes@my-project.iam.gserviceaccount.com",
        "autoscale": {"min": 2, "max": 4},
    }
    spec = write_spec(lab, models, "moved", resources)
    served = Served(lab, cluster.within(resources["namespace"]), spec)
    (old,) = pools()
    assert old["nodeConfig"]["serviceAccount"] == resources["service_account"]
    assert not [found for found in lab.left() if found["type"].startswith("gcp:compute/")]
    lab.ebbtide("reap")
    assert lab.billed_machines() == 2, "the minimum, though it is below the number of zones"

    with served.watched() as answers:
        run = served.start("resources.reservation=held")
        canary = run.until(lambda: served.pools_of("canary"), "the canary", every=0.5)
        _, new = pools()
        assert (canary, served.pools_of("stable")) == ({new["name"]}, {old["name"]})
        run.wait(0)
    assert editions(answers) == {1}
    assert (pools(), served.pools_of("stable")) == ([new], {new["name"]})
    assert terraform.validate(lab.left()) == []

    served.stop_calling()
    assert lab.ebbtide("down", "moved", "--json").json["cleanup"] == "clean"
    assert lab.left() == []


@pytest.mark.parametrize("trial", draw(seed=2026, count=2, clouds=["gke"]), ids=str)
def test_a_sample_of_the_chaos_trials(lab, cluster, models, trial):
    outcome = run_trial(lab, trial, cluster, models)["outcome"]
    assert outcome in ("succeeded", "cancelled", "interrupted")
