"""`container`, `python`, `mounts`, `links`, `env_file`, optional secrets and `compat`."""

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from ebbtide.jobs.workdir.contents import scan
from ebbtide.runs.lifecycle.secrets import read_secrets, require_variables
from ebbtide.spec import SpecError, inspect, load
from ebbtide.spec.loading.env_files import job_variables
from ebbtide.spec.models.container import Image

DIGEST = f"sha256:{'a' * 64}"


@pytest.mark.parametrize(
    ("typed", "full"),
    [
        ("ubuntu", "docker.io/library/ubuntu:latest"),
        ("docker:24", "docker.io/library/docker:24"),
        ("docker:pytorch/pytorch:2.5", "docker.io/pytorch/pytorch:2.5"),
        ("docker://index.docker.io/python:3.12", "docker.io/library/python:3.12"),
        ("https://ghcr.io/org/tool", "ghcr.io/org/tool:latest"),
        ("localhost:5000/a/b", "localhost:5000/a/b:latest"),
        (f"nvcr.io/nvidia/pytorch:25.01@{DIGEST}", f"nvcr.io/nvidia/pytorch@{DIGEST}"),
    ],
)
def test_an_images_name_is_read_as_docker_reads_it(job, typed, full):
    assert str(load(job(f"container: {typed}")).container.parsed) == full


@seed(16)
@given(st.text("ab1./:-_@A ", max_size=24))
def test_a_name_is_refused_or_means_the_same_when_written_out(name):
    try:
        image = Image.parse(name)
    except ValueError:
        return
    assert Image.parse(str(image)) == image and not str(image).startswith("-")


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("container: --privileged", "is not an image's name"),
        ("container: {image: a, login: {username: u, password: hunter2!}}", "never goes in a spec"),
        ("container: a\npython: '3.12'", "a container brings its own Python"),
        ("python: 2.7", "is not a version of Python"),
        ("mounts: {/data: ./local}", "only a bucket can be mounted"),
        ("mounts: {gs://b: /data}", "is not a path on the machine"),
        ("mounts: {/usr: gs://b}", "cannot run with /usr replaced"),
        ("mounts: {'~': gs://b}", "cannot run with ~ replaced"),
        ("mounts: {/a/../etc: gs://b}", "leave out `..`"),
        ("mounts: {$HOME/data: gs://b}", "Write it plainly"),
        ("mounts: {/data: gs://b, /data/more: gs://c}", "this lies in /data"),
        ("mounts: {out: gs://b}\noutputs: [out/model]", "overlaps the mount at out"),
        ("mounts: {ckpt/b: gs://b}\ncheckpoints: ckpt", "overlaps the mount at ckpt/b"),
        ("mounts: {/data: {url: gs://b, writeable: true}}", "Did you mean writable?"),
        ("links: {data: other}", "is in the workdir already"),
        ("links: {/data: ../up}", "leaves the workdir"),
        ("env_file: .env", ".env does not exist"),
        ("required_envs: [A]\nsecrets: [A]", "is in secrets too"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(job, faults, extra, expected):
    found = "\n".join(faults(job(extra)))

    assert expected in found and "hunter2" not in found


def test_databricks_refuses_what_only_machines_have(job, faults):
    spec = job("container: a\nmounts: {/d: gs://b}", "cloud: databricks, instance_type: i3.xlarge")

    assert [f for f in faults(spec) if "Databricks does not take this" in f] == faults(spec)


def test_python_stays_as_typed_and_a_mount_can_be_overridden(job):
    spec = job("python: 3.10\nmounts: {~/.cache/hf/: gs://b/hf}\ncontainer:")
    loaded = load(spec, ["mounts.~/.cache/x=gs://c", "mounts.~/.cache/x.writable=true"])

    assert loaded.python == "3.10"
    assert {path: each.writable for path, each in loaded.mounts.items()} == {
        "~/.cache/hf": False,
        "~/.cache/x": True,
    }


def test_nvidias_user_name_draws_no_warning(job, monkeypatch):
    monkeypatch.setenv("NGC_KEY", "made-up")
    login = "login: {username: $oauthtoken, password: NGC_KEY}"

    assert inspect(job(f"container: {{image: nvcr.io/nvidia/pytorch, {login}}}")).warnings == []


def test_an_env_file_gives_variables_and_secrets_and_is_neither_stored_nor_uploaded(job, write):
    write(
        b"\xef\xbb\xbfexport LR=3e-4\r\nEPOCHS=1\r\nHF_TOKEN='hf_made up'\r\nDB_PASSWORD=pw\r\n",
        ".env",
    )
    report = inspect(job("env_file: .env\nenvs: {EPOCHS: 2}\nsecrets: [HF_TOKEN]"))
    spec = report.spec

    assert job_variables(spec) == {"LR": "3e-4", "EPOCHS": "2", "DB_PASSWORD": "pw"}
    assert read_secrets(spec, None, strict=True) == {"HF_TOKEN": "hf_made up"}
    assert "3e-4" not in spec.model_dump_json() and scan(spec).files == ["spec.yaml"]
    assert [w.message.partition(",")[0] for w in report.warnings] == [
        "DB_PASSWORD looks like a secret"
    ]


def test_an_optional_secret_may_be_missing(job, monkeypatch):
    report = inspect(
        job("secrets: {WANDB_API_KEY: {optional: true}, B: {block: b, optional: true}}")
    )

    assert report.warnings == [] and read_secrets(report.spec, lambda _: None, strict=True) == {}
    monkeypatch.setenv("WANDB_API_KEY", "made-up")
    assert read_secrets(report.spec, None, strict=True) == {"WANDB_API_KEY": "made-up"}


def test_a_required_variable_passes_check_and_stops_a_run(job, monkeypatch):
    report = inspect(job("required_envs: [MODEL_ID]"))

    assert "MODEL_ID is not set here" in str(report.warnings[0])
    with pytest.raises(SpecError, match="Pass --env MODEL_ID=VALUE"):
        require_variables(report.spec)
    monkeypatch.setenv("MODEL_ID", "small")
    assert job_variables(report.spec) == {"MODEL_ID": "small"}


def test_another_tools_variables_draw_a_warning_without_compat(job):
    def warnings(extra, run):
        return [each.message for each in inspect(job(extra, run=run)).warnings]

    assert warnings("", "echo $SKYPILOT_NODE_RANK") == [
        "SKYPILOT_NODE_RANK is SkyPilot's, and is empty here. Add compat: skypilot."
    ]
    assert warnings("compat: skypilot", "echo $SKYPILOT_NODE_RANK") == []
    assert "Add compat: dstack" in warnings("compat: skypilot", "echo ${DSTACK_NODES_NUM}")[0]
    assert "has no equal" in warnings("compat: dstack", "cat $DSTACK_MPI_HOSTFILE")[0]
