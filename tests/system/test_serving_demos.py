"""The demos and the gated example, on real Spark, TensorFlow and Kubernetes."""

import json
import re
import sys

import pytest

from ebbtide.tests.cluster import install
from ebbtide.tests.support.clouds import traces
from ebbtide.tests.support.lab import until

pytestmark = pytest.mark.xdist_group("demos")


@pytest.mark.timeout(1800)
def test_the_example_pipeline_ends_with_a_right_prediction(lab, cluster):
    env = {"EBBTIDE_SIM_KUBECONFIG": str(cluster.kubeconfig)}
    demo = lab.start("-m", "ebbtide.tests.cluster.demo_pipeline", program=[sys.executable], env=env)
    shown = demo.wait(0, timeout=1500).text

    assert re.findall(r"^(\S+) succeeded on (.+): (\w+)$", shown, re.MULTILINE) == [
        ("retrain-features", "databricks i3.xlarge", "clean"),
        ("retrain-model", "gcp g2-standard-4", "clean"),
        ("retrain-service", "gke e2-standard-2", "kept"),
    ]
    assert float(re.search(r"Accuracy on held-out images: (\S+)", shown)[1]) > 0.9
    assert json.loads(re.search(r"Prediction: (.+)", shown)[1])["digit"] == 0
    assert [name for name in cluster.names("deployments,services") if "retrain" in name] == []


def test_the_demo_trains_serves_predicts_and_leaves_nothing(lab, cluster):
    named = {"EBBTIDE_SIM_KUBECONFIG": str(cluster.kubeconfig)}
    (scratch := lab.folder / "scratch").mkdir()
    command = ("-m", "ebbtide.tests.cluster.demo")
    done = lab.start(*command, program=[sys.executable], env=named | {"TMPDIR": str(scratch)})
    text = done.wait(0).stdout
    assert json.loads(text.partition("Prediction: ")[2].splitlines()[0])["digit"] == 0
    assert "The simulator holds nothing." in text
    assert not list(scratch.glob("ebbtide-demo-*"))
    until(lambda: not lab.processes(), "the demo's processes to end")


@pytest.mark.timeout(1800)
def test_the_gated_example_serves_a_good_model_and_skips_a_bad_one(lab, cluster):
    lab.env["EBBTIDE_SIM_KUBECONFIG"] = str(cluster.kubeconfig)
    lab.ebbtide("init", "gated")
    sample = json.loads((lab.project / "samples.jsonl").read_text().splitlines()[0])
    run = ["run", "ebbtide.yaml", "--json", "--env", f"PYTHONPATH={install.tensorflow_packages()}"]
    run += ["--set", "steps.2.spec.canary.bake=3s", "--set", "steps.2.spec.canary.max_p95=20s"]

    def served():
        return cluster.get("deployment", "gated-service")["spec"]["template"]

    try:
        good = lab.ebbtide(*run, "--set", "steps.0.spec.matrix.envs.LR=[0.01, 0.5]", timeout=1200)
        search, evaluate, ship = good.json["steps"]
        (best,) = (trial for trial in search["trials"] if trial["id"] == search["best"])
        assert (best["parameters"], ship["outcome"]) == ({"envs.LR": "0.5"}, "succeeded")
        assert evaluate["metrics"]["accuracy"] >= 0.9
        before = served()

        bad = lab.ebbtide(*run, "--set", "steps.0.spec.matrix.envs.LR=[1e-4]", timeout=600).json
        assert [step["outcome"] for step in bad["steps"]] == ["succeeded", "succeeded", "skipped"]
        assert (bad["outcome"], served()) == ("succeeded", before)
        cluster.call("gated-caller", ship["endpoint"], sample["instance"], calls=1)
        (answer,) = until(lambda: cluster.answers("gated-caller"), "a prediction", every=0.5)
        assert answer["digit"] == sample["expect"]["digit"]
    finally:
        cluster("delete", "pod", "gated-caller", "--ignore-not-found")
        lab.ebbtide("down", "gated-service", code=None)
    assert traces(lab) == []
