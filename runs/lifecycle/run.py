"""A run whose environment this process has the lease of."""

import threading
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from ...infra.cloud import Cloud
from ...infra.request import LaunchRequest
from ...jobs.runner import CheckpointSource
from ...jobs.supervisor.locations import Location
from ...spec.loading.env_files import job_variables
from ...spec.models.pipeline import RunSpec
from ...spec.models.schema import stored_spec
from ...spec.models.train import TrainSpec
from .. import registry
from ..environment.reconciler import Reconciler
from ..environment.step_store import StepStore
from ..ledger import Ledger
from ..ledger.lease import Fence
from ..ledger.records import AttemptRow, EnvironmentRow, RunRow
from ..ledger.schema import attempts, environments, runs
from ..ledger.states import Phase, check_transitions
from ..reporting.listeners import Listeners
from ..reporting.notifications import Notifier
from ..reporting.shared_logs import LogSharer, shared_place
from ..reporting.warnings import WarningRecorder
from ..retries import Executor, delay, last_try, retrying
from .activity import Activity
from .secrets import BlockReader, read_secrets

if TYPE_CHECKING:
    from .job import Job

T = TypeVar("T")


class Cancelled(BaseException):
    """A cancel was asked for. Like Ctrl-C, nothing on the way up may retry or swallow it."""


class Run:
    def __init__(self, ledger: Ledger, lease: Fence, run_id: str) -> None:
        self.id = run_id
        self.ledger = ledger
        self.world = ledger.world
        self.lease = lease
        self.steps = StepStore(ledger, lease.environment_id, lease)
        self.listeners = Listeners()
        self.listeners.add(WarningRecorder(ledger, run_id))
        self.notifier = Notifier(ledger, run_id)
        self.listeners.add(self.notifier)
        self.executor: Executor = lambda _, work: retrying(self.world, work)
        self.read_block: BlockReader | None = None
        self.on_release: Callable[[bool], None] = lambda _: None
        """Told, once the lease is released, whether the run is settled."""
        self.hand_over: Callable[[], bool] = lambda: False
        """Offers the machines of the finished run to a waiting one, and says if that took them."""
        self.job: Job | None = None
        """The job of the latest attempt that this process has seen."""
        self.activity = Activity()
        self._timings = threading.Lock()
        self._released = self._shares_logs = False
        self._secrets: dict[str, str] | None = None
        self._envs: dict[str, str] | None = None
        self.finalizing = False
        """While set, a cancel interrupts nothing, and a missing secret is left out."""

    @property
    def row(self) -> RunRow:
        return self.ledger.run(self.id)

    @property
    def is_active(self) -> bool:
        """False for a resumed run that has only its cleanup left."""
        return self.row.phase == Phase.WORKING

    @property
    def environment(self) -> EnvironmentRow:
        return self.ledger.environment(self.lease.environment_id)

    @cached_property
    def spec(self) -> RunSpec:
        return stored_spec(self.row.spec)

    @property
    def open_attempt(self) -> AttemptRow | None:
        """The attempt whose machines have not been released."""
        return next((a for a in self.ledger.attempts(self.id) if a.ended_at is None), None)

    @cached_property
    def seed(self) -> CheckpointSource | None:
        earlier = self.row.options.get("from_run")
        return earlier and CheckpointSource(earlier, self.ledger.run(earlier).spec.get("storage"))

    def share_logs(self, spec: TrainSpec) -> None:
        """From now on, copy the job's logs to its `storage`, if another worker may read them."""
        if spec.storage and self.world.shares_ledger and not self._shares_logs:
            self._shares_logs = True

            def place() -> Location:
                return shared_place(self.world, spec, self.id, self.secrets())

            self.listeners.add(LogSharer(self.world, self.id, place, self.listeners.warn))

    def cloud(self, name: str) -> Cloud[Any]:
        return registry.cloud(name, self.world)

    def reconciler(self, request: LaunchRequest, perform: Executor | None = None) -> Reconciler:
        return Reconciler(
            self.steps,
            self.id,
            perform or self.perform,
            self.pause,
            usd_hour=request.candidate.offer.usd_hour,
            allow_replace=bool(self.row.options.get("allow_replace")),
        )

    def secrets(self) -> dict[str, str]:
        """The secrets' values. They are read once, so that a reconnect needs no Prefect server."""
        if self._secrets is None and self.finalizing:
            spec = self.job.request.spec if self.job else self.spec
            return read_secrets(spec, self.read_block, strict=False)
        if self._secrets is None:
            self._secrets = read_secrets(self.spec, self.read_block, strict=True)
        return self._secrets

    def envs(self, spec: TrainSpec) -> dict[str, str]:
        """The job's variables. `env_file` is read once, so an edit changes no later attempt."""
        if self._envs is None and self.finalizing:
            return job_variables(spec, strict=False)
        if self._envs is None:
            self._envs = job_variables(spec)
        return self._envs | spec.envs

    def perform(self, title: str, work: Callable[[], T]) -> T:
        """Do one piece of work with retries, and report it. In a flow it is a task of its own."""
        with last_try():
            return self.timed(title, lambda: self.executor(title, work))

    def timed(self, title: str, work: Callable[[], T]) -> T:
        """Do one piece of work once, show it to the listeners and record how long it took."""
        self.listeners.task_started(title)
        began, ok = time.monotonic(), False
        try:
            result = work()
            ok = True
            return result
        finally:
            seconds = time.monotonic() - began
            self.listeners.task_ended(title, seconds, ok)
            with self._timings:
                self.update(timings=[*self.row.timings, [title, round(seconds, 2)]])

    def pause(self, seconds: float) -> None:
        """Sleep, but raise at once on a cancel or the loss of the lease."""
        until = time.monotonic() + seconds
        while True:
            self.lease.check()
            if not self.finalizing and (
                self.activity.aborting or self.ledger.cancel_asked(self.id)
            ):
                raise Cancelled
            if (left := until - time.monotonic()) <= 0:
                return
            time.sleep(min(left, 0.5))

    def wait_to_retry(self, retry: int) -> None:
        """Back off before a task's retry, the first of which is number 1."""
        with self.activity.task():
            self.pause(delay(self.world, retry))

    def update(self, **values: Any) -> None:
        check_transitions(self.row, values)
        self.lease.write(runs.update().where(runs.c.id == self.id).values(values))

    def update_attempt(self, number: int, **values: Any) -> None:
        ours = (attempts.c.run_id == self.id) & (attempts.c.number == number)
        self.lease.write(attempts.update().where(ours).values(values))

    def update_environment(self, **values: Any) -> None:
        check_transitions(self.environment, values)
        ours = environments.c.id == self.lease.environment_id
        self.lease.write(environments.update().where(ours).values(values))

    def release(self) -> None:
        """Release the lease. Unless the run is settled, its watchdog takes over."""
        if self._released:
            return
        self._released, settled = True, False
        try:
            self.listeners.flush()
            settled = self.row.phase == Phase.SETTLED
            self.lease.release()
        finally:
            self.on_release(settled)
