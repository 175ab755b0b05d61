import pytest

from ebbtide.spec import (
    DatabricksResources,
    GcpResources,
    GkeResources,
    KubernetesResources,
    OciResources,
    SpecError,
)
from ebbtide.spec.catalog import offers, prices_date


def gcp(**fields):
    return offers(GcpResources(project="p", **fields))


def oci(**fields):
    return offers(OciResources(compartment="c", **fields))


@pytest.mark.parametrize(
    ("cloud", "fields", "machine", "usd_hour"),
    [
        (gcp, {}, "e2-standard-2", 0.067),
        (gcp, {"cpus": 8}, "e2-standard-8", 0.268),
        (gcp, {"cpus": "32+"}, "e2-standard-32", 1.072),
        (gcp, {"cpus": 8, "memory": 8}, "e2-highcpu-8", 0.198),
        (gcp, {"memory": "256GB"}, "n2-highmem-32", 2.096),
        (gcp, {"accelerators": "L4:1"}, "g2-standard-4", 0.707),
        (gcp, {"accelerators": "L4:1", "use_spot": True}, "g2-standard-4", 0.397),
        (gcp, {"accelerators": "L4:1", "cpus": 20}, "g2-standard-32", 1.734),
        (gcp, {"accelerators": "L4:2"}, "g2-standard-24", 2.001),
        (gcp, {"accelerators": "V100:1", "cpus": 8}, "n1-standard-8", 2.86),
        (gcp, {"accelerators": "A100:16"}, "a2-megagpu-16g", 55.74),
        (gcp, {"accelerators": "H200:8", "use_spot": True}, "a3-ultragpu-8g", None),
        (
            gcp,
            {"instance_type": "n1-custom-4-8192", "accelerators": "T4"},
            "n1-custom-4-8192",
            None,
        ),
        (gcp, {"instance_type": "z9-huge", "price_per_hour": 3}, "z9-huge", 3),
        (gcp, {"regions": ["moon-base1"]}, "e2-standard-2", None),
        (oci, {"accelerators": "a10"}, "VM.GPU.A10.1", 2),
        (oci, {"accelerators": "V100:2", "use_spot": True}, "VM.GPU3.2", 2.95),
        (oci, {"instance_type": "bm.gpu4.8"}, "BM.GPU4.8", 24.4),
        (oci, {"cpus": 7}, "VM.Standard.E4.Flex", 0.148),
        (oci, {"instance_type": "VM.Standard.E5.Flex"}, "VM.Standard.E5.Flex", None),
    ],
)
def test_machine_and_price(cloud, fields, machine, usd_hour):
    (offer,) = cloud(**fields)
    assert (offer.machine, offer.usd_hour) == (machine, pytest.approx(usd_hour, abs=1e-3))


@pytest.mark.parametrize(
    ("cloud", "fields", "expected"),
    [
        (gcp, {"accelerators": "L4:3"}, "Use 1, 2, 4 or 8"),
        (gcp, {"accelerators": "L4:2", "instance_type": "g2-standard-32"}, "use g2-standard-24"),
        (gcp, {"accelerators": "L4", "instance_type": "n1-standard-8"}, "an L4, use g2-standard-8"),
        (gcp, {"accelerators": "T4:3", "instance_type": "n1-standard-8"}, "Use 1, 2 or 4"),
        (gcp, {"accelerators": "V100", "instance_type": "n1-standard-16"}, "allows 12 vCPUs"),
        (gcp, {"accelerators": "T4", "instance_type": "c3-standard-8"}, "takes no GPU"),
        (gcp, {"accelerators": "V100", "cpus": 16}, "the largest GCP machine"),
        (gcp, {"accelerators": "P100"}, "shut the P100 down"),
        (gcp, {"accelerators": "H100"}, "Add use_spot"),
        (gcp, {"accelerators": "A10"}, "has no A10 on GCP"),
        (gcp, {"instance_type": "e2-standard-2", "cpus": 8}, "Remove cpus or instance_type"),
        (oci, {"accelerators": "A10", "use_spot": True}, "cannot be preemptible"),
        (oci, {"accelerators": "A10", "instance_type": "VM.Standard.E4.Flex"}, "use VM.GPU.A10.1"),
        (oci, {"cpus": 200}, "128 vCPUs"),
    ],
)
def test_a_request_that_no_machine_meets(cloud, fields, expected):
    with pytest.raises(SpecError, match=expected):
        cloud(**fields)


def test_only_n1_has_its_gpus_attached():
    (t4,), (l4,) = gcp(accelerators="T4:2"), gcp(instance_type="g2-standard-24")
    assert (t4.gpu_type, t4.gpu_count, t4.gpu_attached) == ("nvidia-tesla-t4", 2, True)
    assert (l4.gpu_type, l4.gpu_count, l4.gpu_attached) == ("nvidia-l4", 2, False)


def test_regions_keep_the_users_order():
    found = gcp(zones=["us-west1-b", "europe-west4-a", "us-west1-a"])
    assert [(offer.region, offer.zones) for offer in found] == [
        ("us-west1", ("us-west1-b", "us-west1-a")),
        ("europe-west4", ("europe-west4-a",)),
    ]
    assert found[0].usd_hour < found[1].usd_hour
    (zonal,) = offers(GkeResources(project="p", location="us-east4-c"))
    assert (zonal.region, zonal.zones) == ("us-east4", ("us-east4-c",))


def test_clouds_without_prices():
    assert offers(DatabricksResources(instance_type="i3.xlarge"))[0].usd_hour is None
    assert [offer.usd_hour for offer in offers(KubernetesResources())] == [0]
    assert prices_date("databricks") is None and prices_date("gke") == prices_date("gcp")


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_the_users_file_adds_machines_and_prices(write, delimiter):
    table = """
        cloud,machine,region,cpus,memory,gpu,gpu_count,usd_hour,usd_hour_spot
        gcp,g2-standard-4,,,,,,0.6,
        gcp,g2-standard-4,us-east4,,,,,0.5,
        gcp,n1-standard-4,,,,,,0.01,

        oci,BM.GPU.B200.8,,256,4096,B200,8,112,
        oci,VM.GPU.A10.1,,,,,,,1
        databricks,i3.xlarge,,,,,,0.86,
    """
    write(table.replace(",", delimiter), "home/catalog.csv")
    found = gcp(accelerators="L4", regions=["us-east4", "us-west1"])
    assert [offer.usd_hour for offer in found] == [0.5, 0.6]
    assert gcp(accelerators="L4", price_per_hour=9)[0].usd_hour == 9
    assert gcp(accelerators="T4")[0].usd_hour == pytest.approx(0.54, abs=1e-3)
    assert oci(accelerators="B200:8")[0].machine == "BM.GPU.B200.8"
    assert oci(accelerators="A10", use_spot=True)[0].usd_hour == 1
    assert offers(DatabricksResources(instance_type="i3.xlarge"))[0].usd_hour == 0.86


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("cloud,machine,usd_hours", ":1  there is no column 'usd_hours'. Did you mean usd_hour?"),
        ("cloud,machine,usd_hour\ngcp,m,0", ":2  usd_hour is '0'"),
        ("cloud,machine,usd_hour\ngcp,m,1,5", ":2  this row has more cells"),
        ("cloud,machine,usd_hour,spot price", ":1  there is no column 'spot_price'. Did you mean"),
        ("cloud,machine,usd_hour,usd_hour", ":1  the column usd_hour is there twice"),
        ("cloud;machine;cpus;memory\noci;m;8;4,096", ":2  memory is 4,096, which could be 4096"),
        ("cloud;machine;cpus;memory\noci;m;8;4.096", ":2  memory is 4.096, which could be 4096"),
        ("cloud,machine\naws,m", ":2  a row needs"),
    ],
)
def test_a_bad_catalog_file_fails_check(job, write, faults, table, expected):
    write(table, "home/catalog.csv")
    (fault,) = faults(job())
    assert f"catalog.csv{expected}" in fault


@pytest.mark.parametrize(
    "table",
    [
        "cloud,machine,notes,usd_hour\ngcp,g2-standard-4,our discount,1.125",
        "cloud;machine;usd_hour\ngcp;g2-standard-4;1,125",
        "sep=;\nOur cloud prices, 2026\n\nCloud;Machine;USD hour\ngcp;g2-standard-4;1,125",
    ],
)
def test_a_catalog_as_a_spreadsheet_saves_it(write, table):
    write(table.encode("utf-16"), "home/catalog.csv")
    assert gcp(accelerators="L4")[0].usd_hour == 1.125
