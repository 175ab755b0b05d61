"""Bad input is named, with exit 2, before anything is created."""

import pytest

from ebbtide.tests.support.lab import GCP, Lab

GOOD = f"name: job\nrun: 'true'\nresources: {GCP}\n"
MACHINE = "name: job\nrun: 'true'\nresources:\n  cloud: gcp\n  project: lab\n"


@pytest.fixture
def offline(tmp_path):
    return Lab(tmp_path)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (GOOD + "outptus: [a]", 4, "Did you mean outputs?"),
        (GOOD + "run: 'false'", 4, "line 2"),
        (MACHINE + "  instance_type: e2-highcpu-8\n  accelerators: V100:1", 7, "n1-highcpu-8"),
        (MACHINE + "  instance_type: g2-standard-4\n  accelerators: L4:2", 7, "g2-standard-24"),
        (GOOD + "workdir: nowhere", 4, "nowhere"),
        (GOOD + "outputs: [../up]", 4, "workdir"),
    ],
)
def test_check_names_the_file_line_cause_and_cure(offline, text, line, words):
    offline.spec(text, "train.yaml")
    refusal = offline.ebbtide("check", "train.yaml", code=2).stderr
    assert refusal.startswith(f"train.yaml:{line} ")
    assert words in refusal
    assert refusal.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", ".", "--set", "secrets=[NOT_SET_ANYWHERE]"], "NOT_SET_ANYWHERE is not set"),
        (["run", "missing.yaml"], "missing.yaml"),
        (["status", "nobody"], "No run has the id or name 'nobody'"),
        (["scale", "job", "--min", "2"], "Nothing named 'job' is running"),
        (["cost", "--since", "7"], "no unit"),
        (["init", "digitz"], "Did you mean digits?"),
    ],
)
def test_a_refusal_starts_no_server_and_is_json_too(offline, arguments, words):
    offline.spec(GOOD)
    refused = offline.ebbtide(*arguments, "--json", code=2)
    assert words in refused.stderr
    assert words in refused.json["error"]
    assert offline.processes() == []


def test_storage_that_cannot_be_written_is_refused_before_a_run_begins(lab):
    lab.write("file", "")
    refused = lab.ebbtide("run", lab.spec(GOOD + "storage: file/runs"), code=2)
    assert "storage" in refused.stderr
    assert (lab.ebbtide("status", "--json").json, lab.sim.calls()) == ([], [])
