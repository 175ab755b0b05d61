"""Proves each cloud that you name, on its cheapest machine. It costs real money.

See docs/verification.md. It uses your own EBBTIDE_HOME, so that `ebbtide reap` covers these runs.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ebbtide.tests.support.lab import ROOT


def given(variable):
    return os.environ.get(f"EBBTIDE_LIVE_{variable}")


JOBS = {
    "gcp": given("GCP_PROJECT")
    and {
        "cloud": "gcp",
        "project": given("GCP_PROJECT"),
        "instance_type": "e2-small",
        "disk_size": 100,
    },
    "gcp-gpu": given("GCP_GPU")
    and {
        "cloud": "gcp",
        "project": given("GCP_PROJECT"),
        "accelerators": given("GCP_GPU"),
        "disk_size": 100,
    },
    "oci": given("OCI_COMPARTMENT")
    and {"cloud": "oci", "compartment": given("OCI_COMPARTMENT"), "cpus": 2, "disk_size": 50},
    "oci-pool": given("OCI_COMPARTMENT")
    and {
        "cloud": "oci",
        "compartment": given("OCI_COMPARTMENT"),
        "cpus": 2,
        "disk_size": 50,
        "autoscale": {"min": 1, "max": 2},
    },
    "databricks": given("DATABRICKS_NODE")
    and {
        "cloud": "databricks",
        "instance_type": given("DATABRICKS_NODE"),
        "volume": given("DATABRICKS_VOLUME") or "main.default.ebbtide",
    },
}
NAMED = [name for name, resources in JOBS.items() if resources] + ["gke"] * bool(
    given("GKE_PROJECT")
)
if not NAMED:
    raise pytest.UsageError(
        "Name a cloud with an EBBTIDE_LIVE_ variable: see docs/verification.md."
    )

pytestmark = pytest.mark.timeout(7200)


def ebbtide(*arguments):
    command = [Path(sys.executable).with_name("ebbtide"), *arguments, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    return json.loads(done.stdout)


def train(folder, cloud):
    resources = JOBS[cloud]
    if region := given(f"{resources['cloud'].upper()}_REGION"):
        resources = resources | {"regions": [region]}
    (folder / "job.py").write_text("import os; open('answer', 'w').write(os.environ['WORD'] * 2)")
    spec = {"name": f"live-{cloud}", "resources": resources, "run": "python job.py"}
    spec |= {"envs": {"WORD": "ebb"}, "outputs": ["answer"], "max_duration": "30m"}
    (folder / "ebbtide.yaml").write_text(json.dumps(spec))
    summary = ebbtide("run", folder)
    assert Path(summary["outputs"], "answer").read_text() == "ebbebb"
    return summary


def serve(folder):
    """The serving example as a smoke test. Its model is trained in a rehearsal, for free."""
    shutil.copytree(ROOT / "examples/serve", folder, dirs_exist_ok=True)
    trained = ebbtide("run", folder / "train.yaml", "--simulate")
    (model,) = {path.parent.parent for path in Path(trained["outputs"]).rglob("saved_model.pb")}
    fields = [f"resources.project={given('GKE_PROJECT')}", f"model.path={model}", "teardown=always"]
    return ebbtide("run", folder, *(part for field in fields for part in ("--set", field)))


@pytest.mark.parametrize("cloud", NAMED)
def test_it_works_and_leaves_nothing(tmp_path, cloud):
    summary = serve(tmp_path) if cloud == "gke" else train(tmp_path, cloud)
    assert (summary["outcome"], summary["cleanup"]) == ("succeeded", "clean")
    assert [entry for entry in ebbtide("reap", "--dry-run") if summary["id"] in str(entry)] == []
