import pickle

import pytest

from ebbtide.spec import GcpResources, SpecError, TrainSpec, inspect, load, verify

GCP = "cloud: gcp, project: p"
OCI = "cloud: oci, compartment: c"
DATABRICKS = "cloud: databricks, instance_type: i3.xlarge"


def test_every_fault_is_reported_at_once_with_its_line(write, faults, tmp_path):
    path = write("""
        name: job
        resources:
          cloud: gcp
          project: p
          instance_type: e2-highcpu-8
          accelerators: V100:1
          regoins: [us-central1]
          disk_size: big
        workdir: absent
        outputs: [results, ../up]
        run: a
        run: b
    """)
    assert faults(path) == [
        "spec.yaml:6  resources.accelerators: e2-highcpu-8 takes no GPU. "
        "For a V100, use n1-highcpu-8.",
        "spec.yaml:7  resources.regoins: unknown key. Did you mean regions?",
        "spec.yaml:8  resources.disk_size: 'big' is not a size. Write it like 500MB or 2GB.",
        f"spec.yaml:9  workdir: {tmp_path}/absent does not exist. "
        "Create it, or correct the path, which starts from the spec's folder.",
        "spec.yaml:10  outputs[1]: '../up' leaves the workdir. "
        "Use a path inside it, such as results.",
        "spec.yaml:12  run: duplicate key, first given on line 11. Keep one.",
    ]


def test_a_faulty_entry_does_not_hide_or_renumber_the_next(write, faults):
    path = write("""
        name: job
        run: x
        labels: {Team: a}
        resources:
          - cloud: aws
          - {cloud: oci, compartment: c, accelerators: A10:3}
    """)
    first, second = faults(path)
    assert first.startswith("spec.yaml:5  resources[0].cloud: 'aws' is not a choice")
    assert second.startswith("spec.yaml:6  resources[1].accelerators: no OCI machine takes 3")


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("container: {image: X/y}", "container.image: 'X/y' is not an image's name"),
        ("accelerators: L4:1", "It belongs under resources"),
        ("file_mounts: {}", "Did you mean inputs?"),
        ("misspelt:", "misspelt: unknown key"),
        ("kind: training", "Did you mean train?"),
        ("outputs: [/etc]", "leaves the workdir"),
        ("outputs: [a/../..]", "leaves the workdir"),
        ("checkpoints: .", "the whole workdir"),
        ("inputs: {../data: gs://b/x}", "leaves the workdir"),
        ("inputs: {data: spec.yml}", "Did you mean spec.yaml?"),
        ("inputs: {data: 'https://example.com/x'}", "https:// is not supported"),
        ("storage: gs:/bucket", "lacks a slash"),
        ("storage: oci://bucket/runs", "oci://BUCKET@NAMESPACE"),
        ("workdir: code.tar.gz", "does not exist"),
        ("storage: spec.yaml", "is a file"),
        ("workdir: https://example.com/repo.git", "write {url: GIT_URL"),
        ("workdir: {url: x, rev: main}", "workdir.rev: unknown key"),
        ("num_nodes: 65", "over the limit of 64"),
        ("num_nodes: 1.5", "not a whole number"),
        ("max_cost: 1,5", "not a number"),
        ("max_cost: nan", "not a number"),
        ("max_duration: 90", "90 has no unit"),
        ("max_duration: 1:30", "could mean hours or minutes"),
        ("grace: forever", "must end"),
        ("teardown: never", "Add keep_for"),
        ("teardown: never\nkeep_for: soon", "not a duration"),
        ("envs: {A-B: 1}", "not a variable's name"),
        ("envs: {NODE_RANK: 1}", "sets NODE_RANK for the job itself"),
        ("envs: {A: [1]}", "a list is not text"),
        ("envs: {A: 1}\nsecrets: [A]", "in secrets too"),
        ("labels: {ebbtide-run: x}", "reserved"),
        ("labels: {team: Vision}", "GCP refuses the value 'Vision'"),
        ("labels: {1st: a}", "GCP refuses this key"),
        ("schedule: '0 25 * * *'", "not a valid hour"),
        ("schedule: {cron: daily}", "not five fields"),
        ("schedule: {cron: '0 2 * * *', timezone: Europe/Berln}", "Did you mean Europe/Berlin?"),
        ("scale_on: [{event: e, min: 2}]", "nothing here can scale"),
    ],
)
def test_one_mistake_gives_one_fault(job, faults, extra, expected):
    (fault,) = faults(job(extra))
    assert expected in fault
    assert fault.startswith(("spec.yaml:4  ", "spec.yaml:5  "))


@pytest.mark.parametrize(
    ("resources", "extra", "expected"),
    [
        ("project: p", "", "resources.cloud: this is missing"),
        ("cloud: gcp", "", "resources.project: this is missing"),
        (f"{GCP}, regions: [us-central1-a]", "", "zones go in zones"),
        (f"{GCP}, regions: us-east4, zones: us-west1-a", "", "in none of the regions"),
        (f"{GCP}, disk_size: 50", "", "Use 100 to"),
        (f"{GCP}, network: {{private: true}}", "", "Set ssh_from"),
        (f"{GCP}, network: {{private: true, ssh_from: 10.1.2.3/8}}", "", "10.1.2.3/32 or"),
        (f"{GCP}, startup_script: boot.sh", "", "boot.sh was not read"),
        (f"{GCP}, accelerators: H100:1, use_spot: maybe", "", "not true or false"),
        (f"{GCP}, instance_type: z9-huge", "max_cost: 5", "no price is known for z9-huge"),
        (DATABRICKS, "max_cost: 5", "no price is known for i3.xlarge"),
        (OCI, "labels: {a.b: c}", "OCI refuses this key"),
        (OCI, f"labels: {dict.fromkeys('abcdefgh', 1)}", "Keep 7 at most"),
        (f"{OCI}, autoscale: {{min: 3, max: 2}}", "", "3 is above max"),
        (f"{OCI}, autoscale: {{max: 2, initial: 3}}", "", "outside min and max"),
        (f"{OCI}, autoscale: {{max: 2, cooldown: 1m}}", "", "Use 5m or more"),
        (f"{OCI}, autoscale: {{max: 2, scale_in_below: 80}}", "", "never settle"),
        (f"{OCI}, autoscale: {{max: 2, metric: custom, query: q}}", "", "needs a namespace"),
        (f"{OCI}, autoscale: {{max: 2}}, use_spot: true", "", "no preemptible instances"),
        (f"{OCI}, autoscale: {{max: 2}}", "num_nodes: 2", "autoscale.min instead"),
        (f"{OCI}, autoscale: {{max: 2}}", "scale_on: {event: e, min: 3}", "autoscaler's max, 2"),
        (f"{DATABRICKS}, autoscale: {{max: 4}}, pool: {{max_capacity: 4}}", "", "Use 5 or more"),
        (f"{DATABRICKS}, volume: features", "", "catalog.schema.volume"),
        (DATABRICKS, "checkpoints: c", "EBBTIDE_VOLUME"),
        (DATABRICKS, "labels: {Creator: me}", "sets this tag itself"),
        (
            "cloud: databricks, instance_type: g5.xlarge, runtime: 17.3.x-cpu-ml-scala2.13",
            "",
            "g5.xlarge is a GPU node",
        ),
    ],
)
def test_what_a_cloud_would_refuse_is_refused(job, faults, resources, extra, expected):
    (fault,) = faults(job(extra, resources))
    assert expected in fault


@pytest.mark.parametrize("name", ["Job", "my_job", "1st", "job-", "a" * 41, "café"])
def test_a_name_that_a_cloud_would_refuse(job, faults, name):
    (fault,) = faults(job(), f"name={name}")
    assert "cannot name a cloud resource" in fault
    cure = fault.rpartition("such as ")[2].removesuffix(".")
    assert load(job(), [f"name={cure}"]).name == cure


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        (f"{DATABRICKS}, runtime: 7.3.x-cpu-ml-scala2.12", "past its end of support"),
        (f"{DATABRICKS}, pool: {{min_idle: 2}}", "keep billing"),
        (f"{GCP}, instance_type: z9-huge", "does not know z9-huge"),
        (f"{GCP}, accelerators: A100:1, regions: europe-west9", "no A100 in europe-west9"),
        (f"{GCP}, network: {{ssh_from: 0.0.0.0/0}}", "whole internet"),
    ],
)
def test_warnings_let_the_spec_pass(job, write, resources, expected):
    write("", "train.py")
    report = inspect(job(resources=resources))
    assert report.spec is not None
    assert any(expected in warning.message for warning in report.warnings)


@pytest.mark.parametrize(
    "extra",
    [
        "secrets: {TOKEN: hunter2}",
        "secrets: [TOKEN=hunter2]",
        "workdir: {url: 'https://me:hunter2@example.com/r.git'}",
    ],
)
def test_a_secret_pasted_into_the_spec_is_refused_and_not_repeated(job, faults, extra):
    (fault,) = faults(job(extra))
    assert "hunter2" not in fault


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("expose: public", "public needs allow_from"),
        ("allow_from: 10.0.0.0/8", "Set expose"),
        ("container: {cpus: 4}", "does not fit on a node"),
        ("container: {gpus: 1}", "does not fit on a node"),
        ("canary: {min_agreement: 95}", "Use 1 or less"),
        ("canary: {samples: spec.yaml}", "this is not JSON"),
        ("labels: {team: a-}", "Kubernetes refuses the value"),
        ("scale_on: [{event: e, min: 9}]", "above the autoscaler's max"),
    ],
)
def test_serving_faults(write, faults, extra, expected):
    head = "name: s\nkind: serve\nresources: {cloud: gke, project: p}\n"
    (fault,) = faults(write(head + "model: {name: m, path: 'gs://b/m'}\n" + extra))
    assert fault.startswith("spec.yaml:5  ") and expected in fault


def test_verify_checks_a_model_that_has_no_file():
    entry = GcpResources(project="p", instance_type="z9-huge")
    spec = TrainSpec(name="job", resources=[entry], run="x", workdir="absent")
    (warning,) = verify(spec, files=False)
    assert warning.field == "resources[0].instance_type"
    with pytest.raises(SpecError, match=r"^workdir: absent does not exist"):
        verify(spec)


def test_errors_survive_a_process_boundary(job):
    with pytest.raises(SpecError) as caught:
        load(job("a: 1\nb: 2"))
    for error in (caught.value, SpecError("plain")):
        assert pickle.loads(pickle.dumps(error)).faults == error.faults
    assert str(SpecError("plain")) == "plain"
