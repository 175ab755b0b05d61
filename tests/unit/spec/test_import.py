"""Importing the task files of SkyPilot and dstack. These files were written for the tests."""

import contextlib
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from ebbtide.spec import SpecError, inspect
from ebbtide.spec.importing import import_file
from ebbtide.spec.loading.parse import parse

SKYPILOT = """
name: Tune_Llama
workdir: .
num_nodes: 2
resources:
  infra: gcp/us-central1
  accelerators: {A100-80GB: 8, H100: 8}
  memory: 64+
  disk_size: 512
  use_spot: true
  image_id: docker:team/trainer:7
  ports: [6006, 8000-8001]
  disk_tier: best
  labels: {team: vision, Owner: Someone}
envs:
  BUCKET: team-results
  MODEL_ID:
  HF_TOKEN: null
  WANDB_API_KEY: ""
  MAX_TOKEN: 512
  MASTER_PORT: 1234
  OPENAI_API_KEY: sk-pasted-by-mistake
  SKYPILOT_DOCKER_USERNAME: robot
  SKYPILOT_DOCKER_PASSWORD: pasted-password
  SKYPILOT_DOCKER_SERVER: registry.example.com
file_mounts:
  /data: gs://team-data/corpus
  /results: {name: "${BUCKET}", store: gcs, mode: MOUNT}
  ~/models: {source: s3://models/base, config: {mount: {read_only: true}}}
  ~/sky_workdir/extra.txt: notes.txt
  /other: r2://bucket
run: |
  torchrun --node_rank=$SKYPILOT_NODE_RANK train.py
  echo $SKYPILOT_CLUSTER_INFO
service: {readiness_probe: {path: /, headers: {Authorization: Bearer pasted-token}}}
"""
DSTACK = """
type: task
nodes: 2
image: team/trainer:7
registry_auth: {username: robot, password: "${{ secrets.registry }}"}
env:
  - HF_TOKEN
  - MODEL_ID
  - LR=3e-4
  - WANDB_API_KEY=${{ secrets.wandb }}
  - PATH=/opt/tools:${PATH}
repos: [".:/src"]
working_dir: /src
files: [notes.txt:/etc/notes.txt]
commands:
  - pip install trl
  - python train.py ${{ run.args }}
ports: [8080:6006]
resources: {gpu: "nvidia:A100:80GB:2..4", shm_size: 16GB, cpu: x86:8.., disk: 200GB..}
backends: [aws, gcp]
regions: [us-central1, eu-west-1]
spot_policy: auto
max_duration: 7200
stop_criteria: master-done
retry: {on_events: [no-capacity, error], duration: 3h}
utilization_policy: {min_gpu_utilization: 10, time_window: 30m}
volumes: [team-volume:/checkpoints]
max_price: 4
"""


@pytest.fixture
def imported(write):
    """Imports a file, and returns the spec, which passes `check`, and the notes."""
    write("clouds: {gcp: {project: team}, oci: {compartment: team}}", "home/config.yaml")
    write("notes", "notes.txt")

    def imported(text):
        found = import_file(write(text, "task.yaml"))
        report = inspect(write(found.text))
        assert report.faults == []
        comments = " ".join(found.text.replace("#", "").split())
        assert all(" ".join(note.message.split()) in comments for note in found.notes)
        assert "pasted" not in found.text
        return report.spec, "\n".join(map(str, found.notes))

    return imported


def test_a_skypilot_task(imported):
    spec, notes = imported(SKYPILOT)

    assert (spec.name, spec.compat, spec.num_nodes, spec.order) == (
        "tune-llama",
        "skypilot",
        2,
        "cheapest",
    )
    assert [(e.accelerators, e.regions, e.use_spot, e.disk_size) for e in spec.resources] == [
        ("A100-80GB:8", ["us-central1"], True, 512),
        ("H100:8", ["us-central1"], True, 512),
    ]
    assert spec.container.image == "registry.example.com/team/trainer:7"
    assert spec.container.login.password == "SKYPILOT_DOCKER_PASSWORD"
    assert (spec.envs, spec.required_envs) == (
        {"BUCKET": "team-results", "MAX_TOKEN": "512"},
        ["MODEL_ID"],
    )
    assert {name for name, source in spec.secrets.items() if not source.optional} == {
        "HF_TOKEN",
        "OPENAI_API_KEY",
    }
    assert {path: (m.url, m.writable) for path, m in spec.mounts.items()} == {
        "/results": ("gs://team-results", True),
        "~/models": ("s3://models/base", False),
    }
    assert spec.inputs == {
        spec.links["/data"]: "gs://team-data/corpus",
        "extra.txt": str(Path("notes.txt").absolute()),
    }
    assert (spec.ports, spec.labels) == ([6006, 8000, 8001], {"team": "vision"})
    assert spec.run.startswith("set +e +o pipefail")
    for dropped in (
        "task.yaml:12  resources.disk_tier: best is left out",
        "resources.labels.Owner",
        "MASTER_PORT is left out",
        "r2://bucket is left out",
        "SKYPILOT_CLUSTER_INFO has no equal",
        "service: {readiness_probe",
    ):
        assert dropped in notes


def test_a_dstack_task(imported):
    spec, notes = imported(DSTACK)

    assert [(e.cloud, e.accelerators, e.use_spot, e.cpus) for e in spec.resources] == [
        ("gcp", "A100-80GB:2", True, 8),
        ("gcp", "A100-80GB:2", False, 8),
    ]
    assert (spec.container.shm_size, spec.secrets["REGISTRY"].env) == (16, "registry")
    assert (spec.envs, spec.required_envs) == ({"LR": "3e-4"}, ["MODEL_ID"])
    assert spec.secrets["WANDB_API_KEY"].env == "wandb" and "HF_TOKEN" in spec.secrets
    assert spec.run.splitlines() == [
        'export PATH="/opt/tools:${PATH}"',
        "pip install trl",
        "python train.py ${RUN_ARGS-}",
    ]
    assert spec.links["/src"] == "." and spec.links["/etc/notes.txt"] in spec.inputs
    assert (spec.max_duration.seconds, spec.wait_for_capacity, spec.idle_timeout) == (
        7200,
        "3h",
        "30m",
    )
    assert (spec.finish_when, spec.ports) == ("rank0", [6006])
    for dropped in (
        "[aws]",
        "[eu-west-1]",
        "max_price: 4",
        "team-volume",
        "is not run again",
        "lower end",
    ):
        assert dropped in notes


@pytest.mark.parametrize(
    ("gpus", "first", "why"),
    [
        ("A10G:1", ("L4:1", False), "any GPU with as much memory"),
        ("H100:1", ("H100:1", True), "spot machines are allowed"),
        ("[RTX4090:1, A10:1]", ("A10:1", False), "[RTX4090:1] is left out"),
        ("nvidia:80GB+:8", ("A100-80GB:8", False), ""),
        ("H100-SXM:8", ("H100:8", False), ""),
    ],
)
def test_a_gpu_that_these_clouds_lack_is_replaced_with_a_note(imported, gpus, first, why):
    spec, notes = imported(f"resources:\n  accelerators: {gpus}\nrun: nvidia-smi")

    assert (spec.resources[0].accelerators, spec.resources[0].use_spot) == first
    assert why in notes and bool(why) == ("accelerators" in notes)


def test_a_gpu_of_another_maker_is_not_replaced(write):
    found = import_file(write("type: task\ncommands: [rocm-smi]\nresources: {gpu: MI300X}"))

    assert "accelerators: MI300X:1" in found.text and "no machine on gcp or oci fits" in found.text


def test_several_documents_become_a_pipeline(imported):
    spec, _ = imported("name: both\n---\nname: one\nrun: |\n  a\n  b\n---\nrun: c\nfoo: 1\n")

    assert (spec.name, [step.name for step in spec.steps]) == ("both", ["one", "task-2"])
    assert spec.steps[0].spec.run.endswith("\na\nb\n")


def test_a_dev_environment_is_a_kept_machine(imported):
    spec, notes = imported("type: dev-environment\nide: vscode\npython: '3.11'\ninit: [pip list]")

    assert (spec.teardown, spec.run, spec.setup, spec.python) == ("never", None, "pip list", "3.11")
    assert "It bills until" in notes and "ssh-config" in notes


@pytest.mark.parametrize("text", [SKYPILOT, DSTACK])
def test_a_file_saved_on_windows_gives_the_same_spec(write, text):
    clean = import_file(write(text)).text

    assert import_file(write(text.lstrip().replace("\n", "\r\n").encode("utf-16"))).text == clean


@pytest.mark.parametrize(("text", "tool"), [(SKYPILOT, "SkyPilot"), (DSTACK, "dstack")])
def test_check_points_to_import_and_never_at_a_file_that_exists(write, faults, text, tool):
    (fault,) = faults(write(text, "ebbtide.yaml"))

    assert f"this is a {tool} file" in fault and "import ebbtide.yaml > imported-1.yaml" in fault


def test_a_plain_skypilot_task_is_pointed_to_import_too(write, faults):
    assert "`ebbtide import` turns it" in faults(write("resources: {cpus: 4+}\nrun: ls"))[-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "this file is empty"),
        ("type: fleet\nnodes: 2", "a fleet is no job"),
        ("name: a\nrun: b\nresources: {cloud: gcp, project: p}", "an ebbtide spec already"),
        ("apiVersion: v1\nkind: Pod", "no task of SkyPilot or dstack"),
        ("run: [a, b]", ":1  run: this is not text"),
        ("run: a\nresources:\n  memory: lots", ":3  resources.memory: 'lots' is not a size"),
    ],
)
def test_another_file_is_refused_with_the_cause(write, text, expected):
    with pytest.raises(SpecError, match=expected):
        import_file(write(text))


def _places(value, place=()):
    yield place
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places(item, (*place, key))


_SCALARS = st.sampled_from(
    [None, "", "0", "x", "1..", "a:b:c", "..", "/", "#\n: x", " a\n\tb", "9" * 30]
)
_VALUES = (
    _SCALARS
    | st.lists(_SCALARS, max_size=2)
    | st.dictionaries(st.text("a:", max_size=2), _SCALARS, max_size=2)
)


@seed(16)
@settings(
    max_examples=300, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.sampled_from([SKYPILOT, DSTACK]), st.data())
def test_any_value_anywhere_gives_yaml_or_a_clear_refusal(write, text, data):
    task = parent = yaml.safe_load(text)
    *above, last = data.draw(st.sampled_from(list(_places(task))[1:]))
    for key in above:
        parent = parent[key]
    parent[last] = data.draw(_VALUES)

    with contextlib.suppress(SpecError):
        found = import_file(write(yaml.safe_dump(task).encode()))
        assert yaml.safe_load(found.text)["name"]


@seed(16)
@settings(deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("a #:|'\"\\\n\t é\x85-", min_size=1, max_size=20).filter(str.strip))
def test_a_script_arrives_as_it_was_written(write, script):
    task = yaml.safe_dump({"type": "task", "commands": ["true", script]})

    text = import_file(write(task.encode())).text

    assert parse(text, "").data["run"].rstrip("\n") == f"true\n{script}".rstrip("\n")
