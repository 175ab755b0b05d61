import pytest

from ebbtide.tests.support.sshd import Site


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("EBBTIDE_HOME", str(tmp_path / "home"))
    site = Site(tmp_path)
    yield site
    site.close()
