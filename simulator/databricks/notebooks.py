"""The workspace's notebooks, each kept as its list of cells."""

import base64
import json
import posixpath
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..web import Request, Route
from .wire import USER, invalid, missing

if TYPE_CHECKING:
    from ..world import World


class Notebooks:
    def __init__(self, world: "World") -> None:
        # By path. A folder is None.
        self.objects = world.store.section("databricks-workspace")

    def routes(self) -> Sequence[Route]:
        base = "/api/2.0/workspace"
        return [
            Route("POST", f"{base}/mkdirs", self._mkdirs),
            Route("POST", f"{base}/import", self._import),
            Route("POST", f"{base}/delete", self._delete),
            Route("GET", f"{base}/get-status", self._status),
        ]

    def _mkdirs(self, request: Request) -> None:
        path = request.json()["path"]
        if not path.startswith("/"):
            raise invalid(f"Path ({path}) doesn't start with '/'")
        while path not in ("/", "/Users", f"/Users/{USER}"):
            self.objects.setdefault(path, None)
            path = posixpath.dirname(path)

    def _import(self, request: Request) -> None:
        given = request.json()
        path, form = given["path"], given.get("format", "SOURCE")
        if (parent := posixpath.dirname(path)) not in self.objects:
            raise missing(f"The parent folder ({parent}) does not exist.")
        if path in self.objects and not given.get("overwrite"):
            raise CloudError(f"Path ({path}) already exists.", 400, "RESOURCE_ALREADY_EXISTS")
        if len(given["content"]) > 10 << 20:
            raise CloudError("The content exceeds 10 MB.", 400, "MAX_NOTEBOOK_SIZE_EXCEEDED")
        text = base64.b64decode(given["content"]).decode("utf-8-sig", "replace")
        if form == "JUPYTER":
            self.objects[path] = _jupyter_cells(text)
        elif form == "SOURCE" and given.get("language") in ("PYTHON", "SQL", "SCALA", "R"):
            self.objects[path] = _source_cells(text, given["language"])
        else:
            raise invalid("The SOURCE format needs a language.")

    def _delete(self, request: Request) -> None:
        given = request.json()
        path = self._existing(given["path"])
        below = [other for other in self.objects if other.startswith(f"{path}/")]
        if below and not given.get("recursive"):
            raise CloudError(f"Folder ({path}) is not empty", 400, "DIRECTORY_NOT_EMPTY")
        for gone in (path, *below):
            del self.objects[gone]

    def _status(self, request: Request) -> dict[str, str]:
        path = self._existing(request.query["path"].removeprefix("/Workspace"))
        kind = "DIRECTORY" if self.objects[path] is None else "NOTEBOOK"
        return {"path": path, "object_type": kind}

    def _existing(self, path: str) -> str:
        if path not in self.objects:
            raise missing(f"Path ({path}) doesn't exist.")
        return path


def _jupyter_cells(text: str) -> list[str]:
    try:
        return ["".join(c["source"]) for c in json.loads(text)["cells"] if c["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError):
        raise invalid("The content is not a Jupyter notebook.") from None


def _source_cells(text: str, language: str) -> list[str]:
    text = re.sub(r"\A(#|--|//) Databricks notebook source\n", "", text.replace("\r\n", "\n"))
    cells = re.split(r"(?m)^(?:#|--|//) COMMAND -{10}$", text)
    cells = [re.sub(r"(?m)^(#|--|//) (MAGIC ?|DBTITLE .*\n)", "", cell).strip() for cell in cells]
    if language == "PYTHON":
        return cells
    return [cell if cell.startswith("%") else f"%{language.lower()}\n{cell}" for cell in cells]
