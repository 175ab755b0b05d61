"""Finds the values that a Linux machine cannot take."""

import posixpath
from collections.abc import Iterator

from ..errors import Finding
from .base import HAS_NUL
from .literals import texts, workdir_paths
from .resources import VmResources
from .serve import ServeSpec
from .train import TrainSpec

# Linux's MAX_ARG_STRLEN, ARG_MAX under the usual stack limit, NAME_MAX and PATH_MAX.
_VARIABLE_BYTES = 128 * 1024
_ENVIRONMENT_BYTES = 2 * 1024 * 1024
_NAME_BYTES = 255
_PATH_BYTES = 4096
_SET_BY_BASH = ("BASHPID", "IFS", "LINENO", "OPTIND", "PPID", "PWD", "RANDOM", "SECONDS")


def machine_findings(spec: TrainSpec | ServeSpec) -> Iterator[Finding]:
    yield from (Finding(place, HAS_NUL) for place, text in texts(spec) if "\0" in text)
    if isinstance(spec, TrainSpec):
        yield from _variable_findings(spec)
        yield from _path_variable_findings(spec)
        for place, path in workdir_paths(spec):
            if _size(path) >= _PATH_BYTES or max(map(_size, path.split("/"))) > _NAME_BYTES:
                limits = f"{_NAME_BYTES} bytes in a name and {_PATH_BYTES - 1} in a path"
                yield Finding(place, f"Linux takes {limits}. Shorten this.")


def variable_fault(name: str, value: str) -> str | None:
    """Says why no program can be started with this variable. It never repeats the value."""
    if "\0" in value:
        return HAS_NUL
    if _size(f"{name}={value}") >= _VARIABLE_BYTES:
        return "Linux takes 128 KB in one variable at most. Put this in a file, and use inputs."
    return None


def _variable_findings(spec: TrainSpec) -> Iterator[Finding]:
    for name, value in spec.envs.items():
        if message := variable_fault(name, value):
            yield Finding(("envs", name), message)
    if sum(_size(f"{name}={value}") for name, value in spec.envs.items()) >= _ENVIRONMENT_BYTES:
        yield Finding(("envs",), "Linux takes 2 MB of variables at most. Put the data in files.")
    for key, names in {"envs": spec.envs, "secrets": spec.secrets}.items():
        for name in (name for name in names if name in _SET_BY_BASH):
            message = f"bash sets {name} itself, so the job may not see this value. Rename it."
            yield Finding((key, name), message, warning=True)


def _path_variable_findings(spec: TrainSpec) -> Iterator[Finding]:
    if "PATH" not in spec.envs or spec.container:
        return
    folders = {posixpath.normpath(folder) for folder in spec.envs["PATH"].split(":")}
    machines = [entry for entry in spec.resources if isinstance(entry, VmResources)]
    fix = 'Remove it, and write export PATH="FOLDER:$PATH" at the top of run.'
    if folders.isdisjoint({"/bin", "/usr/bin"}):
        # An image of the user's own may keep bash elsewhere.
        is_fatal = bool(machines) and not any(entry.vm_image for entry in machines)
        message = "this replaces the whole PATH and has no /usr/bin, so not even bash is found."
        yield Finding(("envs", "PATH"), f"{message} {fix}", warning=not is_fatal)
    elif machines:
        message = "this replaces the whole PATH, and so hides the job's own python and pip."
        yield Finding(("envs", "PATH"), f"{message} {fix}", warning=True)


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
