"""Imports the user's notebooks, and a wrapper that gives them a script's workdir and variables."""

import base64
import posixpath
from pathlib import Path

from databricks.sdk import WorkspaceClient
from databricks.sdk.service.workspace import ImportFormat, Language

from ...infra.databricks.api import MissingError, translated
from ..runner import JobError
from .bundle import loader

FOLDER_WIDGET = "ebbtide_folder"
VOLUME_WIDGET = "ebbtide_volume"

# The API takes 10 MB of base64.
_LARGEST = 7_500_000
_LANGUAGES = {
    ".py": Language.PYTHON,
    ".sql": Language.SQL,
    ".scala": Language.SCALA,
    ".r": Language.R,
}

# `%run` must be alone in its cell. It shares the interpreter and the widgets with these cells.
_WRAPPER = f"""\
# Databricks notebook source
_ebbtide_folder = dbutils.widgets.get("{FOLDER_WIDGET}")
{loader("_ebbtide_folder")}
_ebbtide = _ebbtide_launch.NotebookJob(_ebbtide_folder, dbutils.widgets.get("{VOLUME_WIDGET}"))
_ebbtide.begin(get_ipython())

# COMMAND ----------

# MAGIC %run "{{target}}"

# COMMAND ----------

if "_ebbtide" not in globals():
    raise RuntimeError("The notebook restarted Python. Install packages in the spec's setup.")
_ebbtide.end()
"""


def is_notebook(file: Path) -> bool:
    """Whether Databricks would take this file for a notebook, which `%run` can name."""
    suffix = file.suffix.lower()
    if suffix not in (".ipynb", *_LANGUAGES) or not file.is_file():
        return False
    if file.stat().st_size > _LARGEST:
        return False
    with file.open("rb") as text:
        return suffix == ".ipynb" or b"Databricks notebook source" in text.readline(100)


def import_notebook(client: WorkspaceClient, folder: str, name: str, file: Path) -> str:
    """Copy a notebook of the workdir into the workspace, and return its path there."""
    suffix = file.suffix.lower()
    if suffix != ".ipynb" and suffix not in _LANGUAGES:
        raise JobError(f"run.notebook: {name} is no notebook. Use .ipynb, {', '.join(_LANGUAGES)}.")
    path = f"{folder}/workdir/{posixpath.splitext(posixpath.normpath(name))[0]}"
    _import(client, path, file.read_bytes(), _LANGUAGES.get(suffix))
    return path


def import_wrapper(client: WorkspaceClient, folder: str, target: str) -> None:
    if '"' in target or not target.isprintable():
        raise JobError(f"run.notebook: %run cannot name {target!r}. Rename the notebook.")
    try:
        with translated():
            client.workspace.get_status(target)
    except MissingError:
        raise JobError(
            f"run.notebook: the workspace has no notebook {target}. "
            "Give its path with no extension, or name a file in the workdir."
        ) from None
    _import(client, wrapper_path(folder), _WRAPPER.format(target=target).encode(), Language.PYTHON)


def wrapper_path(folder: str) -> str:
    return f"{folder}/launch"


def _import(client: WorkspaceClient, path: str, content: bytes, language: Language | None) -> None:
    client.workspace.mkdirs(posixpath.dirname(path))
    client.workspace.import_(
        path,
        content=base64.b64encode(content).decode(),
        format=ImportFormat.SOURCE if language else ImportFormat.JUPYTER,
        language=language,
        overwrite=True,
    )
