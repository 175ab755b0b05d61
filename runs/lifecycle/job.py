"""One attempt's job: its runner, and all that the run gives that runner."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import sqlalchemy as sql

from ...infra.cloud import MachineCloud
from ...infra.request import LaunchRequest
from ...infra.step import Builder, Pause
from ...jobs.runner import (
    AttemptResult,
    CollectError,
    Command,
    KeyValueStore,
    Limit,
    Log,
    PreemptedError,
    Runner,
)
from ...jobs.supervisor.results import nothing_written
from ...spec.models.train import TrainSpec
from .. import registry
from ..environment.scaling import following_demands
from ..ledger.database import LedgerError
from ..ledger.queries import run_owner
from ..ledger.records import AttemptRow
from ..ledger.schema import attempts
from ..reporting.logs import LogWriter, log_path
from ..reporting.usage import usage_facts
from . import limits, power, revert
from .run import Run
from .ssh_keys import unlock


class CommandMismatchError(RuntimeError):
    """A resumed flow asks for other commands than before. The job is left running."""


class LedgerStore:
    def __init__(self, run: Run, owner: str) -> None:
        self._run = run
        self._owner = owner

    def get(self, key: str) -> Any:
        return self._run.ledger.fact(self._owner, key)

    def set(self, key: str, value: Any) -> None:
        self._run.lease.write(self.update(key, value))

    def update(self, key: str, value: Any) -> sql.Executable:
        return self._run.ledger.db.fact_update(self._owner, key, value)


class Job:
    """A `RunnerContext`, with the bookkeeping around the runner's calls."""

    def __init__(self, run: Run, attempt: AttemptRow) -> None:
        assert attempt.job is not None
        self.run = run
        self.number = attempt.number
        self.attempt = attempt.job
        self.run_id = run.id
        self.world = run.world
        self.cloud = run.cloud(attempt.cloud)
        # A guard must reach a job whose spec, from a newer ebbtide, has more fields than ours.
        self.request = LaunchRequest.model_validate(attempt.request, extra="ignore")
        self.reconciler = run.reconciler(self.request)
        self.builder: Builder = self.reconciler
        self.folder = run.world.folder("runs", run.id)
        self.seed = run.seed
        self.options: Mapping[str, Any] = run.row.options
        self.store: KeyValueStore = LedgerStore(run, f"attempt {run.id} {attempt.number}")
        self.environment_store: KeyValueStore = LedgerStore(
            run, f"environment {self.request.environment}"
        )
        self._progress = LedgerStore(run, f"progress {run.id} {attempt.number}")
        self.ending = ending_of(attempt)
        self._logs: dict[int, LogWriter] = {}
        earlier, current = self._earlier_commands, self._progress.get("command")
        self.command = Command(len(earlier) + 1, current)
        self._calls = 0
        self._prepared: set[str] = set()
        self._starting = threading.Lock()

    @cached_property
    def runner(self) -> Runner:
        return registry.runner(self.request.resources.cloud, self.request.spec.kind)(self)

    @property
    def started(self) -> bool:
        return bool(self._progress.get("started"))

    @property
    def collected(self) -> bool:
        return bool(self._progress.get("collected"))

    @property
    def is_complete(self) -> bool:
        """Whether no further command is expected, so that the last one's success is the run's."""
        return self.command.run is None or bool(self._progress.get("complete"))

    def mark_complete(self) -> None:
        if not self.is_complete:
            self._progress.set("complete", True)

    @property
    def _earlier_commands(self) -> list[dict[str, Any]]:
        return self._progress.get("earlier_commands") or []

    def connect(self) -> None:
        self._prepare("connect", lambda: self.runner.connect())
        self._keep_alive()

    def upload(self, title: str = "upload") -> None:
        self._prepare(title, lambda: self.runner.upload())

    def _prepare(self, title: str, work: Callable[[], None]) -> None:
        """Do the work, unless this process has done it already or the job has ended."""
        if self.ending or title in self._prepared:
            return
        try:
            self.run.timed(title, work)
        except PreemptedError as error:
            self.end(AttemptResult("preempted", str(error) or "the machine was preempted"))
            raise
        self._prepared.add(title)

    def execute(
        self, run: str | None = None, envs: Mapping[str, str] | None = None, title: str = "run"
    ) -> AttemptResult:
        """Run the attempt's next command to its end.

        After a resume the flow asks for its commands again, from the first. Those that have ended
        give their recorded ending, and the one in flight is joined.
        """
        number, earlier = self._calls + 1, self._earlier_commands
        if number <= len(earlier):
            _require_same(number, earlier[number - 1]["run"], run)
            self._calls = number
            return AttemptResult(**earlier[number - 1]["ending"])
        if number > self.command.number:
            if self.ending and self.ending.by != "exit":
                return self.ending
            self._begin_next(run)
        elif self.started or number > 1:
            _require_same(number, self.command.run, run)
        self.command = Command(number, run, dict(envs or {}))
        if not self.ending:
            self.run.timed(title, self._execute)
        assert self.ending
        self._keep_alive()
        self._calls = number
        return self.ending

    def _execute(self) -> None:
        self._progress.set("command", self.command.run)
        self._progress.set("started", True)
        self._keep_alive()
        with following_demands(self.run.ledger, self.request.environment, self.warn):
            self.end(self.runner.execute())

    def _keep_alive(self) -> None:
        """Keep the machines on for as long as another command may follow."""
        # The spec's own `run` is usually the only command, so a node that is done may power off.
        expects_more = self.command.run is not None or self.command.number > 1
        if not self.collected and (self.ending.by == "exit" if self.ending else expects_more):
            self.runner.keep_alive()

    def _begin_next(self, run: str | None) -> None:
        """Record the last command's ending, and that another follows it."""
        assert self.ending
        if self.collected:
            raise RuntimeError("The results have been collected. Run every command before that.")
        self.runner.finish_command()
        done = [*self._earlier_commands, {"run": self.command.run, "ending": asdict(self.ending)}]
        ours = (attempts.c.run_id == self.run_id) & (attempts.c.number == self.number)
        self.run.lease.write(
            self._progress.update("earlier_commands", done),
            self._progress.update("command", run),
            attempts.update().where(ours).values(ended_by=None, detail=None, exit_code=None),
        )
        self.close()
        vars(self).pop("runner", None)
        self._logs.clear()
        self.command, self.ending = Command(len(done) + 1, run), None

    def end(self, ending: AttemptResult) -> None:
        self.run.update_attempt(
            self.number, ended_by=ending.by, detail=ending.reason, exit_code=ending.exit_code
        )
        self.ending = ending

    def collect(self) -> None:
        if self.collected:
            return
        # A cancel must not cut this short: these are the results of work already paid for.
        before, self.run.finalizing = self.run.finalizing, True
        try:
            if self.ending:
                self.runner.stop()  # other nodes may still run
            self.runner.collect()
        except CollectError as error:
            if not self.ending or self.ending.by != "preempted":
                raise
            self.warn(f"Not everything could be saved from the preempted attempt: {error}")
        finally:
            self.run.finalizing = before
        self._fail_if_nothing_written()
        self._progress.set("collected", True)

    def _fail_if_nothing_written(self) -> None:
        """Replace the last command's success if none of the commands wrote an output."""
        spec = self.request.spec
        if self.command.run is None or not isinstance(spec, TrainSpec):
            return  # the runner has judged the spec's own `run`
        if self.is_complete and self.ending and self.ending.succeeded:
            results = self.run.ledger.fact(run_owner(self.run_id), "results") or {}
            if reason := nothing_written(spec.outputs, results.get("missing_outputs", [])):
                self.end(AttemptResult("exit", reason, 0))

    def close(self) -> None:
        if "runner" in vars(self):
            self.runner.close()
        for log in self._logs.values():
            log.close()

    def private_key(self) -> str:
        return unlock(self.run.environment.private_key, self.world.passphrase)

    def secrets(self) -> Mapping[str, str]:
        return self.run.secrets()

    def envs(self) -> Mapping[str, str]:
        spec = self.request.spec
        return self.run.envs(spec) if isinstance(spec, TrainSpec) else {}

    def limit(self) -> Limit | None:
        return limits.renewed_limit(self.run.ledger, self.run_id, self.request.spec)

    def pause(self, seconds: float) -> None:
        self.run.pause(seconds)

    def meter(self, machines: int) -> None:
        self.reconciler.meter(machines)

    def retire_old_generations(self) -> bool:
        return self.reconciler.retire_old_generations(overlapping=True)

    def revert_changes(self) -> None:
        revert.revert_changes(self.run)

    def log(self, node: int = 0) -> Log:
        spec = self.request.spec
        pool = self.cloud.floor_range(self.request) and isinstance(self.cloud, MachineCloud)
        several = isinstance(spec, TrainSpec) and (spec.num_nodes > 1 or pool)

        if isinstance(spec, TrainSpec):
            self.run.share_logs(spec)

        def show(data: bytes) -> None:
            self.run.listeners.output(node if several else None, data)

        path = log_path(self.world, self.run_id, self.attempt, node, self.command.number)
        return self._logs.setdefault(node, LogWriter(path, show, self.warn))

    def note(self, text: str) -> None:
        self.run.listeners.note(text)

    def warn(self, text: str) -> None:
        self.run.listeners.warn(text)

    def emit(self, event: str, **details: Any) -> None:
        self.run.listeners.event(event, details)

    def publish(self, *, outputs: str | None = None, endpoint: str | None = None) -> None:
        given = {"outputs": outputs, "endpoint": endpoint}
        if values := {key: value for key, value in given.items() if value is not None}:
            self.run.update(**values)

    def report_results(
        self, *, missing_outputs: Sequence[str], metrics: Mapping[str, float | None]
    ) -> None:
        results = {"missing_outputs": list(missing_outputs), "metrics": dict(metrics)}
        LedgerStore(self.run, run_owner(self.run_id)).set("results", results)

    def report_usage(self, node: int, usage: Mapping[str, Any]) -> None:
        facts = usage_facts(self.run_id, (self.attempt, self.command.number, node), usage)
        # Samples are for spectators, so losing some must not disturb the job.
        with contextlib.suppress(LedgerError):
            self.run.lease.write(*(self.run.ledger.db.fact_update(*fact) for fact in facts))

    def start_machines(self, pause: Pause) -> None:
        with self._starting:
            power.start(self.run, self.request, pause)


def ending_of(attempt: AttemptRow) -> AttemptResult | None:
    by: Any = attempt.ended_by
    return AttemptResult(by, attempt.detail, attempt.exit_code) if by else None


def _require_same(number: int, recorded: str | None, asked: str | None) -> None:
    if recorded != asked:
        was, now = (repr(text) if text else "the spec's run" for text in (recorded, asked))
        raise CommandMismatchError(
            f"Command {number} of this attempt was {was}, but the flow now asks for {now}. "
            "Resume it from the flow that started it, with managed_run(spec, resume=RUN_ID)."
        )
