"""Pipelines of small training steps."""

import json
import re
import signal

import pytest

from ebbtide.tests.support.clouds import traces
from ebbtide.tests.support.deployed import Server
from ebbtide.tests.support.lab import GCP
from ebbtide.tests.support.seaweed import WRITER, Seaweed


@pytest.fixture
def seaweed(tmp_path):
    (tmp_path / "weed").mkdir()
    server = Seaweed(tmp_path / "weed")
    yield server
    server.close()


def write_pipeline(lab, commands, more="", **fields):
    """Each step notes its start in the lab's folder, and gets the results of the one before."""
    steps = []
    for name, command in commands.items():
        run = json.dumps(f"echo {name} >> {lab.folder}/starts; mkdir results; {command}")
        lab.write(
            f"{name}.yaml",
            f"name: {name}\nresources: {GCP}\nrun: {run}\noutputs: [results]\n{more}",
        )
        handed = {"inputs": {"data": f"{steps[-1]['name']}/results"}} if steps else {}
        steps.append({"name": name, "spec": f"{name}.yaml", **handed})
    return lab.spec(json.dumps({"name": "chain", "kind": "pipeline", "steps": steps, **fields}))


def starts(lab):
    file = lab.folder / "starts"
    return file.read_text().split() if file.exists() else []


def test_outputs_pass_through_a_bucket_and_a_resume_repeats_only_the_failed_step(lab, seaweed):
    lab.env |= WRITER | {"EBBTIDE_SIM_S3_ENDPOINT": seaweed.endpoint}
    mended, place = lab.folder / "mended", seaweed.at("chain")
    commands = {
        "make": "echo 21 > 'results/a number'",
        "double": f"test -e {mended}; echo $((2 * $(cat 'data/a number'))) > results/twice",
        "copy": "cp data/twice results",
    }
    shared = f"storage: {place.url}\nsecrets: {json.dumps(list(WRITER))}\n"
    spec = write_pipeline(lab, commands, shared, labels={"team": "vision"}, max_cost=5)

    failed = lab.ebbtide("run", spec, "--json", code=1).json
    assert [step["outcome"] for step in failed["steps"]] == ["succeeded", "failed"]
    assert "The step double" in failed["reason"]
    assert (failed["cleanup"], traces(lab)) == ("clean", [])

    mended.touch()
    run = lab.ebbtide("resume", "chain", "--json").json
    assert (run["id"], run["outcome"], run["cleanup"]) == (failed["id"], "succeeded", "clean")
    assert starts(lab) == ["make", "double", "double", "copy"]
    assert place.read(f"{run['steps'][-1]['id']}/outputs/results/twice") == b"42\n"
    assert list(lab.home.rglob("twice")) == []
    assert run["cost_usd"] == pytest.approx(sum(s["cost_usd"] for s in run["steps"]), abs=1e-5)
    assert "vision" in lab.ebbtide("cost", "--by", "team").stdout
    assert traces(lab) == []

    server = Server(lab.env)
    last = server.ask("GET", f"/flow_runs/{run['steps'][-1]['flow_run']}")
    parent = server.ask("GET", f"/task_runs/{last['parent_task_run_id']}")
    assert (last["name"], parent["flow_run_id"]) == ("copy", run["flow_run"])


def test_ctrl_c_cancels_the_step_under_way_and_starts_no_other(lab):
    spec = write_pipeline(lab, {"first": "sleep 900", "second": "true"})
    started = lab.start("run", spec, "--json")
    started.until(lambda: starts(lab), "the first step")
    started.signal(signal.SIGINT)
    run = started.wait(130).json
    assert [step["outcome"] for step in run["steps"]] == ["cancelled"]
    assert (run["cleanup"], starts(lab), traces(lab)) == ("clean", ["first"], [])


def test_the_pipelines_time_limit_binds_its_steps(lab):
    spec = write_pipeline(lab, {"first": "sleep 900", "second": "true"}, max_duration="5s")
    run = lab.ebbtide("run", spec, "--json", code=1).json
    assert [attempt["ended_by"] for attempt in run["attempts"]] == ["limit"]
    assert ("second" in starts(lab), traces(lab)) == (False, [])


def test_branches_run_side_by_side_and_a_false_when_skips_what_follows(lab):
    def step(name, run="true", **fields):
        run = f"echo {name} >> {lab.folder}/starts; echo in {name}; {run}"
        spec = f"name: {name}\nresources: {GCP}\nrun: {json.dumps(run)}\nmetrics: m.json"
        return {"spec": lab.spec(spec, f"{name}.yaml"), **fields}

    def meeting(other, score):
        wait = f"until grep -q {other} {lab.folder}/starts; do sleep 0.2; done"
        return f"{wait}; echo '{json.dumps({'val': {'score': score}})}' > m.json"

    steps = [
        step("new", meeting("old", 0.7)),
        step("old", meeting("new", 0.8), needs=[]),
        step("ship", needs=["new"], when="new.val.score > old.val.score"),
        step("announce"),
    ]
    whole = {"name": "fork", "kind": "pipeline", "steps": steps, "max_cost": 5}
    spec = lab.spec(json.dumps(whole))
    plan = lab.ebbtide("plan", spec).stdout
    assert re.search(r"ship +new, old +new.val.score > old.val.score +\$", plan)
    assert "Worst case in total: $5.00, by max_cost" in plan

    done = lab.ebbtide("run", spec, "--json")
    assert [(each["step"], each["outcome"]) for each in done.json["steps"]] == [
        *(("new", "succeeded"), ("old", "succeeded")),
        *(("ship", "skipped"), ("announce", "skipped")),
    ]
    assert "new.val.score is 0.7 and old.val.score is 0.8" in done.json["steps"][2]["reason"]
    assert (
        "[old] in old\n" in done.stderr and "[new] in new\n" in lab.ebbtide("logs", "fork").stdout
    )
    assert (sorted(starts(lab)), traces(lab)) == (["new", "old"], [])

    lab.spec(json.dumps(whole | {"steps": [steps[0], {**steps[2], "when": "new.score > 0"}]}))
    failed = lab.ebbtide("run", spec, "--json", code=1).json
    assert "new.score, but it is missing. It has val.score." in failed["reason"]
