"""Packs ebbtide's code for the driver as a zip file, and writes the lines that load it."""

import io
import zipfile
from pathlib import Path

from .driver.capture import BUNDLE

# This is `ebbtide.jobs`, under a name that no package on the cluster has.
_PACKAGE = "_ebbtide_jobs"
_FOLDERS = ("supervisor", "databricks/driver")


def bundle() -> bytes:
    jobs = Path(__file__).parents[1]
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as modules:
        for package in (_PACKAGE, f"{_PACKAGE}/databricks"):
            modules.writestr(f"{package}/__init__.py", "")
        for path in (path for folder in _FOLDERS for path in sorted((jobs / folder).glob("*.py"))):
            modules.writestr(f"{_PACKAGE}/{path.relative_to(jobs)}", path.read_bytes())
    return packed.getvalue()


def loader(folder: str) -> str:
    """Returns source that imports `_ebbtide_launch`. `folder` is the staging folder, as source."""
    return (
        "import sys\n"
        f'sys.path.insert(0, {folder} + "/{BUNDLE}")\n'
        f"import {_PACKAGE}.databricks.driver.launch as _ebbtide_launch\n"
        "del sys.path[0]"
    )


# Databricks executes a task's text, so it has no `__file__`: its folder comes as an argument.
TASK = loader("sys.argv[1]") + "\n_ebbtide_launch.main(*sys.argv[1:3])\n"
