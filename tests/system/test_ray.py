"""The Ray example, with real Ray on two simulated nodes."""

import contextlib
import json
import secrets
from pathlib import Path

from ebbtide.infra.local import tools
from ebbtide.tests.support.lab import ISOLATED, Lab


def test_a_task_runs_on_each_node(tmp_path):
    tools.conda_program("pulumi-core", "pulumi")  # there is no network to install it from later
    settings = {
        "setup": "true",
        "envs.RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": 100_000_000,
        "envs.RAY_enable_worker_prestart": 0,
        "max_duration": "10m",
    }
    arguments = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    with contextlib.closing(Lab(tmp_path)) as lab:
        lab.ebbtide("init", "ray")
        token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
        result = lab.start("run", ".", "--json", *arguments, program=ISOLATED, env=token).wait(0)

        summary = result.json
        assert json.loads(Path(summary["outputs"], "ranks.json").read_text()) == [0, 1]
        assert "Node 1: `run` has exited 0. What it left running lives until" in result.stderr
        assert summary["cleanup"] == "clean"
