"""The capacity report, which OCI gives only for the root compartment."""

from types import SimpleNamespace

from ebbtide.infra.oci.lookups import is_sold_out

ROOT = "ocid1.tenancy.oc1..root"


def test_the_report_is_asked_of_the_root_compartment():
    parents = {"ml": "research", "research": ROOT, ROOT: None}

    def call(service, operation, argument):
        if operation == "get_compartment":
            return SimpleNamespace(compartment_id=parents[argument])
        assert argument["compartmentId"] == ROOT
        full = SimpleNamespace(availability_status="OUT_OF_HOST_CAPACITY")
        return SimpleNamespace(shape_availabilities=[full])

    api = SimpleNamespace(place=SimpleNamespace(compartment="ml"), call=call)
    assert is_sold_out(api, "AD-1", "VM.GPU.A10.1", None)
