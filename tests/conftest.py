import contextlib
import os
import shutil
import tempfile

import pytest

from ebbtide.simulator import transcript
from ebbtide.tests.support import discovery, prefect_server
from ebbtide.tests.support.cluster import cluster  # noqa: F401 (a fixture)
from ebbtide.tests.support.lab import OFFLINE, Lab
from ebbtide.tests.support.receiver import Receiver
from ebbtide.tests.support.seaweed import Gate, Seaweed

pytest.register_assert_rewrite("ebbtide.tests.support.contract")

_SERVER_HOME = "EBBTIDE_TEST_SERVER_HOME"
# These run for minutes on one worker. Started first, their waits overlap with the others' work.
_LONGEST_FIRST = (
    "system/test_serving.py",
    "system/test_short_lived_services.py",
    "system/test_serving_demos.py",
    "integration/test_deployments.py",
    "system/test_ui_and_alerts.py",
    "system/test_kubernetes_jobs.py",
    "system/test_upgrade.py",
    "integration/test_kept.py",
    "system/",
    "integration/",
    "",
)


def pytest_addoption(parser):
    parser.addoption(
        "--no-fork", action="store_true", help="start every command in a new interpreter"
    )


def pytest_configure(config):
    os.environ |= OFFLINE
    # Parallel workers inherit the folder, and so share the server that the first of them starts.
    if _SERVER_HOME not in os.environ:
        home = os.environ[_SERVER_HOME] = tempfile.mkdtemp(prefix="ebbtide-tests-")
        config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
        config.add_cleanup(prefect_server.daemon(home).stop)
    # One for each parallel worker, so that a fault fails the test that made the call.
    os.environ[transcript.VARIABLE] = f"{os.environ[_SERVER_HOME]}/transcript-{os.getpid()}.jsonl"


def pytest_collection_modifyitems(items):
    def rank(item):
        path = item.nodeid.removeprefix("tests/")
        return next(n for n, prefix in enumerate(_LONGEST_FIRST) if path.startswith(prefix))

    items.sort(key=rank)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and any(reporter.stats.get(kind) for kind in ("skipped", "xfailed", "xpassed")):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def check_google_calls():
    """Fails if a call to Google since the last check, or its reply, breaks Google's documents."""
    calls = discovery.Transcript(os.environ[transcript.VARIABLE])

    def check():
        if faults := calls.new_faults():
            pytest.fail("\n".join(["Google's discovery documents disagree:", *faults]), False)

    yield check
    check()


@pytest.fixture(autouse=True)
def _google_calls_are_checked(check_google_calls):
    yield
    check_google_calls()


@pytest.fixture(scope="session")
def prefect_env():
    """The variables that point a client at the shared Prefect server."""
    return prefect_server.client_env(os.environ[_SERVER_HOME])


@pytest.fixture(scope="session")
def open_lab(tmp_path_factory, prefect_env, pytestconfig):
    """Makes a lab that uses the shared Prefect server, for a `with` block."""

    def make(folder=None):
        fork = not pytestconfig.getoption("no_fork")
        lab = Lab(folder or tmp_path_factory.mktemp("lab"), prefect_env, fork=fork)
        return contextlib.closing(lab)

    return make


@pytest.fixture
def lab(tmp_path, open_lab):
    with open_lab(tmp_path / "lab") as made:
        yield made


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


@pytest.fixture
def receiver():
    with contextlib.closing(Receiver()) as made:
        yield made
