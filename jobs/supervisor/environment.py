"""The job's virtual environment, and whether its `setup` has been run here before."""

from __future__ import annotations

import glob
import hashlib
import importlib.util
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

from . import layout
from .snapshots import digest_of

GET_PIP = "https://bootstrap.pypa.io/get-pip.py"
_SYSTEM_PROGRAMS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")


def activate(warn: Callable[[str], None]) -> dict[str, str]:
    """Makes the environment if need be, and returns the variables that select it."""
    folder = layout.base() / "venv"
    if layout.read(folder / "made.json") != sys.version:
        _create(folder, warn)
        layout.write(folder / "made.json", sys.version)
    path = [str(folder / "bin"), os.environ.get("PATH", os.defpath)]
    # Images add CUDA's tools in a login script, which a command over SSH does not read.
    path += glob.glob("/usr/local/cuda/bin")
    return {"VIRTUAL_ENV": str(folder), "PATH": os.pathsep.join(path), "PYTHONUNBUFFERED": "1"}


def setup_fingerprint(script: str, envs: Mapping[str, str]) -> str:
    """Covers the script, and the variables and files that it names, such as requirements.txt."""
    parts = [script, *(f"{k}={v}" for k, v in sorted(envs.items()) if k in script)]
    uploaded = set(layout.read(layout.base() / "uploaded.json") or [])
    words = {os.path.normpath(word) for word in re.findall(r"[\w./+-]+", script)}
    if "." in words:
        words |= {"pyproject.toml", "setup.py", "setup.cfg"}
    paths = (layout.workdir() / name for name in sorted(words & uploaded))
    parts += [digest_of(path) for path in paths if path.is_file()]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def setup_record() -> Path:
    """Inside the environment, so that a new one is set up again."""
    return layout.base() / "venv" / "setup.json"


def _create(folder: Path, warn: Callable[[str], None]) -> None:
    # ensurepip takes seconds, and Ubuntu leaves it out.
    venv.EnvBuilder(system_site_packages=True, clear=True, symlinks=True).create(folder)
    packages = next(folder.glob("lib/python*/site-packages"))
    if sys.prefix != sys.base_prefix:
        # The image's Python is itself a virtual environment, which a new one would not see.
        line = f"import site; site.addsitedir({sysconfig.get_path('purelib')!a})\n"
        (packages / "image.pth").write_text(line)
    _wrap_scripts(folder)
    for name in ("pip", "pip3"):
        _wrap(folder, name, "-m", "pip")
    if not importlib.util.find_spec("pip"):
        _add_pip(folder, packages, warn)


def _wrap_scripts(folder: Path) -> None:
    """The image's torchrun, say, would start the image's Python, blind to what setup installs."""
    places = dict.fromkeys([sysconfig.get_path("scripts"), *os.get_exec_path()])
    for place in places:
        if os.path.realpath(place) in _SYSTEM_PROGRAMS:
            continue
        for script in glob.glob(f"{glob.escape(place)}/*"):
            name = os.path.basename(script)
            if _runs_on_the_images_python(script) and not (folder / "bin" / name).exists():
                _wrap(folder, name, script)


def _runs_on_the_images_python(script: str) -> bool:
    try:
        with open(script, "rb") as file:
            first = file.readline(256).strip()
    except OSError:
        return False
    if not re.fullmatch(rb"#!/[^\0]*/python[\d.]*", first):
        return False
    python = Path(os.fsdecode(first[2:]))
    # A tool with an environment of its own, as pipx makes, has packages that the job lacks.
    prefix = python.parent.parent
    apart = (prefix / "pyvenv.cfg").exists() and not any(
        prefix in Path(p).parents for p in sys.path
    )
    return not apart and python.resolve() == Path(sys.executable).resolve()


def _wrap(folder: Path, name: str, *arguments: str) -> None:
    command = shlex.join([str(folder / "bin" / "python"), *arguments])
    path = folder / "bin" / name
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    path.chmod(0o755)


def _add_pip(folder: Path, packages: Path, warn: Callable[[str], None]) -> None:
    bundled = f"{sysconfig.get_path('stdlib')}/ensurepip/_bundled"
    for place in (bundled, "/usr/share/python-wheels", "/usr/share/python3-wheels"):
        for wheel in glob.glob(f"{glob.escape(place)}/pip-*.whl"):
            with zipfile.ZipFile(wheel) as files:
                files.extractall(packages)
            return
    import urllib.request

    try:
        with urllib.request.urlopen(GET_PIP, timeout=20) as answer:
            script = answer.read()
        python = folder / "bin" / "python"
        subprocess.run([python, "-"], input=script, capture_output=True, check=True, timeout=300)
    except (OSError, subprocess.SubprocessError) as error:
        warn(f"The image has no pip, and installing it failed: {error}")
