"""The check against the real Terraform providers can fail, and only where it should."""

import pytest

from ebbtide.tests.support.terraform import validate


def resource(type, name, **inputs):
    return {"type": type, "name": name, "inputs": inputs}


def gcp_vm(name, **changes):
    inputs = {
        "machineType": "g2-standard-4",
        "zone": "us-central1-a",
        "bootDisk": {"initializeParams": {"image": "debian-12", "size": 100}},
        "networkInterfaces": [{"subnetwork": "main", "accessConfigs": [{}]}],
        "guestAccelerators": [{"type": "nvidia-l4", "count": 1}],
        "metadata": {"startup-script": "echo ${HOME} %{x}"},
    }
    return {
        "type": "gcp:compute/instance:Instance",
        "name": name,
        "inputs": {"name": name} | inputs | changes,
    }


def oci_vm(name, source_type="image", **changes):
    return resource(
        "oci:Core/instance:Instance",
        name,
        availabilityDomain="Uocm:PHX-AD-1",
        compartmentId="ocid1.compartment.oc1..a",
        shape="VM.GPU.A10.1",
        sourceDetails={"sourceType": source_type, "sourceId": "ocid1.image.oc1..a"},
        **changes,
    )


def test_planted_mistakes_are_found_and_sound_inputs_pass():
    member = {"role": "roles/viewer", "member": "serviceAccount:a@p.iam.gserviceaccount.com"}
    sound = [
        gcp_vm("sound"),
        oci_vm("sound"),
        resource("gcp:serviceaccount/account:Account", "sound", accountId="ebb-account"),
        resource("gcp:projects/iAMMember:IAMMember", "sound", project="my-project", **member),
        resource("gcp:storage/bucketIAMMember:BucketIAMMember", "sound", bucket="b", **member),
        resource("gcp:container/nodePool:NodePool", "sound", cluster="c", nodeCount=1),
    ]
    planted = {
        "NOWHERE": gcp_vm("gcp-enum", desiredStatus="NOWHERE"),
        "floppy": oci_vm("oci-enum", source_type="floppy"),
        "shapeConfig.cores": oci_vm("misnamed", shapeConfig={"cores": 2}),
        "vcn_id": resource("oci:Core/routeTable:RouteTable", "incomplete", compartmentId="c"),
        "no such resource type": resource("oci:Core/computeInstance:ComputeInstance", "x", a=1),
    }

    faults = validate([*sound, *planted.values()])

    assert len(faults) == len(planted), faults
    for phrase, bad in planted.items():
        title = f"{bad['type']} {bad['name']}:"
        assert any(fault.startswith(title) and phrase in fault for fault in faults), faults


def test_an_empty_listing_is_not_a_pass():
    with pytest.raises(ValueError, match="no gcp or oci resource"):
        validate([resource("databricks:index/cluster:Cluster", "other", numWorkers=1)])
