import json

import pytest
from typer.testing import CliRunner

from ebbtide.cli.commands import cleanup
from ebbtide.cli.main import app
from ebbtide.infra.world import open_world
from ebbtide.runs import start
from ebbtide.runs.ledger import Ledger
from ebbtide.runs.ledger.schema import charges
from ebbtide.spec import from_dict


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("EBBTIDE_HOME", str(tmp_path))
    monkeypatch.setattr(start, "_start_watchdog", lambda run: run)  # no watchdog process
    world = open_world(simulate=True)
    yield Ledger(world)
    assert not world.simulator.stop(), "a test of policy started the simulator"


@pytest.fixture
def begin(ledger):
    runs = []

    def begin(**fields):
        resources = {"cloud": "gcp", "project": "lab", "accelerators": "L4:1"}
        spec = from_dict({"name": "job", "run": "true", "resources": resources} | fields)
        runs.append(start.begin(ledger.world, spec, start.Options()))
        return runs[-1]

    yield begin
    for run in runs:
        run.release()


@pytest.fixture
def ebbtide(ledger, monkeypatch):
    monkeypatch.setenv("EBBTIDE_SIMULATE", "1")
    monkeypatch.setattr(cleanup, "shield_terminal", lambda: None)

    def call(*arguments, code=0, env=None):
        result = CliRunner().invoke(
            app, arguments, catch_exceptions=False, env=env, prog_name="ebbtide"
        )
        assert result.exit_code == code, result.output
        return result.stdout

    return call


@pytest.fixture
def configure(tmp_path):
    return lambda **fields: (tmp_path / "config.yaml").write_text(json.dumps(fields))


@pytest.fixture
def charge(ledger):
    """Bills a run for machines between two times. With no end, they still bill."""

    def charge(run, usd_hour, started_at, ended_at=None, machines=1):
        times = {"started_at": started_at, "ended_at": ended_at}
        values = {"step": "step", "cloud": "gcp", "usd_hour": usd_hour, "machines": machines}
        ledger.db.write(charges.insert().values(run_id=run.id, **times, **values))

    return charge
