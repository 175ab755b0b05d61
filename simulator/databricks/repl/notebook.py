"""Runs a notebook's cells, with the part of IPython and of the magic commands that jobs use."""

import linecache
import posixpath
import shlex
import subprocess
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any


class NotebookExit(BaseException):
    """`dbutils.notebook.exit` ends the whole run, as a success."""


class Shell:
    def __init__(self, notebooks: dict[str, list[str] | None], namespace: dict[str, Any]) -> None:
        self._notebooks = notebooks
        self._namespace = namespace
        self._after_cell: list[Callable[[Any], None]] = []
        self.events = SimpleNamespace(register=self._register)

    def run(self, path: str) -> None:
        cells = self._notebooks.get(path.removeprefix("/Workspace"))
        if cells is None:
            raise FileNotFoundError(f"Notebook not found: {path}")
        for number, cell in enumerate(cells, start=1):
            magic, _, text = cell.strip().replace("\n", " \n", 1).partition(" ")
            if magic == "%run":
                folder = posixpath.dirname(path)
                self.run(posixpath.normpath(posixpath.join(folder, shlex.split(text)[0])))
            elif magic == "%sh":
                subprocess.run(["bash", "-c", text], check=False)
            elif magic == "%sql":
                source = f"_sqldf = [spark.sql(s) for s in {text!r}.split(';') if s.strip()][-1]"
                self._run_python(source, f"<{path}, cell {number}>")
            elif magic == "%python" or not magic.startswith("%"):
                self._run_python(text if magic == "%python" else cell, f"<{path}, cell {number}>")
            elif not magic.startswith("%md"):
                raise NotImplementedError(f"The simulator does not play {magic} cells.")

    def _register(self, event: str, callback: Callable[[Any], None]) -> None:
        {"post_run_cell": self._after_cell}[event].append(callback)

    def _run_python(self, source: str, name: str) -> None:
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        result = SimpleNamespace(error_before_exec=None, error_in_exec=None)
        try:
            exec(compile(source, name, "exec"), self._namespace)
        except NotebookExit:
            raise
        except BaseException as error:
            result.error_in_exec = error
            raise
        finally:
            for callback in self._after_cell:
                callback(result)
