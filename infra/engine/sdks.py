"""Loads Pulumi's SDKs. Their lazy modules take seconds, and are not safe to share meanwhile."""

import contextlib
import importlib
import threading
from collections.abc import Sequence

_loading = threading.Lock()


def load(modules: Sequence[str]) -> None:
    with _loading:
        for module in modules:
            # A lazy module runs when it is asked for an attribute. `dir` does not count.
            hasattr(importlib.import_module(module), "__all__")


def load_ahead(modules: Sequence[str]) -> None:
    """Loads them in a thread, while the CLI starts. A failure is left for `load` to report."""

    def work() -> None:
        with contextlib.suppress(ImportError):
            load(modules)

    threading.Thread(target=work, name="sdk").start()
