"""What the programs register on GCP, judged by the real provider."""

import copy

from ebbtide.tests.support.clouds import traces
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import INSTANCE
from ebbtide.tests.support.terraform import validate

SCRIPT = "echo \\\"$(id)\\\" 'and' `more`"


def standing(lab, job):
    run = lab.start("run", job.spec)
    run.until_printed("waiting")
    found = lab.left()
    assert lab.ebbtide("down", "job", "--json").json["cleanup"] == "clean"
    run.wait(130)
    assert traces(lab) == []
    return found


def of_type(found, name):
    return [r["inputs"] for r in found if r["type"].endswith(f":{name}") and r["inputs"]]


def test_two_private_spot_nodes_with_an_identity_for_their_buckets(lab):
    resources = (
        "{cloud: gcp, project: lab, accelerators: 'V100:2', use_spot: true, "
        f'startup_script: "{SCRIPT}", network: {{private: true, ssh_from: 10.0.0.0/8}}}}'
    )
    corpus = lab.home / "simulator/buckets/gs/corpus/text"
    corpus.mkdir(parents=True)
    (corpus / "a.txt").write_text("a")
    buckets = {"storage": "gs://results/runs", "inputs": "{data: 'gs://corpus/text'}"}
    found = standing(lab, GatedJob(lab, resources=resources, num_nodes=2, **buckets))

    first, second = of_type(found, "Instance")
    assert first["zone"] == second["zone"]
    assert first["guestAccelerators"] == [{"type": "nvidia-tesla-v100", "count": 2}]
    assert not first["networkInterfaces"][0].get("accessConfigs")
    assert len(of_type(found, "RouterNat")) == 1
    assert first["scheduling"].pop("terminationTime")
    assert first["scheduling"] == {
        "onHostMaintenance": "TERMINATE",
        "provisioningModel": "SPOT",
        "preemptible": True,
        "automaticRestart": False,
        "instanceTerminationAction": "DELETE",
        "preemptionNoticeDuration": {"seconds": 120},
    }
    assert "\necho \"$(id)\" 'and' `more`\n" in first["metadata"]["startup-script"]
    grants = {(m["bucket"], m["role"], m["member"]) for m in of_type(found, "BucketIAMMember")}
    member = f"serviceAccount:{first['serviceAccount']['email']}"
    assert grants == {
        ("corpus", "roles/storage.objectViewer", member),
        ("results", "roles/storage.objectUser", member),
    }
    sources = [rule.get("sourceRanges") for rule in of_type(found, "Firewall")]
    assert sorted(sources, key=str) == [None, ["10.0.0.0/8"]]

    # Pulumi wraps the beta provider, and this input is the only one that the stable one lacks.
    beta = "the provider has no input scheduling.preemptionNoticeDuration"
    assert [fault.partition(": ")[2] for fault in validate(found)] == [beta, beta]
    planted = copy.deepcopy(next(r for r in found if r["type"] == INSTANCE))
    planted["inputs"]["networkInterfaces"][0]["nicType"] = "GVNICK"
    assert "GVNICK" in "".join(validate([planted]))


def test_the_users_own_subnet_gets_only_a_narrow_rule(lab):
    resources = "{cloud: gcp, project: lab, accelerators: 'L4:1', network: {subnet: research}}"
    found = standing(lab, GatedJob(lab, resources=resources))
    assert of_type(found, "Network") == of_type(found, "Subnetwork") == []
    (rule,), (machine,) = of_type(found, "Firewall"), of_type(found, "Instance")
    assert rule["sourceRanges"] == ["203.0.113.7/32"]
    assert rule["targetTags"] == machine["tags"]
    assert machine["networkInterfaces"][0]["subnetwork"].endswith("/subnetworks/research")
    assert "serviceAccount" not in machine
    assert validate(found) == []


def test_a_machine_is_granted_its_images_repository_and_its_mounts(lab):
    """Only the chain is run, since a whole run would ask the real registry."""
    lab.spec("""
        name: job
        resources: {cloud: gcp, project: lab}
        container: us-docker.pkg.dev/images/ml/trainer:1
        mounts: {/data: gs://corpus, /out: {url: gs://results/a, writable: true}}
        run: "true"
    """)
    lab.python("""
        from ebbtide.infra.world import open_world
        from ebbtide.runs import start
        from ebbtide.spec import load
        from ebbtide.tests.support.provisioning import provision

        run = start.begin(open_world(True), load("ebbtide.yaml"), start.Options())
        provision(run)
        run.release()
    """)

    found = lab.left()

    (machine,), (grant,) = of_type(found, "Instance"), of_type(found, "RepositoryIamMember")
    assert grant == {
        "project": "images",
        "location": "us",
        "repository": "ml",
        "role": "roles/artifactregistry.reader",
        "member": f"serviceAccount:{machine['serviceAccount']['email']}",
    }
    assert {(m["bucket"], m["role"]) for m in of_type(found, "BucketIAMMember")} == {
        ("corpus", "roles/storage.objectViewer"),
        ("results", "roles/storage.objectUser"),
    }
    assert validate(found) == []
    lab.ebbtide("down", "job")
    assert traces(lab) == []
