"""`make chaos`. Prints a line for each trial, and exits 1 if any left or lost something."""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ebbtide.tests.chaos import full_disk, software
from ebbtide.tests.chaos.blows import BLOWS
from ebbtide.tests.chaos.trials import (
    FAMILIES,
    ON_A_CLUSTER,
    TYPES,
    WITHOUT_A_CLUSTER,
    draw,
    moments,
    run_trial,
)
from ebbtide.tests.support import prefect_server, saved_models
from ebbtide.tests.support.cluster import named_or_booted
from ebbtide.tests.support.containers import Podman
from ebbtide.tests.support.lab import Lab


def attempt(folder, prefect_env, number, trial, **rigs):
    lab, saved = Lab(folder / str(number), prefect_env, fork=True), 0
    try:
        summary = run_trial(lab, trial, **rigs)
        result, saved = f"{summary['outcome']}, {summary['cleanup']}", summary["checkpoints"]
    except Exception:
        result = "FAILED"
        (lab.folder / "failure.txt").write_text(traceback.format_exc())
    finally:
        lab.close()
    print(f"{number:4} {trial}: {result}", flush=True)
    if result != "FAILED":
        shutil.rmtree(lab.folder)
    return result, saved


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, help="by default, one of each family at each moment")
    parser.add_argument("--blows", nargs="+", choices=BLOWS, default=list(BLOWS))
    parser.add_argument("--clouds", nargs="+", choices=TYPES, default=WITHOUT_A_CLUSTER)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--only", type=int, nargs="+", help="repeat these trials of the seed")
    given = parser.parse_args()
    if "full-disk" in given.blows and (cause := full_disk.why_unavailable()):
        sys.exit(
            f"The full-disk blow mounts a tmpfs, and that failed: {cause}\n"
            "It needs Linux, and root or user namespaces. Or name the other blows with --blows."
        )
    if set(software.KINDS) & set(given.clouds) and (cause := software.why_unavailable()):
        sys.exit(
            f"The trials with a container or a mount cannot run: {cause}.\n"
            "As root, run scripts/install-system-packages. Or name the others with --clouds."
        )
    rounds = sum(any(blow in given.blows for blow in family) for family in FAMILIES)
    count = given.trials or rounds * len(list(moments(given.clouds)))
    drawn = enumerate(draw(given.seed, count, given.clouds, given.blows), 1)
    trials = [(number, trial) for number, trial in drawn if number in (given.only or [number])]
    folder = Path(tempfile.mkdtemp(prefix="ebbtide-chaos-"))
    with contextlib.ExitStack() as stack:
        stack.callback(prefect_server.daemon(folder).stop)
        env = prefect_server.client_env(os.environ.get("EBBTIDE_TEST_SERVER_HOME") or folder)
        rigs = {}
        if "container" in given.clouds:
            rigs["podman"] = stack.enter_context(contextlib.closing(Podman()))
        if set(ON_A_CLUSTER) & set(given.clouds):
            booted = named_or_booted(folder / "cluster", serves="gke" in given.clouds)
            rigs["cluster"] = stack.enter_context(booted)
        if "gke" in given.clouds:
            rigs["models"] = saved_models.export(folder / "models")
        with ThreadPoolExecutor(given.jobs) as pool:
            ends = list(pool.map(lambda item: attempt(folder, env, *item, **rigs), trials))
    results = Counter(result for result, _ in ends)
    for counts in (
        Counter(t.cloud for _, t in trials),
        Counter(t.blow for _, t in trials),
        results,
    ):
        print("; ".join(f"{name}: {count}" for name, count in sorted(counts.items())))
    print(f"{sum(saved for _, saved in ends)} checkpoints were saved, and fetched whole")
    print(f"{len(trials) - results['FAILED']} passed, {results['FAILED']} failed")
    if results["FAILED"]:
        sys.exit(f"The failed trials are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":  # the fork server imports this module too
    main()
