"""The cluster's Spark session. It is real, and started only once the task uses it."""

import contextlib
import importlib
import importlib.machinery
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

NO_PYSPARK = (
    "This job uses Spark, and a rehearsal runs it on this machine, where pyspark is not "
    "installed. Install it beside ebbtide with: pip install pyspark"
)
NO_JAVA = (
    "This job uses Spark, and a rehearsal runs it on this machine, where there is no Java. "
    "Install Java 17 (apt install openjdk-17-jre-headless, or brew install openjdk@17) or set "
    "JAVA_HOME, then run `ebbtide stop` so that the simulator starts afresh and finds it."
)


class Cluster:
    def __init__(self, folder: Path, conf: dict[str, str], workers: int) -> None:
        self._folder = folder
        self._conf = conf
        self._threads = max(1, min(workers, os.cpu_count() or 1))
        self._variables = dict(os.environ)
        self._session: Any = None
        self.environment: dict[str, str] = {}
        self.files: list[str] = []
        sys.meta_path.insert(0, self)

    @property
    def started(self) -> bool:
        return self._session is not None

    def session(self) -> Any:
        importlib.import_module("pyspark")
        return self._session

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Starts the session when pyspark is imported, since code on Databricks expects one."""
        if name != "pyspark" or self.started:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name)
        if spec is None:
            raise ModuleNotFoundError(NO_PYSPARK, name=name)
        load = spec.loader.exec_module

        def load_and_start(module: Any) -> None:
            home = self._variables.get("JAVA_HOME")
            if not shutil.which("java", path=f"{home}/bin" if home else self._variables["PATH"]):
                raise ImportError(NO_JAVA)
            load(module)
            self._start()

        spec.loader.exec_module = load_and_start
        return spec

    def _start(self) -> None:
        builder = importlib.import_module("pyspark.sql").SparkSession.builder
        settings = {
            "spark.sql.shuffle.partitions": str(self._threads * 2),
            **self._conf,
            "spark.master": f"local[{self._threads}]",
            "spark.driver.host": "127.0.0.1",
            "spark.local.dir": str(self._folder / "tmp"),
            "spark.ui.enabled": "false",
        }
        for key, value in settings.items():
            builder = builder.config(key, value)
        log = self._folder / "spark.log"
        try:
            with self._isolated(log):
                self._session = builder.getOrCreate()
        except Exception as error:
            raise ImportError(f"Local Spark did not start:\n{log.read_text()[-2000:]}") from error
        context = self._session.sparkContext
        context.environment.update(self.environment)
        for path in self.files:
            context.addPyFile(path)

    @contextlib.contextmanager
    def _isolated(self, log: Path) -> Iterator[None]:
        """Hides the task's variables, folder and output, which a real cluster's JVM lacks too."""
        variables, folder, streams = dict(os.environ), os.getcwd(), (os.dup(1), os.dup(2))
        os.environ.clear()
        os.environ.update(self._variables)
        os.chdir(self._folder / "home")
        with log.open("wb") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            for number, saved in enumerate(streams, start=1):
                os.dup2(saved, number)
                os.close(saved)
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(variables)


class Session:
    """The global `spark`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def __getattr__(self, name: str) -> Any:
        if name == "sparkContext" and not self._cluster.started:
            return Context(self._cluster)
        return getattr(self._cluster.session(), name)


class Context:
    """The global `sc`. Variables and files for the executors are queued until Spark starts."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def __getattr__(self, name: str) -> Any:
        waiting = {
            "environment": self._cluster.environment,
            "addPyFile": self._cluster.files.append,
        }
        if name in waiting and not self._cluster.started:
            return waiting[name]
        return getattr(self._cluster.session().sparkContext, name)
