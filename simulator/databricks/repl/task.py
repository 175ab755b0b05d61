"""Runs one task as Databricks does: its text is executed among `spark` and `dbutils`."""

import json
import os
import signal
import sys
import threading
import traceback
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from .notebook import NotebookExit, Shell
from .spark import Cluster, Context, Session


def main(folder: Path) -> None:
    task = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_simulator, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    cluster = Cluster(folder, task["spark_conf"], task["workers"])
    given = {
        "spark": Session(cluster),
        "sc": Context(cluster),
        "dbutils": _dbutils(task),
        "display": lambda value: value.show() if hasattr(value, "show") else print(value),
    }
    # The installed module would look for a real workspace to sign in to.
    runtime = sys.modules["databricks.sdk.runtime"] = ModuleType("databricks.sdk.runtime")
    vars(runtime).update(given)
    report: dict[str, Any] = {}
    try:
        _run(task, {**given, "__name__": "__main__"})
    except NotebookExit as leaving:
        report = {"notebook_output": {"result": str(leaving)}}
    except BaseException as error:  # even sys.exit(0) fails a task
        report = {
            "error": f"{type(error).__name__}: {error}",
            "error_trace": traceback.format_exc(),
        }
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    (folder / "report.json").write_text(json.dumps(report))
    os._exit(0)  # a REPL runs no exit handlers and waits for no threads


def _run(task: dict[str, Any], namespace: dict[str, Any]) -> None:
    if script := task.get("spark_python_task"):
        path = script["python_file"]
        sys.argv = [path, *script.get("parameters", [])]
        exec(compile(Path(path).read_bytes(), path, "exec"), namespace)
    else:
        shell = Shell(task["notebooks"], namespace)
        namespace["get_ipython"] = lambda: shell
        shell.run(task["notebook_task"]["notebook_path"])


def _dbutils(task: dict[str, Any]) -> SimpleNamespace:
    widgets = dict(task.get("notebook_task", {}).get("base_parameters", {}))

    def secret(scope: str, key: str) -> str:
        if (value := task["secrets"].get(scope, {}).get(key.lower())) is None:
            raise ValueError(f"Secret does not exist with scope: {scope} and key: {key}")
        return value

    def widget(name: str) -> str:
        if name not in widgets:
            raise ValueError(f"No input widget named {name} is defined")
        return widgets[name]

    def define(name: str, defaultValue: str, *_: Any, **__: Any) -> None:
        widgets.setdefault(name, defaultValue)

    def leave(value: str) -> None:
        raise NotebookExit(value)

    return SimpleNamespace(
        secrets=SimpleNamespace(get=secret),
        widgets=SimpleNamespace(get=widget, text=define, dropdown=define, combobox=define),
        notebook=SimpleNamespace(exit=leave),
    )


def _end_with_simulator(pipe: int) -> None:
    os.read(pipe, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
