"""The time that ebbtide adds around a job."""

import json
import signal
import statistics
import sys
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

import httpx

from ebbtide.benchmarks.rig import Row, ledger_of, median_seconds, share_of, spec, timed
from ebbtide.runs.ledger import schema
from ebbtide.tests.support.clouds import traces
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.prefect_server import ask

AUTOSCALER = "oci:Autoscaling/autoScalingConfiguration:AutoScalingConfiguration"


def baseline_seconds(lab):
    with ledger_of(lab) as ledger:
        world = ledger.world
        env = world.pulumi_environment() | {
            "PATH": f"{world.pulumi_program().parent}:{lab.env['PATH']}",
            "PULUMI_BACKEND_URL": f"file://{world.folder('baseline')}",
            "PULUMI_CONFIG_PASSPHRASE": "baseline",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
        }
    script = Path(__file__).with_name("baseline.py")
    return timed(lab, "-P", script, program=[sys.executable], env=env).seconds


def no_op(lab):
    """The whole run, with the seconds before the job's first instruction and after its exit."""
    stamp = lab.folder / "stamp"
    run = timed(lab, "run", spec(lab, f"date +%s.%N > {stamp}"))
    at = float(stamp.read_text())
    return run, at - lab.calls("create")[-1]["time"], lab.calls("delete")[-1]["time"] - at


def whole_runs(lab, repeats):
    """B and the no-op run take turns, so that both meet the same machine."""
    baseline_seconds(lab), no_op(lab)  # fills the caches of both
    turns = [(baseline_seconds(lab), *no_op(lab)) for _ in range(repeats)]
    baselines, runs, befores, afters = zip(*turns, strict=True)
    b, whole = statistics.median(baselines), sorted(runs, key=lambda r: r.seconds)[repeats // 2]
    rows = [
        share_of(b, "A whole no-op run, servers already up", whole.seconds, 0.5),
        share_of(
            b, "Machine reachable → the job's first instruction", statistics.median(befores), 0.05
        ),
        share_of(
            b, "The job's exit → the delete reaches the cloud", statistics.median(afters), 0.1
        ),
    ]
    return b, whole, rows


def preemption(lab, b, repeats):
    job = GatedJob(lab, max_recoveries=repeats)
    run = lab.start("run", job.spec)
    waits = []
    for turn in range(1, repeats + 1):
        run.until_printed("waiting", turn)
        at = time.time()
        lab.sim.preempt()
        run.until(lambda turn=turn: len(lab.calls("create")) > turn, "the next create")
        waits.append(lab.calls("create")[turn]["time"] - at)
    job.open()
    run.wait(0)
    return [
        share_of(b, "Preemption → the next create reaches the cloud", statistics.median(waits), 0.1)
    ]


def event(lab, b, repeats):
    resources = (
        "{cloud: oci, compartment: ocid1.compartment.oc1..lab, accelerators: 'A10:1', "
        f"autoscale: {{min: 1, max: {repeats + 1}}}}}"
    )
    job = GatedJob(lab, resources=resources, scale_on="[{event: queue.deep, min: 2}]")
    serving, run = lab.start("start", job.spec), lab.start("run", job.spec)
    run.until_printed("waiting")
    serving.until_printed("Serving.")
    time.sleep(10)  # lets its start-up work end
    waits = []
    for floor in range(2, repeats + 2):
        before, at = len(lab.calls("create", AUTOSCALER)), time.time()
        alert = {
            "id": str(uuid.uuid4()),
            "occurred": datetime.now(UTC).isoformat(),
            "event": "queue.deep",
            "resource": {"prefect.resource.id": "queue"},
            "payload": {"min": floor},
        }
        ask(lab.env, "POST", "/events", [alert])
        serving.until(lambda n=before: lab.calls("create", AUTOSCALER)[n:], "the new floor")
        waits.append(lab.calls("create", AUTOSCALER)[before]["time"] - at)
        run.until_printed("waiting", floor)
        time.sleep(5)  # lets the scale flow end
    job.open()
    run.wait(0)
    serving.signal(signal.SIGINT)
    serving.wait()
    return [share_of(b, "An event → the new floor is applied", statistics.median(waits), 0.5)]


def commands(lab, b, repeats):
    file = spec(lab, "'true'")
    lab.ebbtide("run", file)
    rows = [
        share_of(b, f"`{arguments[0]}`", median_seconds(lab, 3 * repeats, *arguments), most)
        for arguments, most in ((["--help"], 0.02), (["check", file], 0.031), (["status"], 0.041))
    ]
    one = median_seconds(lab, 3 * repeats, "status")
    _copy_the_run(lab, 9)
    ten = _page_seconds(lab)
    _copy_the_run(lab, 999, "more")
    page = _page_seconds(lab)
    many = median_seconds(lab, 3 * repeats, "status")
    measured = f"{many:.2f} s, {many / one:.2f} times"
    return [
        *rows,
        Row(
            "`status` with 10,000 past runs",
            measured,
            "≤ 1.5 times that with one",
            many <= 1.5 * one,
        ),
        Row(
            "The overview page with 10,000 past runs",
            f"{page * 1000:.0f} ms, {page / ten:.2f} times {ten * 1000:.0f} ms",
            "≤ 2 times that with ten",
            page <= 2 * ten,
        ),
    ]


def _page_seconds(lab):
    served, times = lab.start("dashboard", "--port", "0", "--json"), []
    served.until_printed("\n}")
    login = tuple(lab.env["PREFECT_API_AUTH_STRING"].split(":", 1))
    with httpx.Client(auth=login, trust_env=False) as client:
        for _ in range(51):
            answer = client.get(json.loads(served.text)["overview"]).raise_for_status()
            times.append(answer.elapsed.total_seconds())
    served.signal(signal.SIGTERM)
    return statistics.median(times)


def _copy_the_run(lab, copies, mark=""):
    unique = ("id", "run_id", "environment", "name", "step")

    def copy_rows(connection):
        for table in (
            schema.runs,
            schema.environments,
            schema.attempts,
            schema.steps,
            schema.charges,
        ):
            rows = [row._asdict() for row in connection.execute(table.select())]
            copied = [
                {
                    key: f"{value}-{mark}{copy}" if key in unique else value
                    for key, value in row.items()
                    if not (key == "id" and isinstance(value, int))
                }
                for copy in range(copies)
                for row in rows
            ]
            connection.execute(table.insert(), copied)

    with ledger_of(lab) as ledger:
        ledger.db.transact(copy_rows)


def ten_at_once(lab):
    file = spec(lab, "'true'")
    began = time.monotonic()
    runs = [lab.start("run", file, "--json") for _ in range(10)]
    good = sum(run.wait(timeout=1500).code == 0 for run in runs)
    left = len(traces(lab))
    measured = f"{good} succeeded and {left} things were left, in {time.monotonic() - began:.0f} s"
    return [
        Row(
            "Ten runs at once, from a cold start",
            measured,
            "All succeed, none left",
            (good, left) == (10, 0),
        )
    ]
