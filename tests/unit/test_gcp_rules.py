"""What ebbtide decides about Google Cloud's machines, disks and logins, with no API to ask."""

from types import SimpleNamespace

import pytest

from ebbtide.infra.errors import CloudError
from ebbtide.infra.gcp import families, repositories, stages
from ebbtide.infra.gcp.api import GcpApi
from ebbtide.infra.gcp.doctor import Project
from ebbtide.infra.gcp.inventory import ComputeInventory
from ebbtide.infra.gke import doctor
from ebbtide.infra.gke.cloud import Gke
from ebbtide.infra.images import Answer
from ebbtide.infra.inventory import ownership
from ebbtide.infra.kubernetes.cloud import ClusterCloud
from ebbtide.infra.world import open_world
from ebbtide.spec import from_dict

GRANT = "artifactregistry.repositories.setIamPolicy"


def request_on(cloud, **fields):
    resources = {"cloud": cloud, "project": "lab"}
    spec = from_dict({"name": "job", "run": "true", "resources": resources} | fields)
    entry = spec.resources[0]
    return SimpleNamespace(
        spec=spec, train_spec=spec, seed_storage=None, num_nodes=1, resources_as=lambda _: entry
    )


@pytest.mark.parametrize(
    ("name", "marks"), [("pvc-1234", {}), ("gke-data", {"goog-gke-volume": ""})]
)
def test_a_volume_with_its_clusters_labels_is_listed_last_and_never_deleted(name, marks):
    def item(kind, name, **labels):
        link = f"https://compute.invalid/compute/v1/projects/lab/{kind}/{name}"
        return {"name": name, "selfLink": link, "labels": ownership("us", "env", None) | labels}

    listed = {
        "aggregated/disks": [item("disks", name, **marks), item("disks", "ebb-disk")],
        "global/networks": [item("networks", "ebb-network")],
    }
    deleted = []
    api = SimpleNamespace(operate=lambda _, path: deleted.append(path.rpartition("/")[2]))
    inventory = ComputeInventory(api, "lab")
    inventory.items = lambda collection: listed.get(collection, [])

    with pytest.raises(CloudError, match=f"{name}.* still bills"):
        for found in inventory.resources():
            inventory.delete(found)
    assert deleted == ["ebb-disk", "ebb-network"]


def test_only_types_that_cannot_migrate_stop_for_maintenance():
    assert all(map(families.can_migrate, ["e2-small", "n2-standard-8", "c3-highcpu-192"]))
    stay = ["h3-standard-88", "h4d-standard-192", "c3-highcpu-192-metal"]
    assert not any(map(families.can_migrate, stay))


@pytest.mark.parametrize("held", [[GRANT], []])
def test_a_machine_has_an_identity_if_one_is_made_to_pull_its_image(monkeypatch, held):
    monkeypatch.setattr(repositories.images, "look_up", lambda _: Answer.FOUND)
    request = request_on("gcp", container={"image": "us-docker.pkg.dev/lab/images/train:1"})
    api = SimpleNamespace(call=lambda *_: {"permissions": held})
    assert stages.has_identity(api, request) == bool(held)


def test_gke_warns_of_a_login_that_may_end_before_the_job(monkeypatch, tmp_path):
    monkeypatch.setenv("EBBTIDE_HOME", str(tmp_path))
    monkeypatch.setattr(GcpApi, "__init__", lambda *_: None)
    monkeypatch.setattr(GcpApi, "login_warning", lambda _, seconds: f"before {seconds:.0f} s")
    monkeypatch.setattr(ClusterCloud, "plan_warnings", lambda *_: [])
    monkeypatch.setattr(Project, "check_access", lambda _: SimpleNamespace(ok=True))
    world = open_world(simulate=True)
    request = request_on("gke", max_duration="2h", container={"image": "python:3.12"})

    assert "before 7200 s" in Gke(world).plan_warnings(request)
    checks = doctor.diagnose(world, request.spec.resources[0], request.spec)
    next(checks)
    assert "before 7200 s" in next(checks).detail
