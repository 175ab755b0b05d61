"""What every cloud owes a run. Each one goes through the same story."""

import signal
from collections import Counter
from pathlib import Path

from ebbtide.tests.support.clouds import traces
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import until


def a_lost_create_a_dead_flow_and_failing_deletes(
    lab, cloud, refuse_deletes, allow_deletes, **fields
):
    job = GatedJob(lab, cloud, labels="{team: vision}", **fields)
    lab.sim.fault("lost-reply", times=1)
    run = lab.start("run", job.spec)
    run.until_printed("waiting")

    created = Counter(c["name"] + c["type"] for c in lab.sim.calls() if c["op"] == "create")
    assert set(created.values()) == {1}, "what was made without an answer is adopted"
    labelled = [found["labels"] for found in lab.left() if "team" in found["labels"]]
    assert any("ebbtide-installation" in labels for labels in labelled)
    standing = lab.left()
    assert {entry["action"] for entry in lab.ebbtide("reap", "--json").json} == {"left"}

    run.signal(signal.SIGKILL)
    run.wait()
    assert lab.status("job")["outcome"] == "interrupted"
    assert "due in" in lab.ebbtide("reap").stdout, "within grace, a resume may still come"
    assert lab.left() == standing

    refuse_deletes()
    resumes = [lab.start("resume", "job", "--json") for _ in range(2)]
    loser = until(lambda: next((r for r in resumes if r.process.poll() is not None), None))
    assert "is held by" in loser.wait(2).stderr
    job.open()
    summary = next(r for r in resumes if r is not loser).wait(4).json
    assert (summary["outcome"], summary["cleanup"]) == ("succeeded", "pending")
    assert any(found["name"] in "".join(summary["standing"]) for found in lab.left())
    assert [attempt["ended_by"] for attempt in summary["attempts"]] == ["exit"]
    assert Path(summary["outputs"], "results/first.txt").read_text() == "first"
    assert lab.ebbtide("cost", "--by", "team", "--json").json["groups"][0]["standing"]

    allow_deletes()
    lab.ebbtide("reap", code=None)  # the first flow's watchdog may be at it too
    summary = until(lambda: (found := lab.status("job"))["cleanup"] == "clean" and found, every=1)
    assert (summary["outcome"], summary["exit_code"]) == ("succeeded", 0)
    assert summary["cost_usd"] > 0
    assert (traces(lab), lab.stacks(), len(job.children)) == ([], [], 1)
    assert lab.ebbtide("logs", "job").stdout.split()[-2:] == ["waiting", "through"]
