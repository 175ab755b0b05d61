import os

import pytest


def pytest_collection_modifyitems(config, items):
    """Drops each test whose `needs` name a variable that is not set."""

    def is_wanted(item):
        names = (name for mark in item.iter_markers("needs") for name in mark.args)
        return all(os.environ.get(f"EBBTIDE_LIVE_{name}") for name in names)

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
    if not items:
        raise pytest.UsageError(
            "Name a cloud with an EBBTIDE_LIVE_ variable: see docs/reference/verification.md."
        )


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(names): the EBBTIDE_LIVE_ variables that it needs")
