"""`make demo-pipeline`: features on Spark, training, serving, one prediction, and nothing left."""

import json
import sys

from ebbtide.tests.cluster import install
from ebbtide.tests.cluster.demo import ask
from ebbtide.tests.cluster.rehearsal import rehearsal, say


def main():
    with rehearsal("pipeline") as demo:
        try:
            show(demo.ebbtide, demo.kubectl, demo.project)
        finally:
            say("Tearing it down")
            print(demo.ebbtide("down", "retrain", check=False), end="")
        demo.require_nothing_left()
        print("The simulator holds only the Databricks volume, which is never deleted.")


def show(ebbtide, kubectl, project):
    say("Running the pipeline on simulated Databricks, GCP and GKE")
    packages = f"steps.1.spec.envs.PYTHONPATH={install.tensorflow_packages()}"
    run = json.loads(ebbtide("run", "ebbtide.yaml", "--set", packages, "--json", check=False))
    if run["exit_code"]:
        sys.exit(run.get("error") or run["reason"] or "\n".join(run["standing"]))
    for step in run["steps"]:
        attempt = step["attempts"][-1]
        where = f"{attempt['cloud']} {attempt['machine']}"
        print(f"{step['name']} {step['outcome']} on {where}: {step['cleanup']}")
    ask(kubectl, run["endpoint"], project / "samples.jsonl")


if __name__ == "__main__":
    main()
