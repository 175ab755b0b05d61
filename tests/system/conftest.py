import contextlib

import pytest

from ebbtide.tests.support import saved_models
from ebbtide.tests.support.containers import Podman


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return saved_models.export(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def podman():
    with contextlib.closing(Podman()) as engine:
        yield engine
