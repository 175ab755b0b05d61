"""Lists of GPUs, GPUs by memory, `use_spot: auto`, and what `config.yaml` supplies."""

import json
from pathlib import Path

import pytest

from ebbtide.runs.lifecycle.failover import CandidateIterator
from ebbtide.spec import SpecError, TrainSpec, catalog, from_dict, inspect, load
from ebbtide.spec.catalog.listing import gpu_machines

BOTH = """
clouds:
  gcp: {project: team, regions: [us-central1], network: {via: iap}}
  oci: {compartment: ocid1.compartment.oc1..team}
"""


@pytest.fixture
def config(write):
    return lambda text=BOTH: write(text, "home/config.yaml")


def machines(spec):
    return [(e.cloud, e.accelerators, e.use_spot) for e in spec.resources]


def prices(spec):
    return [catalog.offers(entry)[0].usd_hour for entry in spec.resources]


def test_memory_stands_for_every_gpu_that_has_as_much_on_each_cloud_cheapest_first(config, job):
    config()

    report = inspect(job(resources="accelerators: '24GB:1'"))

    found = [(cloud, gpus) for cloud, gpus, _ in machines(report.spec)]
    assert found[:4] == [
        ("gcp", "L4:1"),
        ("oci", "A10:1"),
        ("gcp", "A100:1"),
        ("gcp", "RTX-PRO-6000:1"),
    ]
    assert ("gcp", "H100:1") not in found  # it is not sold on demand
    assert prices(report.spec) == sorted(prices(report.spec))
    assert report.order_reasons == [
        ["GPUs of 24 GB or more, cheapest first", "the cheaper of gcp and oci first"]
    ]


@pytest.mark.parametrize(
    "gpus", ["[A100:8, H100:8]", "['a100:8', {H100: 8}]", "{A100: 8, H100: 8}", "'A100:8, H100:8'"]
)
def test_a_list_keeps_its_order_and_auto_puts_all_spot_first(job, gpus):
    spec = load(job(resources=f"cloud: gcp, project: p, use_spot: auto, accelerators: {gpus}"))

    assert machines(spec) == [
        ("gcp", "A100:8", True),
        ("gcp", "H100:8", True),
        ("gcp", "A100:8", False),
        ("gcp", "H100:8", False),
    ]


def test_auto_leaves_out_spot_where_there_is_none(job):
    oci = "cloud: oci, compartment: c, use_spot: auto"

    assert machines(load(job(resources=f"{oci}, accelerators: A10"))) == [("oci", "A10:1", False)]
    pool = load(job(resources=f"{oci}, accelerators: V100, autoscale: {{max: 2}}"))
    assert machines(pool) == [("oci", "V100:1", False)]


def test_a_form_or_python_may_leave_the_same_choices():
    entry = {"cloud": "gcp", "project": "p", "accelerators": "80GB:8", "use_spot": "auto"}

    spec = TrainSpec.model_validate({"name": "job", "run": "true", "resources": entry})

    assert all(prices(spec))
    assert {("gcp", "A100-80GB:8", True), ("gcp", "H100:8", False)} < set(machines(spec))
    assert [entry.use_spot for entry in spec.resources[:: len(spec.resources) - 1]] == [True, False]


def test_order_cheapest_sorts_entries_and_their_regions(write):
    class Cloud:
        offers = staticmethod(catalog.offers)
        account = staticmethod(lambda entry: "")

    text = """
    name: job
    run: "true"
    resources:
      - {cloud: gcp, project: p, instance_type: unheard-of}
      - {cloud: oci, compartment: c, accelerators: A10}
      - {cloud: gcp, project: p, accelerators: L4, regions: [europe-west2, us-central1]}
    """

    def order(*overrides):
        found = CandidateIterator(load(write(text), overrides), lambda _: Cloud, lambda *_: [None])
        return [(each.entry, each.location) for each in found]

    written = [(0, "us-central1"), (1, "us-ashburn-1"), (2, "europe-west2"), (2, "us-central1")]
    assert order() == written
    assert order("order=cheapest") == written[::-1]


def test_an_entry_takes_from_the_config_only_what_it_leaves_out(config, job):
    config()

    (entry,) = load(
        job(resources="cloud: gcp, zones: [us-east4-a], network: {subnet: s}")
    ).resources

    assert (entry.project, entry.regions, entry.zones) == ("team", [], ["us-east4-a"])
    assert (entry.network.via, entry.network.subnet) == ("iap", "s")
    assert load(job(resources="project: own")).resources[0].project == "own"


def test_a_spec_needs_no_resources_once_there_is_a_config(config, write):
    config()

    assert {e.cloud for e in load(write("name: job\nrun: 'true'")).resources} == {"gcp", "oci"}


@pytest.mark.parametrize("later", ["clouds: {gcp: {project: other, reservation: r}}", "]["])
def test_a_stored_spec_is_not_changed_or_broken_by_a_later_config(config, job, later):
    config("clouds: {gcp: {project: team}}")
    spec = load(job(resources="accelerators: 24GB"))

    config(later)

    assert from_dict(json.loads(spec.model_dump_json())) == spec


def test_a_fault_is_reported_once_at_the_entry_as_it_was_written(config, write, faults):
    config()
    text = """
    name: job
    run: "true"
    resources:
      - accelerators: 24GB:1
      - accelerators: [L4, A10]
        disk_size: 20
      - accelerators: 900GB:1
      - accelerators: [H1000]
    """

    found = faults(write(text))

    assert [fault.partition(":")[2].partition(":")[0] for fault in found] == [
        "6  resources[1].disk_size",
        "6  resources[1].disk_size",  # one for each cloud's limit
        "7  resources[2].accelerators",
        "8  resources[3].accelerators",
    ]
    assert "Did you mean H100?" in found[-1]


def test_a_listed_gpu_that_no_machine_has_draws_a_warning(job):
    report = inspect(job(resources="cloud: gcp, project: p, accelerators: [L4, A10]"))

    assert machines(report.spec) == [("gcp", "L4:1", False)]
    assert "no machine here has A10, so it is left out" in str(report.warnings[0])


def test_with_no_config_and_no_cloud_the_message_says_where_to_write_one(job, faults):
    (fault,) = faults(job(resources="accelerators: '24GB:1'"))

    assert f"list your clouds in {Path('home/config.yaml').absolute()}" in fault


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gcp: {project: p}", ":1  gcp: unknown key. It belongs under clouds."),
        ("clouds:\n  gpc: {}", ":2  clouds.gpc: unknown cloud."),
        (
            "clouds:\n  gcp:\n    projet: p",
            ":3  clouds.gcp.projet: unknown key. Did you mean project?",
        ),
        ("clouds:\n  gcp: {regions: [us-central1-a]}", "is not a GCP region"),
        ("clouds:\n  gcp: my-project", "this is not a mapping"),
        ("clouds: [gcp]", "this is not a mapping"),
        ("- gcp", "this is no config"),
    ],
)
def test_a_faulty_config_is_named_with_its_line(config, job, faults, text, expected):
    config(text)

    (fault,) = faults(job())

    assert "config.yaml" in fault and expected in fault


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(config, job, monkeypatch, write, encoding):
    config()
    clean = load(job(resources="accelerators: L4"))
    saved = write(BOTH.replace("\n", "\r\n").encode(encoding), "team.yaml")
    config("")
    monkeypatch.setenv("EBBTIDE_CONFIG", str(saved))

    assert load(job(resources="accelerators: L4")) == clean


def test_a_config_that_is_named_must_exist(job, faults, monkeypatch):
    monkeypatch.setenv("EBBTIDE_CONFIG", "absent.yaml")

    assert "absent.yaml  there is no such file" in faults(job())[0]


def test_gpus_lists_what_a_spec_would_get_cheapest_first(job):
    rows = gpu_machines(None, {})
    (l4,) = gpu_machines("l4:1", {"gcp": ["us-east4"]})

    known = [row["usd_hour"] or row["usd_hour_spot"] for row in rows if row["usd_hour"]]
    assert known == sorted(known) and {row["cloud"] for row in rows} == {"gcp", "oci"}
    spec = load(job(resources="cloud: gcp, project: p, accelerators: L4, regions: us-east4"))
    assert (l4["gpu_memory"], [l4["usd_hour"]]) == (24, prices(spec))
    assert l4["usd_hour_spot"] < l4["usd_hour"]
    assert {row["gpu"] for row in gpu_machines("A100", None)} == {"A100", "A100-80GB"}
    assert {(r["gpu_memory"] >= 80, r["gpu_count"]) for r in gpu_machines("80GB:8", {})} == {
        (True, 8)
    }
    with pytest.raises(SpecError, match="Did you mean H100"):
        gpu_machines("H1000", {})


def test_the_configuration_takes_auto_in_any_case_as_a_spec_does(job, write):
    write("clouds: {gcp: {use_spot: Auto}}", "home/config.yaml")
    spec = load(job(resources="cloud: gcp, project: p, accelerators: L4"))
    assert machines(spec) == [("gcp", "L4:1", True), ("gcp", "L4:1", False)]
