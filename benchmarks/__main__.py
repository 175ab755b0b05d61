"""`make bench`, whose figures are in docs/reference/performance.md. Run it on an idle machine.

The last row boots a cluster, which takes root on Debian, unless EBBTIDE_SIM_KUBECONFIG names one.
"""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

from ebbtide.benchmarks import first_demo, latency, pods, sweeps, volume
from ebbtide.tests.support import prefect_server
from ebbtide.tests.support.lab import Lab


@contextlib.contextmanager
def fresh_lab(folder, prefect_env):
    with (
        tempfile.TemporaryDirectory(dir=folder) as own,
        contextlib.closing(Lab(own, prefect_env)) as lab,
    ):
        yield lab


def measure(folder, env, repeats, only):
    with fresh_lab(folder, env) as lab:
        b, no_op, rows = latency.whole_runs(lab, repeats)
    print(f"B = {b:.1f} s on {os.cpu_count()} cores\n")
    print("| What | Measured | Target | Met |\n|---|---|---|---|", *rows, sep="\n", flush=True)
    groups = {
        "preemption": lambda lab: latency.preemption(lab, b, repeats),
        "event": lambda lab: latency.event(lab, b, repeats),
        "commands": lambda lab: latency.commands(lab, b, repeats),
        "transfers": lambda lab: volume.transfers(lab, no_op, repeats),
        "lines": lambda lab: volume.chatter(lab, b, no_op),
        "sweep": lambda lab: sweeps.no_ops(lab, no_op),
        "memory": sweeps.memory,
        "ten": latency.ten_at_once,
        "demo": first_demo.against_release,
        "pods": lambda lab: pods.no_op(lab, repeats),
    }
    for name, group in groups.items():
        if name in (only or groups):
            with fresh_lab(folder, None if name == "ten" else env) as lab:
                print(*group(lab), sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    groups = "preemption event commands transfers lines sweep memory ten demo pods"
    parser.add_argument("--only", nargs="+", choices=groups.split())
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ebbtide-bench-") as folder:
        try:
            measure(Path(folder), prefect_server.client_env(folder), given.repeats, given.only)
        finally:
            prefect_server.daemon(folder).stop()


main()
