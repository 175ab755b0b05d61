import json
from pathlib import Path

from ebbtide.tests.support.lab import INSTANCE, ROOT


def test_the_replay_buffer_outlives_a_resize(lab):
    def run(*overrides):
        spec = ROOT / "examples/rl/ebbtide.yaml"
        outputs = lab.ebbtide("run", spec, "--json", *overrides).json["outputs"]
        (vm,) = (found for found in lab.left() if found["type"] == INSTANCE)
        metrics = json.loads(Path(outputs, "results/metrics.json").read_text())
        return vm["inputs"]["machineType"], metrics

    small, first = run()
    large, second = run("--set", "resources.cpus=32")

    assert (small.rpartition("-")[2], large.rpartition("-")[2]) == ("8", "32")
    assert (first["inherited"], second["inherited"]) == (0, first["transitions"])
    assert second["success"] > 0.55
    lab.ebbtide("down", "rl")
    assert lab.left() == []
