"""`ebbtide start` as its users meet it: through Chromium, and through Alertmanager."""

import json
import re
import urllib.request
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect
from prefect.utilities.schema_tools import hydrate

from ebbtide.infra.local.daemon import direct
from ebbtide.spec import from_dict, load
from ebbtide.tests.support.browser import PATIENCE, chromium, photograph
from ebbtide.tests.support.deployed import ENDED, Deployed, left_by, run_of
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import ROOT, until
from ebbtide.tests.support.ports import free_port

pytestmark = pytest.mark.xdist_group("ui")

PIPELINE = ROOT / "examples/pipeline/ebbtide.yaml"
SWEEP = ROOT / "examples/sweep/ebbtide.yaml"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Deployed(tmp_path_factory.mktemp("ui"))
    lab.job = GatedJob(lab, checkpoints="checkpoints")
    lab.write("train.py", "import os\nprint(os.environ['EPOCHS'], file=open('epochs', 'w'))")
    fields = {"run": "python train.py", "envs": "{EPOCHS: 10, LR: 3e-4}", "outputs": "[epochs]"}
    try:
        specs = [lab.write_spec("finetune", **fields), lab.job.spec, lab.write_pool()]
        lab.serve(*specs, PIPELINE, SWEEP)
        pipeline = lab.server.deployment("pipeline/retrain-sim")["id"]
        lab.server.ask("POST", f"/deployments/{pipeline}/pause_deployment")
        yield lab
    finally:
        lab.close()


@pytest.fixture(scope="module")
def page(lab):
    ui = lab.facts["ui"]
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1100, "height": 1200})
        page.set_default_timeout(PATIENCE)
        page.goto(f"{ui}/v2/login")
        page.get_by_role("textbox").fill(Path(lab.facts["password_file"]).read_text())
        page.get_by_role("button", name="Login").click()
        page.wait_for_url("**/dashboard*")
        yield page


def open_form(lab, page, title):
    deployment = lab.server.deployment(title)["id"]
    page.goto(f"{lab.facts['ui']}/v2/deployments/deployment/{deployment}/run")
    expect(page.get_by_role("switch", name="simulate")).to_be_checked(timeout=PATIENCE)


def submit(page):
    with page.expect_response("**/create_flow_run") as answer:
        page.get_by_role("button", name="Submit").click()
    assert answer.value.ok, answer.value.text()
    return answer.value.json()


def press(lab, page, flow_run, button):
    page.goto(f"{lab.facts['ui']}/v2/runs/flow-run/{flow_run}")
    page.get_by_role("main").locator("button[aria-haspopup=menu]").first.click()
    page.get_by_role("menuitem", name=button).click()
    dialog = page.get_by_role("alertdialog").or_(page.get_by_role("dialog"))
    with page.expect_response(lambda answer: _changes(answer.request, flow_run)):
        dialog.get_by_role("button", name=button).last.click()
    page.goto("about:blank")  # a run's graph keeps a core busy


def _changes(request, flow_run):
    return flow_run in request.url and request.method != "GET"


def start_job(lab):
    before, flow_run = len(lab.job.children), lab.server.run("train/job-sim")
    lab.serving.until(lambda: len(lab.job.children) > before, "the job")
    return flow_run, run_of(lab, flow_run)


def until_gone(lab, run):
    until(lambda: not lab.left() and not lab.watchdogs(), "the teardown", every=1)
    return lab.status(run["id"])


def log_of(lab, flow_run):
    return lab.server.ask("POST", "/logs/filter", {"logs": {"flow_run_id": {"any_": [flow_run]}}})


def test_a_field_changed_in_the_run_form_reaches_the_job(lab, page):
    open_form(lab, page, "train/finetune-sim")
    expect(page.get_by_text("The GPU model and its count")).to_be_visible(timeout=PATIENCE)
    envs = page.locator(".cm-content", has_text="EPOCHS")
    envs.wait_for()
    photograph(lab, page, "run-form.png")
    envs.get_by_text('"10"').click()
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.insert_text('{"EPOCHS": 3}')
    expect(envs).to_have_text('{"EPOCHS": 3}', timeout=PATIENCE)
    page.get_by_role("spinbutton", name="disk_size").fill("300")
    page.get_by_role("spinbutton", name="max_cost").fill("2.5")
    page.get_by_role("textbox", name="Run Name").fill("three epochs")
    flow_run = submit(page)["id"]
    lab.server.until_ended(flow_run, "Completed")

    run = run_of(lab, flow_run)
    assert Path(run["outputs"], "epochs").read_text() == "3\n"
    stored = lab.server.ask("GET", f"/flow_runs/{flow_run}")
    spec = stored["parameters"]["spec"]
    assert (spec["resources"][0]["disk_size"], spec["max_cost"]) == (300, 2.5)
    assert stored["name"] == "three epochs" and run["id"] in stored["tags"]
    page.goto(f"{lab.facts['ui']}/v2/runs/flow-run/{flow_run}")
    expect(page.get_by_text("Completed", exact=True).first).to_be_visible(timeout=PATIENCE)
    photograph(lab, page, "completed.png")
    page.goto(f"{lab.facts['ui']}/v2/artifacts/key/finetune-summary")
    page.locator("a[href*='/artifacts/artifact/']").first.click()
    expect(page.get_by_role("cell", name="Estimated cost")).to_be_visible(timeout=PATIENCE)
    expect(page.get_by_role("cell", name="L4:1")).to_be_visible()
    link = page.get_by_role("link", name="This run on the overview page")
    expect(link).to_have_attribute("href", f"{lab.facts['overview']}/runs/{run['id']}")
    photograph(lab, page, "summary.png")

    press(lab, page, flow_run, "Retry")
    until(lambda: lab.server.history(flow_run).count("Running") == 2, "the retry", every=0.5)
    lab.server.until_ended(flow_run, "Completed")
    assert len(run_of(lab, flow_run)["attempts"]) == 1


@pytest.mark.parametrize(
    "title", ["train/actors-sim", "pipeline/retrain-sim", "sweep/lr-search-sim"]
)
def test_an_untouched_form_submits_the_files_spec_on_every_cloud(lab, page, title):
    page.route("**/create_flow_run", lambda route: route.abort())
    open_form(lab, page, title)
    with page.expect_event("requestfailed", lambda sent: "create_flow_run" in sent.url) as sent:
        page.get_by_role("button", name="Submit").click()
    page.goto("about:blank")
    page.unroute("**/create_flow_run")
    file = {"pipeline": PIPELINE, "sweep": SWEEP}.get(
        title.split("/")[0], lab.project / "actors.yaml"
    )
    submitted = hydrate(sent.value.post_data_json["parameters"])  # as the server does
    assert from_dict(submitted["spec"]) == load(file)


def test_cancel_leaves_nothing_even_if_the_teardown_outlasts_prefects_patience(lab, page):
    flow_run, run = start_job(lab)
    lab.sim.fault("slow-delete", seconds=40, times=1)
    press(lab, page, flow_run, "Cancel")
    lab.server.until_ended(flow_run, "Cancelled")
    until(lambda: not left_by(lab, run) and not lab.watchdogs(), "the teardown", every=1)

    run = lab.status(run["id"])
    assert (run["outcome"], run["cleanup"], lab.left()) == ("cancelled", "clean", [])
    assert Path(run["outputs"], "results/last.txt").read_text() == "saved on SIGTERM"
    assert "AwaitingResume" not in lab.server.history(flow_run)


def test_pause_frees_the_machine_resume_goes_on_and_a_cancel_then_leaves_nothing(lab, page):
    flow_run, run = start_job(lab)
    assert lab.server.ask("GET", f"/flow_runs/{flow_run}")["name"] == run["id"]
    press(lab, page, flow_run, "Pause")
    assert "paused in Prefect" in until_gone(lab, run)["reason"]
    assert lab.server.state(flow_run)["name"] == "Suspended"

    starts = len(lab.job.children)
    press(lab, page, flow_run, "Resume")
    lab.serving.until(lambda: len(lab.job.children) > starts, "the job to go on")
    press(lab, page, flow_run, "Pause")
    press(lab, page, flow_run, "Cancel")
    run = until_gone(lab, run)
    assert (run["outcome"], run["cleanup"], len(run["attempts"])) == ("cancelled", "clean", 2)
    assert "found: saved on SIGTERM" in lab.ebbtide("logs", run["id"]).stdout
    assert lab.server.state(flow_run)["name"] == "Cancelled"
    assert not any("Crash detected" in each["message"] for each in log_of(lab, flow_run))


def test_delete_tears_down_and_saves_the_results(lab, page):
    flow_run, run = start_job(lab)
    press(lab, page, flow_run, "Delete")
    run = until_gone(lab, run)
    assert (run["outcome"], run["cleanup"]) == ("cancelled", "clean")
    assert Path(run["outputs"], "results/last.txt").read_text() == "saved on SIGTERM"


def test_a_failed_jobs_task_is_red_with_its_own_error_and_no_traceback_of_ours(lab, page):
    flow_run = lab.server.run("train/finetune-sim", overrides=["run=echo bad shape >&2; exit 1"])
    refused = lab.server.run("train/finetune-sim", overrides=["resources.0.accelerators=L5:1"])
    assert "L5" in lab.server.until_ended(refused, "Failed")["message"]
    lab.server.until_ended(flow_run, "Failed")

    def failed():
        query = {"flow_runs": {"id": {"any_": [flow_run]}}}
        tasks = lab.server.ask("POST", "/task_runs/filter", query)
        return [task for task in tasks if task["state_type"] == "FAILED"]

    (task,) = until(failed, "the task's state", every=1)
    assert task["name"] == "run_job"
    page.goto(f"{lab.facts['ui']}/v2/runs/task-run/{task['id']}")
    expect(page.get_by_text(re.compile(r"exited 1\s+bad shape")).first).to_be_visible(
        timeout=PATIENCE
    )
    page.goto("about:blank")
    assert not any(
        "Traceback" in each["message"] for id in (flow_run, refused) for each in log_of(lab, id)
    )
    summary = lab.server.ask("GET", "/artifacts/finetune-summary/latest")["data"]
    assert "| Missing outputs | epochs |" in summary and "| Results |" not in summary


class Alertmanager:
    def __init__(self, lab):
        hook = {
            "url": lab.facts["alerts"],
            "send_resolved": True,
            "http_config": {"authorization": {"credentials_file": lab.facts["alert_token_file"]}},
        }
        # One call for each alert, which is the worst case.
        route = {"receiver": "ebbtide", "group_by": ["..."], "group_wait": "1s"}
        config = {
            "route": route | {"group_interval": "1s"},
            "receivers": [{"name": "ebbtide", "webhook_configs": [hook]}],
        }
        file = lab.write("alertmanager.json", json.dumps(config))
        self.address = f"127.0.0.1:{free_port()}"
        started = lab.start(
            f"--config.file={file}",
            f"--storage.path={lab.folder / 'alertmanager'}",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
            program=["prometheus-alertmanager"],
        )
        started.until_printed("Listening on")

    def fire(self, alerts):
        data, headers = json.dumps(alerts).encode(), {"Content-Type": "application/json"}
        direct.open(urllib.request.Request(f"http://{self.address}/api/v2/alerts", data, headers))

    def delivered(self):
        with direct.open(f"http://{self.address}/metrics") as answer:
            metrics = answer.read().decode()
        pattern = r'notification_latency_seconds_count{integration="webhook"} (\d+)'
        assert 'notification_requests_failed_total{integration="webhook"} 0' in metrics
        return int(re.search(pattern, metrics)[1])


def queue_deep(shard, **annotations):
    labels = {"alertname": "QueueDeep", "event": "queue.deep", "shard": str(shard)}
    return {"labels": labels, "annotations": annotations}


def test_alertmanager_raises_the_floor_and_a_resolved_alert_does_not(lab):
    def demands(count):
        runs = lab.server.runs("scale/actors-sim")
        return len(runs) >= count and all(run["state_type"] in ENDED for run in runs) and runs

    alertmanager = Alertmanager(lab)
    lab.server.until_ended(lab.server.run("train/actors-sim"), "Completed")
    alertmanager.fire([queue_deep("first")])
    until(lambda: demands(1), "the first demand", every=0.5)
    assert lab.floor() == 2

    past = (datetime.now(UTC) - timedelta(seconds=1)).isoformat()
    alertmanager.fire([queue_deep("first", min="8") | {"endsAt": past}])
    until(lambda: alertmanager.delivered() == 2, "the news that it is resolved", every=0.5)

    before = len(lab.floor_changes())
    alertmanager.fire([queue_deep(shard, min=str(3 + shard % 3)) for shard in range(30)])
    runs = until(lambda: demands(31), "thirty more demands", every=1)
    assert [run["state_type"] for run in runs] == ["COMPLETED"] * 31
    assert lab.floor() == 5
    assert 1 <= len(lab.floor_changes()) - before <= 3
    lab.ebbtide("down", "actors")
