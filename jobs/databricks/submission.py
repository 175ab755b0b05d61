"""Puts a job in its staging folder, and describes the task that will run it."""

import contextlib
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from databricks.sdk import WorkspaceClient
from databricks.sdk.service.jobs import NotebookTask, Source, SparkPythonTask, SubmitTask

from ...infra.databricks.api import translated, unless_missing
from ...infra.databricks.steps import VolumeOutputs
from ...infra.errors import InvalidError
from ...spec.models.databricks import Notebook, PythonFile, PythonModule, parse_run
from ...spec.models.train import TrainSpec
from ..results import is_ad_hoc
from ..runner import JobError, RunnerContext
from ..workdir import contents
from . import bundle, notebook, transfer
from .driver.capture import BUNDLE
from .staging import Retrier, Staging

_LONGEST_INTERVAL = 5


class Submission:
    def __init__(
        self,
        context: RunnerContext,
        client: WorkspaceClient,
        volume: VolumeOutputs,
        secret_scope: str | None,
        with_retries: Retrier,
    ) -> None:
        assert isinstance(context.request.spec, TrainSpec)
        self._context = context
        self._spec = context.request.spec
        self._client = client
        self._volume = volume.path
        self._scope = secret_scope
        self._with_retries = with_retries
        self._staging_root = volume.staging
        self._notebooks = f"{volume.notebooks}/{self._name(1)}"
        self.name = self._name(context.command.number)
        self.stagings = [
            Staging(client, f"{volume.staging}/{self._name(number)}", with_retries)
            for number in range(context.command.number, 0, -1)
        ]
        """One for each command so far, the current one first."""
        self.staging = self.stagings[0]

    def upload(self) -> None:
        """Sends the workdir, the inputs and the notebooks, which all of the commands use."""
        context, staging = self._context, self.staging
        upload = contents.scan(self._spec, context.world, context.secrets())
        self._refuse_missing_notebook(upload.files)
        parts = {
            "workdir": transfer.send(staging, "workdir", upload.entries),
            "inputs": transfer.send_inputs(staging, self._spec, context),
        }
        context.store.set("parts", parts)
        if isinstance(self._spec.run, Notebook):
            target = self._spec.run.notebook
            self._with_retries(lambda: self._import_notebooks(target, upload.root, upload.files))

    def put_command(self) -> None:
        """Sends the driver's code, and the description of the current command."""
        staging = self.staging
        staging.make_folders("log", "outputs")
        staging.put(BUNDLE, bundle.bundle())
        staging.put_json("job.json", self._plan())
        if not isinstance(self._run, Notebook):
            staging.put("task.py", bundle.TASK.encode())

    def put_secrets(self) -> None:
        """Puts the secrets in the scope, so that no parameter and no file holds one."""
        values = self._context.secrets()
        for name, key in self._secret_keys().items():
            if values.get(name):
                self._with_retries(lambda key=key, name=name: self._put_secret(key, values[name]))

    def task(self, cluster: Mapping[str, Any]) -> SubmitTask:
        """Describes the task. `cluster` holds its `existing_cluster_id` or its `new_cluster`."""
        task = SubmitTask.from_dict({"task_key": "job", **cluster})
        folder = self.staging.folder
        if isinstance(self._run, Notebook):
            ours = {notebook.FOLDER_WIDGET: folder, notebook.VOLUME_WIDGET: self._volume}
            path = notebook.wrapper_path(self._notebooks)
            task.notebook_task = NotebookTask(path, self._run.parameters | ours, Source.WORKSPACE)
        else:
            # The script's own arguments are in job.json: Databricks would expand {{...}} in these.
            task.spark_python_task = SparkPythonTask(f"{folder}/task.py", [folder, self._volume])
        return task

    def remove_secrets(self) -> None:
        def remove(key: str) -> None:
            with unless_missing():
                self._client.secrets.delete_secret(self._scope or "", key)

        for key in self._secret_keys().values():
            self._with_retries(lambda key=key: remove(key))

    def remove_files(self) -> None:
        def remove_notebooks() -> None:
            with unless_missing():
                self._client.workspace.delete(self._notebooks, recursive=True)

        for staging in self.stagings:
            staging.remove()
        if isinstance(self._spec.run, Notebook):
            self._with_retries(remove_notebooks)

    @property
    def _run(self) -> PythonFile | PythonModule | Notebook:
        # Not cached: the first command is only known after the upload.
        command = self._context.command.run
        return parse_run((self._spec.run if command is None else command) or "")

    def _name(self, command: int) -> str:
        later = f"-command-{command}" if command > 1 else ""
        return f"{self._context.run_id}-{self._context.attempt}{later}"

    def _secret_keys(self) -> dict[str, str]:
        """Returns each secret's key. They are numbered, since keys ignore case."""
        names = sorted(self._spec.secrets) if self._scope else []
        return {name: f"{index}-{name}"[:128] for index, name in enumerate(names)}

    def _put_secret(self, key: str, value: str) -> None:
        self._client.secrets.put_secret(self._scope or "", key, string_value=value)

    def _plan(self) -> dict[str, Any]:
        """Returns the content of `job.json`, which the driver reads."""
        context, spec, run = self._context, self._spec, self._run
        values = context.secrets()
        keys = self._secret_keys()
        return {
            "file": run.path if isinstance(run, PythonFile) else None,
            "module": run.module if isinstance(run, PythonModule) else None,
            "arguments": [] if isinstance(run, Notebook) else list(run.arguments),
            "setup": spec.setup,
            "envs": {
                **context.envs(),
                # A secret scope refuses an empty value.
                **{name: "" for name in keys if values.get(name) == ""},
                "EBBTIDE_RUN_ID": context.run_id,
                "EBBTIDE_ATTEMPT": str(context.attempt),
            },
            "secret_scope": self._scope,
            "secrets": {name: key for name, key in keys.items() if values.get(name)},
            "parts": context.store.get("parts"),
            "environment": hashlib.sha256(self._staging_root.encode()).hexdigest()[:16],
            "attempt": self._name(1),
            "command": context.command.number,
            "command_envs": dict(context.command.envs),
            "must_write_outputs": context.command.run is None,
            "ad_hoc": is_ad_hoc(context),
            "outputs": spec.outputs,
            "metrics": spec.metrics,
            "stop_timeout": min(spec.stop_timeout.seconds, 1e9),
            "interval": min(context.world.poll, _LONGEST_INTERVAL),
        }

    def _refuse_missing_notebook(self, files: list[str]) -> None:
        name = self._spec.run.notebook if isinstance(self._spec.run, Notebook) else "/"
        if not name.startswith("/") and os.path.normpath(name) not in files:
            raise JobError(f"run.notebook: {name} is not among the workdir's uploaded files.")

    def _import_notebooks(self, target: str, root: Path, files: list[str]) -> None:
        if not target.startswith("/"):
            main = os.path.normpath(target)
            # The others too, so that `%run ./other` finds them.
            for name in files:
                if name != main and notebook.is_notebook(root / name):
                    # One that is broken matters only if it is run, and then Databricks says so.
                    with contextlib.suppress(InvalidError), translated():
                        notebook.import_notebook(self._client, self._notebooks, name, root / name)
            target = notebook.import_notebook(self._client, self._notebooks, main, root / main)
        notebook.import_wrapper(self._client, self._notebooks, target)
