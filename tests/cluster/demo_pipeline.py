"""`make demo-pipeline`: features on Spark, training, serving, one prediction, and nothing left."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ebbtide.tests.cluster import host, install
from ebbtide.tests.cluster.demo import ask, say
from ebbtide.tests.cluster.kubectl import Kubectl


def main():
    with contextlib.ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="ebbtide-demo-")))
        project = folder / "project"
        project.mkdir()
        if not (kubeconfig := os.environ.get("EBBTIDE_SIM_KUBECONFIG")):
            say("Booting a Kubernetes cluster")
            undo.callback(host.down, folder / "cluster")
            kubeconfig = host.up(folder / "cluster")
        env = {k: v for k, v in os.environ.items() if not k.startswith("EBBTIDE_SIM_")} | {
            "EBBTIDE_HOME": str(folder / "home"),
            "EBBTIDE_SIMULATE": "1",
            "EBBTIDE_SIM_KUBECONFIG": os.path.abspath(kubeconfig),
        }

        def ebbtide(*arguments):
            command = [Path(sys.executable).with_name("ebbtide"), *arguments]
            done = subprocess.run(command, cwd=project, env=env, stdout=subprocess.PIPE, text=True)
            return done.stdout

        undo.callback(ebbtide, "stop")
        ebbtide("init", "pipeline")
        try:
            show(ebbtide, Kubectl(kubeconfig), project)
        finally:
            say("Tearing it down")
            print(ebbtide("down", "retrain"), end="")
        held = json.loads(ebbtide("sim", "resources", "--json"))
        if left := [found["name"] for found in held if not found["type"].endswith(":Volume")]:
            sys.exit(f"Still there: {', '.join(left)}")
        print("The simulator holds only the Databricks volume, which is never deleted.")


def show(ebbtide, kubectl, project):
    say("Running the pipeline on simulated Databricks, GCP and GKE")
    packages = f"steps.1.spec.envs.PYTHONPATH={install.tensorflow_packages()}"
    run = json.loads(ebbtide("run", "ebbtide.yaml", "--set", packages, "--json"))
    if run["exit_code"]:
        sys.exit(run.get("error") or run["reason"] or "\n".join(run["standing"]))
    for step in run["steps"]:
        attempt = step["attempts"][-1]
        where = f"{attempt['cloud']} {attempt['machine']}"
        print(f"{step['name']} {step['outcome']} on {where}: {step['cleanup']}")
    ask(kubectl, run["endpoint"], project / "samples.jsonl")


if __name__ == "__main__":
    try:
        main()
    except host.ClusterError as error:
        sys.exit(str(error))
