"""Resolves and checks the local paths that a spec names."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from ..errors import Finding, KeyPath, SpecError, shown, suggestion
from ..models.databricks import DatabricksResources, Notebook, PythonFile, parse_run
from ..models.job import is_archive, is_url, name_fault
from ..models.kubernetes import KubernetesResources
from ..models.machine_limits import variable_fault
from ..models.pipeline import resource_entries
from ..models.resources import Resources, VmResources
from ..models.serve import ServeSpec
from ..models.train import TrainSpec
from ..text import read_text
from .env_files import file_variables, looks_secret, secret_names
from .samples import read_samples
from .savedmodel import find_version


def absolute_path(location: str, folder: Path | None) -> str:
    """Resolve a local path against `folder`. With no folder, a relative path is a SpecError."""
    path = os.path.expanduser(location)
    if folder is None and not os.path.isabs(path):
        raise SpecError(f"{shown(location)} has no folder to start from. Write it in full.")
    return os.path.normpath(os.path.join(folder or "", path))


def anchor(spec: TrainSpec | ServeSpec, folder: Path | None) -> None:
    """Make each local path absolute, and replace a start-up script's file name by its text."""

    def absolute(location: str) -> str:
        return location if is_url(location) else absolute_path(location, folder)

    for entry in resource_entries(spec):
        if isinstance(entry, KubernetesResources) and entry.kubeconfig:
            entry.kubeconfig = absolute(entry.kubeconfig)
    if isinstance(spec, ServeSpec):
        spec.model.path = spec.model.path and absolute(spec.model.path)
        spec.canary.samples = spec.canary.samples and absolute(spec.canary.samples)
        return
    if isinstance(spec.workdir, str):
        spec.workdir = absolute(spec.workdir)
    elif ":" not in spec.workdir.url:
        spec.workdir.url = absolute(spec.workdir.url)
    spec.inputs = {name: absolute(source) for name, source in spec.inputs.items()}
    spec.storage = spec.storage and absolute(spec.storage)
    spec.env_file = spec.env_file and absolute(spec.env_file)
    for entry in spec.resources:
        if isinstance(entry, VmResources) and is_script_name(entry.startup_script):
            path = absolute(entry.startup_script or "")
            entry.startup_script = read_text(path, limit_mb=1) if os.path.isfile(path) else path


def train_findings(spec: TrainSpec, supplied: Collection[str] = ()) -> Iterator[Finding]:
    """Check a training spec's local files. `supplied` are inputs from earlier pipeline steps."""
    if isinstance(spec.workdir, str):
        yield from _workdir_findings(spec, spec.workdir)
    for name, source in spec.inputs.items():
        if name not in supplied and not is_url(source) and not os.path.exists(source):
            yield _missing(("inputs", name), source)
    if spec.storage and os.path.isfile(spec.storage):
        yield Finding(("storage",), f"{spec.storage} is a file. Name a folder or a bucket.")
    for index, entry in enumerate(spec.resources):
        if isinstance(entry, VmResources) and is_script_name(entry.startup_script):
            message = f"{entry.startup_script} was not read. Name a file here, or give its text."
            yield Finding(("resources", index, "startup_script"), message)
        yield from _kubeconfig_findings(entry, ("resources", index))
    yield from _variable_findings(spec)


def _variable_findings(spec: TrainSpec) -> Iterator[Finding]:
    in_file: dict[str, str] = {}
    try:
        in_file = file_variables(spec)
    except SpecError as error:
        exists = os.path.exists(path := spec.env_file or "")
        found = (Finding(("env_file",), str(fault)) for fault in error.faults)
        yield from found if exists else [_missing(("env_file",), path)]
    available = {*os.environ, *in_file}
    for name, secret in spec.secret_sources.items():
        if secret.env and secret.env not in available and not secret.optional:
            message = f"{secret.env} is not set here. The worker that runs the job will need it."
            place = ("secrets", name) if name in spec.secrets else ("container", "login")
            yield Finding(place, message, warning=True)
    for index, name in enumerate(spec.required_envs):
        if name not in available and name not in spec.envs:
            message = f"{name} is not set here. Pass --env {name}=VALUE to run, or export it."
            yield Finding(("required_envs", index), message, warning=True)
    hidden = secret_names(spec)
    for name, value in in_file.items():
        if fault := name_fault(name) or variable_fault(name, value):
            yield Finding(("env_file",), fault)
        elif name not in hidden and looks_secret(name):
            message = f"{name} looks like a secret, and logs would show it. List it in secrets."
            yield Finding(("env_file",), message, warning=True)


def serve_findings(spec: ServeSpec, model_supplied: bool = False) -> Iterator[Finding]:
    if not model_supplied and spec.model.path and not is_url(spec.model.path):
        try:
            find_version(spec.model.path, spec.model.version)
        except SpecError as error:
            yield Finding(("model", "path"), str(error))
    if spec.canary.samples:
        try:
            read_samples(spec.canary.samples)
        except SpecError as error:
            yield from (Finding(("canary", "samples"), str(fault)) for fault in error.faults)
    yield from _kubeconfig_findings(spec.resources, ("resources",))


def _kubeconfig_findings(entry: Resources, place: KeyPath) -> Iterator[Finding]:
    kubeconfig = entry.kubeconfig if isinstance(entry, KubernetesResources) else None
    if kubeconfig and not os.path.isfile(kubeconfig):
        yield _missing((*place, "kubeconfig"), kubeconfig)


def _workdir_findings(spec: TrainSpec, workdir: str) -> Iterator[Finding]:
    if is_archive(workdir):
        if not is_url(workdir) and not os.path.exists(workdir):
            yield _missing(("workdir",), workdir)
    elif is_url(workdir) or re.search(r"git@[\w.-]+:", workdir):
        message = "this is not a local folder. For a repository, write {url: GIT_URL, ref: main}."
        yield Finding(("workdir",), message)
    elif os.path.isfile(workdir):
        yield Finding(("workdir",), f"{workdir} is a file. Name the folder that holds it.")
    elif not os.path.isdir(workdir):
        yield _missing(("workdir",), workdir)
    elif (script := _databricks_script(spec)) and not os.path.isfile(Path(workdir, script)):
        message = f"the workdir has no {script}, so the job fails unless setup or inputs bring it."
        yield Finding(("run",), message, warning=True)


def _databricks_script(spec: TrainSpec) -> str | None:
    if not any(isinstance(entry, DatabricksResources) for entry in spec.resources):
        return None
    try:
        run = parse_run(spec.run or "")
    except SpecError:
        return None  # The model reports it.
    if isinstance(run, Notebook):
        return None if run.notebook.startswith("/") else run.notebook
    return run.path if isinstance(run, PythonFile) else None


def is_script_name(script: str | None) -> bool:
    return re.fullmatch(r"\S{1,1000}\.sh", script or "") is not None


def _missing(place: KeyPath, path: str) -> Finding:
    try:
        hint = suggestion(os.path.basename(path), os.listdir(os.path.dirname(path) or "."))
    except OSError:
        hint = ""
    fix = hint or " Create it, or correct the path, which starts from the spec's folder."
    return Finding(place, f"{path} does not exist.{fix}")
