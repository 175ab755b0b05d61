import os
import shutil
import tempfile
from pathlib import Path

import pytest

from ebbtide.tests.support import prefect_server
from ebbtide.tests.support.cluster import cluster  # noqa: F401 (one for the whole session)
from ebbtide.tests.support.lab import OFFLINE, Lab

_SERVER_HOME = "EBBTIDE_TEST_SERVER_HOME"


def pytest_configure(config):
    os.environ |= OFFLINE
    # Parallel workers inherit the folder, and so share the server that the first of them starts.
    if _SERVER_HOME not in os.environ:
        home = os.environ[_SERVER_HOME] = tempfile.mkdtemp(prefix="ebbtide-tests-")
        config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
        config.add_cleanup(prefect_server.daemon(home).stop)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and any(reporter.stats.get(kind) for kind in ("skipped", "xfailed", "xpassed")):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def prefect_env():
    """The variables that point a client at the shared Prefect server."""
    return prefect_server.client_env(os.environ[_SERVER_HOME])


@pytest.fixture
def lab(tmp_path, prefect_env):
    made = Lab(tmp_path / "lab", prefect_env)
    yield made
    made.close()


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory, prefect_env):
    """For tests of one module that look at the same runs."""
    made = Lab(Path(tmp_path_factory.mktemp("lab")), prefect_env)
    yield made
    made.close()
