import pytest

from ebbtide.tests.support import saved_models


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return saved_models.export(tmp_path_factory.mktemp("models"))
