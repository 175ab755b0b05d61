import shutil

import pytest

from ebbtide.tests.support.seaweed import Gate, Seaweed
from ebbtide.tests.support.sshd import Site


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("EBBTIDE_HOME", str(tmp_path / "home"))
    site = Site(tmp_path)
    yield site
    site.close()


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweed")
    server = Seaweed(folder)
    yield server
    server.close()
    shutil.rmtree(folder)


@pytest.fixture
def gate(seaweed):
    gate = Gate(seaweed.port)
    yield gate
    gate.close()
