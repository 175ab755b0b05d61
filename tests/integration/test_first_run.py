"""What a newcomer does: install, `init`, `run`, with no server and no account."""

import json
import shutil
import stat
import subprocess
import sys
import urllib.error
import venv
from pathlib import Path

import pytest

from ebbtide.infra.local.daemon import direct
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import ROOT, Lab, until
from ebbtide.tests.support.prefect_server import ask


def install(folder, requirement):
    """Into a new environment that borrows only the dependencies from ours."""
    venv.create(folder)
    python = folder / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check"]
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))
    flags = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    subprocess.run([*pip, "install", "--quiet", *flags, requirement], check=True)
    return [folder / "bin/ebbtide"]


@pytest.fixture
def clone(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    return tmp_path / "clone"


def test_from_a_wheel_with_no_server(tmp_path, clone):
    build = ["wheel", "--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", *build, "-w", tmp_path, clone], check=True)
    ebbtide = install(tmp_path / "venv", next(tmp_path.glob("*.whl")))
    installed = next((tmp_path / "venv").glob("lib/*/site-packages/ebbtide"))
    wanted = {p.relative_to(clone) for p in clone.glob("[a-z]*/**/*") if p.is_file()}
    left_out = {"tests", "docs", "benchmarks", "scripts", "build", "ebbtide.egg-info"}
    assert [p for p in wanted if p.parts[0] not in left_out and not (installed / p).exists()] == []
    shutil.rmtree(clone)

    lab = Lab(tmp_path / "lab")
    del lab.env["EBBTIDE_SIMULATE"]
    try:
        for name in ("flows/__init__.py", "tasks.py", "infra.py", "spec.py"):
            lab.write(name, "raise SystemExit('a module of the user was imported')")
        lab.start("init", program=ebbtide).wait(0)
        run = lab.start("run", "ebbtide.yaml", "--simulate", program=ebbtide).wait(0)
        assert float(run.stdout.split("held-out accuracy: ")[1].split()[0]) > 0.95
        assert "succeeded (simulated)" in run.stdout
        assert lab.start("status", "--json", program=ebbtide).wait(0).json == [], "real is apart"
        lab.env["EBBTIDE_SIMULATE"] = "1"
        assert lab.left() == []
        _check_local_server(lab, run.stdout)
        _check_teardown_without_the_server(lab)
    finally:
        lab.close()


def _check_local_server(lab, printed):
    url = json.loads((lab.home / "prefect/endpoints.json").read_text())["url"]
    assert url.startswith("http://127.0.0.1:")
    assert f"{url}/" in printed
    for private in ("prefect/password", "simulated/passphrase"):
        assert stat.S_IMODE((lab.home / private).stat().st_mode) == 0o600
    with pytest.raises(urllib.error.HTTPError, match="401"):
        direct.open(f"{url}/api/admin/settings")
    with direct.open(url) as page:
        assert b"<html" in page.read().lower()
    password = (lab.home / "prefect/password").read_text()
    server = {"PREFECT_API_URL": f"{url}/api", "PREFECT_API_AUTH_STRING": password}
    summary = lab.status("digits")
    assert Path(summary["outputs"], "results/model.pkl").stat().st_size > 10_000
    artifact = ask(server, "GET", "/artifacts/digits-summary/latest")["data"]
    assert f"{summary['id']} (simulated)" in artifact
    assert "| Outcome | succeeded |" in artifact

    def tasks():
        found = ask(server, "POST", "/task_runs/filter", {"sort": "EXPECTED_START_TIME_ASC"})
        return [task["name"] for task in found]

    until(lambda: "teardown" in tasks(), "the server to record the tasks", every=0.5)
    assert tasks() == [
        "check",
        *("gcp.create_network", "gcp.create_service_account", "gcp.create_instances"),
        *("wait_until_ready", "upload", "run_job", "collect", "teardown"),
    ]


def _check_teardown_without_the_server(lab):
    (server,) = lab.processes("ebbtide.deployments.server_process")
    job = GatedJob(lab)
    run = lab.start("run", job.spec, "--json")
    run.until_printed("waiting")
    assert lab.processes("ebbtide.deployments.server_process") == [server], "it is reused"
    server.kill()
    job.open()
    summary = run.wait(0, timeout=150).json  # with Prefect's own retries it takes over 400 s
    assert (summary["outcome"], summary["cleanup"], lab.left()) == ("succeeded", "clean", [])
    assert lab.ebbtide("stop", "--json").json == {"stopped": ["simulator"]}
    until(lambda: not lab.processes(), "every background process to end", 60)


def test_from_a_git_url(tmp_path, clone, lab):
    ebbtide = install(tmp_path / "venv", f"git+file://{clone}")
    lab.write("flows/__init__.py", "raise SystemExit('a module of the user was imported')")
    lab.write("tasks.py", "raise SystemExit('a module of the user was imported')")
    lab.start("init", program=ebbtide).wait(0)
    assert "already" in lab.start("init", program=ebbtide).wait(2).stderr
    lab.env["EBBTIDE_IDLE_SECONDS"] = "30"
    run = lab.start("run", ".", "--set", "envs.EPOCHS=2", "--json", program=ebbtide).wait(0)
    metrics = json.loads(Path(run.json["outputs"], "results/metrics.json").read_text())
    assert metrics["epochs"] == 2
    until(lambda: not lab.processes(), "the idle simulator to end")
