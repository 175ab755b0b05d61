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
from typing import Any

from . import archive, layout, programs
from .programs import Pause
from .snapshots import digest_of
from .state import State

GET_PIP = "https://bootstrap.pypa.io/get-pip.py"
_SYSTEM_PROGRAMS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
# Scripts, Makefiles, requirements files and conda's environment files.
_NAMES_FILES = ("", ".sh", ".bash", ".py", ".mk", ".txt", ".in", ".yml", ".yaml")
_LARGEST_SCRIPT = 1 << 20


def activate(python: Mapping[str, Any] | None, state: State, pause: Pause) -> dict[str, str]:
    """Makes the environment if need be, and returns the variables that select it.

    `python` describes the version that the spec asks for. Without one, the image's is used.
    """
    folder, version = layout.base() / "venv", python["version"] if python else sys.version
    if layout.read(folder / "made.json") != version:
        if python:
            state.note(f"Installing Python {version}.")
            _create_with_uv(folder, python, state.warn, pause)
        else:
            _create(folder, state.warn)
        layout.write(folder / "made.json", version)
    path = [str(folder / "bin"), os.environ.get("PATH", os.defpath)]
    # Images add CUDA's tools in a login script, which a command over SSH does not read.
    path += glob.glob("/usr/local/cuda/bin")
    return {"VIRTUAL_ENV": str(folder), "PATH": os.pathsep.join(path), "PYTHONUNBUFFERED": "1"}


def setup_fingerprint(script: str, envs: Mapping[str, str]) -> str:
    """Covers the script, the files that it or its scripts name, and the variables they name."""
    uploaded = set(layout.read(layout.base() / "uploaded.json") or [])
    texts, files = [("", script)], set()
    for folder, text in texts:
        for name in sorted(_named_in(text, folder) & uploaded - files):
            if not (path := layout.workdir() / name).is_file():
                continue
            files.add(name)
            if path.suffix in _NAMES_FILES and path.stat().st_size < _LARGEST_SCRIPT:
                texts.append((os.path.dirname(name), path.read_text("utf-8", "replace")))
    named = [key for key in sorted(envs) if any(key in text for _, text in texts)]
    parts = [script, *(f"{key}={envs[key]}" for key in named)]
    parts += [digest_of(layout.workdir() / name) for name in sorted(files)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def setup_record() -> Path:
    """Inside the environment, so that a new one is set up again."""
    return layout.base() / "venv" / "setup.json"


def _named_in(text: str, folder: str) -> set[str]:
    """The paths that the text may mean, from the workdir or from the folder that it is in."""
    # The slash may follow a variable, as in "$HERE/requirements.txt".
    words = {word.lstrip("/") for word in re.findall(r"[\w./+-]+", re.sub(r"\$\w+", " ", text))}
    words.discard("")
    if "." in map(os.path.normpath, words):
        words |= {"pyproject.toml", "setup.py", "setup.cfg"}
    if "make" in words:
        words.add("Makefile")
    return {os.path.normpath(os.path.join(base, word)) for word in words for base in ("", folder)}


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


def _create_with_uv(
    folder: Path, python: Mapping[str, Any], warn: Callable[[str], None], pause: Pause
) -> None:
    if not (uv := python["uv"]):
        # pip finds it through whichever index the image is set up for.
        _create(tools := layout.base() / "uv", warn)
        pip = [str(tools / "bin/pip"), "install", "--ignore-installed", python["uv_requirement"]]
        programs.run("install uv", pip, pause)
        uv = str(tools / "bin/uv")
    archive.remove(str(folder))
    # An image's own Python often lacks pip, and the headers that Triton compiles against.
    own = ["--python", python["version"], "--python-preference=only-managed"]
    choice = ["--python", python["interpreter"]] if python["interpreter"] else own
    what = f"install Python {python['version']}"
    programs.run(what, [uv, "venv", "--no-project", *choice, str(folder)], pause)
    programs.run(what, [str(folder / "bin/python"), "-m", "ensurepip", "--default-pip"], pause)
    (folder / "bin/uv").symlink_to(uv)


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
