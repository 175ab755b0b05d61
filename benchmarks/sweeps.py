"""Many trials in one flow: how long they take, and how much memory each holds."""

import json

import psutil

from ebbtide.benchmarks.rig import Row, timed
from ebbtide.tests.support.lab import GCP


def _sweep(lab, command, trials, at_once):
    lab.spec(f"name: trial\nresources: {GCP}\nrun: {json.dumps(command)}\n", "trial.yaml")
    sweep = {"kind": "sweep", "name": "bench", "spec": "trial.yaml", "max_parallel": at_once}
    return lab.spec(json.dumps(sweep | {"matrix": {"envs.N": list(range(trials))}}))


def no_ops(lab, no_op):
    seconds = timed(lab, "run", _sweep(lab, "true", 32, 8)).seconds
    measured = f"{seconds:.0f} s, {seconds / no_op.seconds:.1f} no-op runs"
    what = "A sweep of 32 no-op trials, 8 at once"
    return [Row(what, measured, "≤ 5 no-op runs", seconds <= 5 * no_op.seconds)]


def memory(lab):
    one, sixteen = (_megabytes_with(lab, trials) for trials in (1, 16))
    each = (sixteen - one) / 15
    measured = f"{each:.0f} MB, on top of {one:.0f} MB for the first"
    return [Row("Memory for each further live trial, at 16", measured, "≤ 50 MB", each <= 50)]


def _megabytes_with(lab, trials):
    """The resident memory of the flow and its watchdogs, while that many jobs run."""
    (folder := lab.folder / f"live-{trials}").mkdir()
    waits = f"touch {folder}/$N; until [ -e {folder}.gate ]; do sleep 2; done"
    run = lab.start("run", _sweep(lab, waits, trials, trials))
    run.until(lambda: len(list(folder.iterdir())) == trials, "every trial", timeout=900, every=1)
    held = sum(each.memory_info().rss for each in [psutil.Process(run.pid), *lab.watchdogs()])
    folder.with_suffix(".gate").touch()
    run.wait(0)
    return held / 2**20
