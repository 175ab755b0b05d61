"""`doctor`, against the simulator."""

from ebbtide.tests.support.clouds import write_job
from ebbtide.tests.support.lab import ROOT


def statuses(report):
    return {check["subject"]: check["status"] for check in report["checks"]}


def test_a_sound_set_up_passes_with_a_word_about_the_reaper(lab):
    report = lab.ebbtide("doctor", ROOT / "examples/pipeline", "--json").json
    found = statuses(report)
    assert {subject for subject, status in found.items() if status != "ok"} == {"reaper"}
    assert {"Pulumi", "Prefect", "Databricks credentials", "retrain-model storage"} <= set(found)
    assert any("quota" in subject for subject in found)

    lab.ebbtide("reap")
    shown = lab.ebbtide("doctor").stdout
    assert "✓ reaper" in shown
    assert "✓ gcp credentials" in shown


def test_each_fault_comes_with_its_cure(lab):
    spec = write_job(lab, "gcp", "", inputs="{data: 'gs://corpus/missing'}")
    needy = lab.spec((lab.project / "ebbtide.yaml").read_text() + "secrets: [UNSET]", "needy.yaml")
    wrong = {"PREFECT_API_AUTH_STRING": "ebbtide:wrong"}
    shown = lab.ebbtide("doctor", spec, needy, env=wrong, code=1).stdout
    for words in ("✗ Prefect", "its credentials", "✗ job inputs.data", "UNSET is not set"):
        assert words in shown


def test_start_names_a_server_that_refuses_it(lab):
    wrong = {"PREFECT_API_AUTH_STRING": "ebbtide:wrong"}
    refused = lab.ebbtide("start", "--listen", "0", env=wrong, code=3).stderr
    assert "Could not use the Prefect server" in refused
    assert "Traceback" not in refused


def test_quota_is_checked_for_every_node(lab):
    resources = "{cloud: gcp, project: lab, accelerators: 'L4:8'}"
    lab.ebbtide("doctor", write_job(lab, "gcp", "", resources=resources, num_nodes=8))
    spec = write_job(lab, "gcp", "", resources=resources, num_nodes=9)
    assert "64 free of 64; the spec needs 72" in lab.ebbtide("doctor", spec, code=1).stdout
