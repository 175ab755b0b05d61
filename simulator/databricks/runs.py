"""One-off job runs. A fault whose `where` is `jobs` applies only to these calls."""

import random
import shutil
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import CloudError
from ..store import Json
from ..web import Request, Response, Route
from .clusters import CLUSTER, workers
from .process import Driver
from .wire import USER, invalid, page

if TYPE_CHECKING:
    from .plugin import Databricks

_PLACES = ("databricks", "jobs")
_ACTIVE = ("PENDING", "RUNNING", "TERMINATING")


class Runs:
    def __init__(self, workspace: "Databricks") -> None:
        self._workspace = workspace
        self._world = workspace.world
        self._runs = workspace.store.section("databricks-runs")
        self._drivers: dict[int, Driver] = {}
        # Too large for the state file, which is written at every change.
        self._outputs: dict[int, Json] = {}

    def fail_all(self) -> None:
        """Ends the runs whose drivers went with an earlier simulator."""
        for run in self._active():
            self._end(run, "INTERNAL_ERROR", "FAILED", "DRIVER_ERROR", "The driver was restarted.")

    def routes(self) -> Sequence[Route]:
        base = "/api/2.2/jobs/runs"
        return [
            Route("POST", f"{base}/submit", self._submit),
            Route("GET", f"{base}/get", self._get),
            Route("GET", f"{base}/get-output", self._get_output),
            Route("GET", f"{base}/list", self._list),
            Route("POST", f"{base}/cancel", self._cancel),
        ]

    def busy(self) -> bool:
        return bool(self._drivers or self._active())

    def active_on(self, cluster_id: str) -> list[Json]:
        return [run for run in self._active() if _cluster_id(run) == cluster_id]

    def lose_cluster(self, cluster_id: str, how: str) -> None:
        for run in self.active_on(cluster_id):
            message = f"Cluster '{cluster_id}' {how} during the run."
            self._interrupt(run, "INTERNAL_ERROR", "FAILED", "CLUSTER_ERROR", message)
        shutil.rmtree(self._disk(cluster_id), ignore_errors=True)

    def tick(self) -> None:
        for run in self._active():
            if run["timeout"] and time.time() > run["submitted"] + run["timeout"]:
                self._interrupt(run, "TERMINATED", "TIMEDOUT", "CANCELED", "Run timed out")
            elif run["life"] == "PENDING":
                self._try_to_start(run)

    def kill_all(self) -> None:
        for driver in self._drivers.values():
            driver.kill()

    def _active(self) -> list[Json]:
        return [run for run in self._runs.values() if run["life"] in _ACTIVE]

    def _submit(self, request: Request) -> Json | Response:
        given = request.json()
        token = given.get("idempotency_token", "")
        if len(token) > 64:
            raise invalid("The idempotency token must have at most 64 characters.")
        for run in self._runs.values():
            if token and run["token"] == token:
                return {"run_id": run["id"]}
        task = _only_task(given)
        run_id, clusters = random.randrange(10**14, 10**15), self._workspace.clusters
        if "new_cluster" in task:
            _require_access(task["new_cluster"].get("single_user_name"), "a job cluster")
            cluster = clusters.create_for_job(run_id, task["new_cluster"])
        else:
            cluster = clusters.get(task.get("existing_cluster_id", ""))
            _require_access(cluster.inputs.get("singleUserName"), f"cluster {cluster.id}")
        run = self._runs[str(run_id)] = {
            "id": run_id,
            "name": given.get("run_name", "Untitled"),
            "token": token,
            "task": task,
            "cluster": cluster.id,
            "timeout": given.get("timeout_seconds", 0),
            "submitted": time.time(),
            "life": "PENDING",
        }
        self._try_to_start(run)
        if self._world.faults.take("lost-reply", _PLACES):
            return Response(drop=True)
        return {"run_id": run_id}

    def _try_to_start(self, run: Json) -> None:
        clusters = self._workspace.clusters
        cluster = clusters.get(_cluster_id(run))
        state = clusters.state(cluster)
        if state == "TERMINATED" and (run.get("woke") or "new_cluster" in run["task"]):
            message = f"Cluster '{cluster.id}' was terminated: {cluster.data['reason']['code']}"
            self._end(run, "INTERNAL_ERROR", "FAILED", "CLUSTER_ERROR", message)
        elif state == "TERMINATED":
            run["woke"] = True
            clusters.start(cluster)
        elif state in ("RUNNING", "RESIZING"):
            task = {
                **self._localised(run["task"]),
                "spark_conf": cluster.inputs.get("sparkConf", {}),
                "workers": workers(cluster),
                "secrets": self._workspace.scopes.values,
                "notebooks": self._workspace.notebooks.objects,
            }
            folder = self._world.home / "databricks" / "drivers" / str(run["id"])
            driver = self._drivers[run["id"]] = Driver(folder, self._disk(cluster.id), task)
            run["life"] = "RUNNING"
            secrets = [value for scope in task["secrets"].values() for value in scope.values()]
            threading.Thread(target=self._follow, args=(run, driver, secrets), daemon=True).start()

    def _disk(self, cluster_id: str) -> Path:
        return self._world.home / "databricks" / "disks" / cluster_id

    def _localised(self, value: Any) -> Any:
        """Rewrites a task's /Volumes paths, since only root could mount anything there."""
        if isinstance(value, dict):
            return {key: self._localised(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._localised(item) for item in value]
        if isinstance(value, str) and value.startswith("/Volumes/"):
            return str(self._workspace.volumes.root / value.removeprefix("/Volumes/"))
        return value

    def _follow(self, run: Json, driver: Driver, secrets: list[str]) -> None:
        output = driver.wait()
        for secret in filter(None, secrets):
            output["logs"] = output.get("logs", "").replace(secret, "[REDACTED]")
        with self._world.locked():
            del self._drivers[run["id"]]
            self._outputs[run["id"]] = output
            if cluster := self._world.store.get(CLUSTER, _cluster_id(run)):
                cluster.data["used"] = time.time()
            if "fate" in run:
                self._end(run, *run.pop("fate"))
            elif "error" in output:
                message = "Workload failed, see run output for details"
                self._end(run, "INTERNAL_ERROR", "FAILED", "RUN_EXECUTION_ERROR", message)
            else:
                self._end(run, "TERMINATED", "SUCCESS", "SUCCESS", "")

    def _interrupt(self, run: Json, *ending: str) -> None:
        """Ends a run early, with the arguments of `_end`. A running one first loses its driver."""
        if run["life"] == "PENDING":
            self._end(run, *ending)
        elif run["life"] == "RUNNING":
            run.update(life="TERMINATING", fate=ending)
            self._drivers[run["id"]].kill()

    def _end(self, run: Json, life: str, result: str, code: str, message: str) -> None:
        run.update(life=life, result=result, code=code, message=message)
        cluster = self._world.store.get(CLUSTER, _cluster_id(run))
        if cluster and "new_cluster" in run["task"]:
            self._workspace.clusters.end_with_job(cluster)
            shutil.rmtree(self._disk(cluster.id), ignore_errors=True)

    def _find(self, run_id: Any) -> Json:
        if not (run := self._runs.get(str(run_id))):
            raise invalid(f"Run {run_id} does not exist.")
        return run

    def _show(self, run: Json) -> Json:
        state = {"life_cycle_state": run["life"], "state_message": run.get("message", "")}
        status: Json = {"state": run["life"] if run["life"] in _ACTIVE else "TERMINATED"}
        if "result" in run:
            state["result_state"] = run["result"]
            status["termination_details"] = {"code": run["code"], "message": run["message"]}
        own = {"run_id": run["id"] + 1, "cluster_instance": {"cluster_id": _cluster_id(run)}}
        return {
            "run_id": run["id"],
            "run_name": run["name"],
            "run_type": "SUBMIT_RUN",
            "run_page_url": f"{self._world.url}/jobs/runs/{run['id']}",
            "start_time": int(run["submitted"] * 1000),
            "state": state,
            "status": status,
            "tasks": [run["task"] | own | {"state": state}],
        }

    def _get(self, request: Request) -> Json:
        if self._world.faults.take("flaky", _PLACES):
            message = "The service at /api/2.2/jobs/runs/get is temporarily unavailable."
            raise CloudError(message, 503, "TEMPORARILY_UNAVAILABLE")
        return self._show(self._find(request.query.get("run_id")))

    def _get_output(self, request: Request) -> Json:
        if request.query.get("run_id") in self._runs:
            raise invalid(
                "Retrieving the output of runs with multiple tasks is not supported. "
                "Please retrieve the output of each individual task run instead."
            )
        run = self._find(int(request.query.get("run_id") or 0) - 1)
        output = dict(self._outputs.get(run["id"], {}))
        if "notebook_task" in run["task"]:
            output.pop("logs", None)
        return {**output, "metadata": self._show(run)}

    def _list(self, request: Request) -> Json:
        runs = self._active() if request.query.get("active_only") == "true" else self._runs.values()
        since = int(request.query.get("start_time_from") or 0) / 1000
        shown = [self._show(run) for run in reversed(list(runs)) if run["submitted"] >= since]
        if request.query.get("expand_tasks") != "true":
            shown = [{key: run[key] for key in run if key != "tasks"} for run in shown]
        return page(request, "runs", shown)

    def _cancel(self, request: Request) -> None:
        run = self._find(request.json().get("run_id"))
        self._interrupt(run, "TERMINATED", "CANCELED", "USER_CANCELED", "Run cancelled by user")


def _cluster_id(run: Json) -> str:
    return run["task"].get("existing_cluster_id") or run["cluster"]


def _require_access(single_user: str | None, cluster: str) -> None:
    if single_user not in (None, USER):
        message = f"Single-user check failed: user '{USER}' may not use {cluster}."
        raise CloudError(message, 403, "PERMISSION_DENIED")


def _only_task(given: Json) -> Json:
    tasks = given.get("tasks") or []
    if len(tasks) != 1 or not {"spark_python_task", "notebook_task"} & tasks[0].keys():
        raise CloudError("The simulator runs one Python or notebook task at a time.", 501)
    if not tasks[0].get("task_key"):
        raise invalid("Missing required field: task_key.")
    if {"existing_cluster_id", "new_cluster"} <= tasks[0].keys():
        raise invalid("A task takes either existing_cluster_id or new_cluster.")
    timeout = given.get("timeout_seconds", 0)
    if not isinstance(timeout, int) or not 0 <= timeout < 2**31:
        raise invalid("timeout_seconds must be a non-negative 32-bit integer.")
    return tasks[0]
