"""Real torchrun, on gloo, across two simulated nodes."""

import json
from pathlib import Path

from ebbtide.tests.support.ddp import stalling_example
from ebbtide.tests.support.files import matching


def test_training_survives_the_preemption_of_rank_1(lab):
    stalling_example(lab.project)
    # One machine plays both nodes, so gloo must not look for this host's outside address.
    settings = ("--set", "checkpoint_every=200ms", "--set", "envs.GLOO_SOCKET_IFNAME=lo")

    started = lab.start("run", "ebbtide.yaml", "--json", *settings)
    started.until_printed("epoch 4: loss", times=2)
    started.until(lambda: matching(lab.home, "simulated/**/checkpoints/**/*.json"), "a checkpoint")
    lab.ebbtide("sim", "preempt", "--rank", 1)
    result = started.wait(0)

    run = result.json
    assert [attempt["ended_by"] for attempt in run["attempts"]] == ["preempted", "exit"]
    assert result.text.count("going on after epoch") == 2
    assert result.text.count("epoch 1: loss") == 2, "once on each rank, and never again"
    metrics = json.loads(Path(run["outputs"], "results/metrics.json").read_text())
    assert metrics["world_size"] == 2
    assert metrics["accuracy"] > 0.95
    assert lab.left() == []
