from pathlib import Path
from textwrap import dedent

import pytest

from ebbtide.spec import inspect


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EBBTIDE_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("EBBTIDE_CATALOG", raising=False)


@pytest.fixture
def write():
    def write(text, name="spec.yaml"):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return path

    return write


@pytest.fixture
def job(write):
    """Writes a training spec. `resources` is on line 2, and `extra` starts on line 4."""

    def job(extra="", resources="cloud: gcp, project: p", run="python train.py", name="spec.yaml"):
        return write(f"name: job\nresources: {{{resources}}}\nrun: {run}\n{dedent(extra)}", name)

    return job


@pytest.fixture
def faults():
    def faults(path, *overrides):
        report = inspect(path, overrides)
        assert report.spec is None
        return [str(fault) for fault in report.faults]

    return faults


@pytest.fixture
def saved_model(write):
    def saved_model(folder, shards=1):
        write(b"VarHandleOp", f"{folder}/saved_model.pb")
        write(b"index", f"{folder}/variables/variables.index")
        for shard in range(shards):
            write(b"weights", f"{folder}/variables/variables.data-{shard:05}-of-{shards:05}")
        return Path(folder)

    return saved_model
