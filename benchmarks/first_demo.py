"""`make demo` in a fresh clone with empty caches, beside the first release's."""

import os
import subprocess
import time

from ebbtide.benchmarks.rig import Row
from ebbtide.tests.support.lab import ROOT

RELEASE = "566f64e"


def against_release(lab):
    release, ours = (_seconds(lab.folder / commit, commit) for commit in (RELEASE, "HEAD"))
    measured = f"{ours:.0f} s, {ours / release:.2f} times {release:.0f} s"
    what = "`make demo` in a fresh clone, with empty caches"
    return [Row(what, measured, "≤ 0.5 times the release's", ours <= release / 2)]


def _seconds(folder, commit):
    clone, caches = folder / "clone", folder / "caches"
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, clone], check=True)
    subprocess.run(["git", "checkout", "--quiet", "--detach", commit], cwd=clone, check=True)
    own = ("EBBTIDE_", "PREFECT_", "MAKE", "MFLAGS")
    env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    env |= {"XDG_CACHE_HOME": str(caches)}
    env |= {f"{tool}_CACHE_DIR": str(caches / tool) for tool in ("PIP", "UV", "RATTLER")}
    began = time.monotonic()
    done = subprocess.run(["make", "demo"], cwd=clone, env=env, capture_output=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return time.monotonic() - began
