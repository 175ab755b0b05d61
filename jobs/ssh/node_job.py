"""One node's part in a command: uploading to it, following it and saving its results."""

import json
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ...infra.fleet import Fleet, Node, NodeState
from ...infra.local.polling import poll_until
from ...spec.errors import SpecError
from ...spec.models.job import is_url
from ..runner import CommandStore, JobError, RunnerContext
from ..storage.access import open_location
from ..supervisor import locations, protocol
from ..supervisor.locations import StorageError
from ..supervisor.results import Review
from ..supervisor.state import recovery_follows
from . import checkpoints, parallel, transfers
from .channel import Channel, RemoteError
from .downloads import TRANSFER_ERRORS, Downloads
from .host import GoneError, UnreachableError
from .hosts import host_of
from .job_config import (
    answers_for_outputs,
    defers_unlisted,
    define,
    gpus_per_node,
    own_location,
    spec_of,
)
from .orders import Orders
from .restart import Restarter
from .result import NodeRecord, SupervisorReport

T = TypeVar("T")


class NodeJob:
    def __init__(self, context: RunnerContext, fleet: Fleet, record: NodeRecord) -> None:
        self._context, self._fleet, self.record = context, fleet, record
        self._store = CommandStore(context.store, context.command.number)
        self.host = host_of(context, fleet, record.node)
        self.group: list[Node] = [record.node]
        self.on_change: Callable[[], None] = lambda: None
        self.phase: str | None = None
        self.error: str | None = None
        """Why the last `run_to_end` did not get to the end."""
        self.complete = False
        """Nothing is left to fetch from the node."""
        self.review: Review | None = context.store.get(f"review/{record.rank}")
        """What the job wrote. The supervisor of an earlier version does not say."""
        self._in_bucket = is_url(own_location(context))
        self._ready = False
        self.orders = Orders()
        self._lock = threading.RLock()
        self._downloads = Downloads(context, self.host, record.rank, self.orders.set)
        self._failing_since: float | None = None
        self._restarter = Restarter(context, self.host)

    @property
    def timeout(self) -> float:
        """How long a machine or a bucket may stay silent once the job is over."""
        return min(self._context.world.boot_timeout, 180)

    @property
    def stopping(self) -> bool:
        return bool(self.orders.get("stop"))

    def update_record(self, **changes: Any) -> None:
        if changes.get("fate") and (cause := self.host.cause_of_loss()):
            changes["cause"] = cause
        with self._lock:
            record = self.record.model_copy(update=changes)
            self._store.set(f"node/{record.rank}", record.model_dump(mode="json"))
            self.record = record
        self.on_change()

    def connect(self) -> None:
        used_before = self.record.staged and self._context.command.number > 1
        if not (self._ready or self.record.started or used_before):
            script = bool(getattr(self._context.request.resources, "startup_script", None))
            gpus = gpus_per_node(self._context)
            self._restarter.call(lambda: self.host.wait_until_ready(gpus, script))
            self.host.check_guards()
            self._ready = True

    def upload(self) -> None:
        if self.record.staged:
            return
        context, host = self._context, self.host
        try:
            host.with_retries(lambda: transfers.send_code(context, host))
            host.with_retries(lambda: checkpoints.send_snapshot(context, host, self.record.rank))
        except (*TRANSFER_ERRORS, SpecError, UnreachableError) as error:
            raise JobError(f"Could not upload to {host.node.name}: {error}") from error
        self.update_record(staged=True)

    def stop(self, why: str) -> None:
        self.host.timeout = self.timeout
        self.orders.set("stop", self.orders.get("stop") or why)

    def run_to_end(self, start: bool) -> None:
        """Follows the job to its end and saves its results, starting it first if told to."""
        self.error = None
        if start and not self.record.started:
            self.update_record(started=True)
        try:
            try:
                if self.record.fate is NodeState.RUNNING:
                    self._follow_and_save(start)
            except GoneError as gone:
                self._read_result_from_bucket(fate=gone.fate)
            except RemoteError:
                # Commands fail in odd ways on a machine that is being taken away.
                if (fate := self.host.fate()) is NodeState.RUNNING:
                    raise
                self._read_result_from_bucket(fate=fate)
            except UnreachableError:
                if not self._read_result_from_bucket():
                    raise
            else:
                if self.record.fate is not NodeState.RUNNING:
                    self._read_result_from_bucket()
            self.complete = True
        except (*TRANSFER_ERRORS, UnreachableError) as error:
            self.error = str(error)

    def poll(self) -> None:
        if not self.record.started or self.record.saved:
            return
        self.host.timeout = 2 * self._context.world.poll
        try:
            state = self._reach(lambda: self.host.ask("status")) or {}
        except GoneError as gone:
            self._read_result_from_bucket(fate=gone.fate)
        except (UnreachableError, RemoteError):
            self._read_result_from_bucket()
        else:
            self._apply_state(state)

    def save_unlisted(self) -> None:
        """Saves the files that the job wrote outside its outputs, unless that has been done."""
        context, host, rank = self._context, self.host, self.record.rank
        key = f"unlisted/{rank}"
        if not (self.review and self.review["unlisted"]) or self._store.get(key):
            return
        if not self._in_bucket:
            host.with_retries(lambda: transfers.fetch_unlisted(context, host, rank))
        elif defers_unlisted(context) or not answers_for_outputs(self._fleet, rank):
            # Otherwise its supervisor has done it.
            definition = define(context, self._fleet, rank, self.group)
            host.with_retries(lambda: host.ask("unlisted", **definition))
        self._store.set(key, True)

    def _reach(self, work: Callable[[], T]) -> T:
        """Does `work`, starting a machine that went idle if only its disk has the results."""
        retried = partial(self.host.with_retries, work)
        return retried() if self._in_bucket else self._restarter.call(retried)

    def _follow_and_save(self, start: bool) -> None:
        state = self._reach(lambda: self._follow(start))
        if state is None:
            return
        report = SupervisorReport(**state["ending"])
        try:
            if not self._in_bucket:
                self._download_results(state)
        except TRANSFER_ERRORS:
            if report.by == "shutdown":  # a preemption stays one, whatever could be saved
                self._wait_until_off(report)
            raise
        # A kept machine runs on through its notice, and must be off before it is used again.
        if report.by == "shutdown" or (report.by == "preempted" and self._context.request.kept):
            self._wait_until_off(report)
        self.update_record(saved=True)

    def _download_results(self, state: dict[str, Any]) -> None:
        self.host.with_retries(lambda: self._downloads.snapshot(state))
        if state["ending"]["step"] and not recovery_follows(state["ending"]):
            self.host.with_retries(self._downloads.outputs)
            # In a group, another rank may have written what is missing.
            if len(self.group) == 1 and not defers_unlisted(self._context):
                self.save_unlisted()

    def _follow(self, start: bool) -> dict[str, Any] | None:
        """Follows the job, and returns its final state, or None if it never started."""
        give_up, warned = None, False
        while True:
            try:
                state = self._follow_once(start)
            except OSError as error:
                # A connection's errors have their own types, so this one is the worker's.
                if not warned:
                    self._context.warn(f"Could not follow the job, and will keep trying: {error}")
                    warned = True
                if self.stopping or self.record.report or self.phase is None:
                    give_up = give_up or time.monotonic() + self.timeout
                    if time.monotonic() > give_up:
                        raise
            else:
                if state is None or state["phase"] == "done":
                    return state
                # The supervisor was killed. The next request starts one that only saves and exits.
            parallel.sleep(1)

    def _follow_once(self, start: bool) -> dict[str, Any] | None:
        definition = define(self._context, self._fleet, self.record.rank, self.group)
        log = self._context.log(self.record.rank)
        request = {"definition": definition, "orders": self.orders.all(), "offset": log.size}
        with self.host.call("follow", start=start, **request) as channel:
            self.orders.attach(channel)
            return self._listen(channel)

    def _listen(self, channel: Channel) -> dict[str, Any] | None:
        log, state = self._context.log(self.record.rank), {}
        ended = threading.Event()
        save = partial(self._downloads.repeat, state, ended, outputs=self._fleet.elastic)
        downloader = None if self._in_bucket else parallel.start_thread(save)
        try:
            while True:
                kind, body = protocol.read_frame(channel.source)
                parallel.check_abort()
                if kind == protocol.LOG:
                    log.append(body)
                    continue
                update = json.loads(body)
                if kind == protocol.USAGE:
                    self._report_usage(update)
                    continue
                self._restarter.note_contact()
                self.orders.heartbeat()
                state.update(update["state"] or {})
                self._apply_state(state)
                if not update["behind"] and (self.phase == "done" or not update["alive"]):
                    return update["state"]
                self._check_saving(state)
        finally:
            ended.set()
            if downloader:
                downloader.join()

    def _apply_state(self, state: dict[str, Any]) -> None:
        notes = [note for note in state.get("notes", []) if note[0] > self.record.notes_shown]
        where = f"Node {self.record.rank}: " if len(self.group) > 1 or self._fleet.elastic else ""
        for _, level, text in notes:
            (self._context.warn if level == "warn" else self._context.note)(where + text)
        if notes:
            self.update_record(notes_shown=notes[-1][0])
        if state.get("phase") != self.phase:
            self.phase = state.get("phase")
            self.on_change()
        if state.get("ending") and not self.record.report:
            report = self._read_ending(state["ending"])
            if report.unflushed and report.code != 0:  # otherwise it is why the run fails
                self._context.warn(where + report.unflushed)
            if report.by != "shutdown":
                # A job that dies with its machine has not failed.
                failed = report.by == "error" or report.code
                fate = self.host.fate() if failed else NodeState.RUNNING
                self.update_record(report=report, reported_at=time.time(), fate=fate)
                self.host.timeout = self.timeout

    def _report_usage(self, usage: dict[str, Any] | None) -> None:
        if usage:
            self._context.report_usage(self.record.rank, usage)

    def _read_ending(self, ending: dict[str, Any]) -> SupervisorReport:
        if review := ending.get("review"):
            self._context.store.set(f"review/{self.record.rank}", review)
            self.review = review
        return SupervisorReport(**ending)

    def _check_saving(self, state: dict[str, Any]) -> None:
        if not (error := state.get("save_error")):
            return
        if self._failing_since is None:
            self._failing_since = time.monotonic()
            self._context.warn(f"{self.host.node.name} cannot save its results yet: {error}")
        if time.monotonic() - self._failing_since > self.timeout:
            raise StorageError(error)

    def _wait_until_off(self, report: SupervisorReport) -> None:
        """Records the report once the cloud says why the machine has shut down."""
        fate = poll_until(
            lambda: state if (state := self.host.fate()) is not NodeState.RUNNING else None,
            every=self._context.world.poll,
            timeout=self.timeout,
            pause=parallel.sleep,
        )
        self.update_record(report=report, reported_at=time.time(), fate=fate or NodeState.RUNNING)

    def _read_result_from_bucket(self, fate: NodeState | None = None) -> bool:
        """Reads the node's result from the bucket, and returns whether it had saved one."""
        context, result = self._context, None
        if self._in_bucket and self.record.started:
            location, abort = own_location(context), parallel.abort_signal()
            run = open_location(location, spec_of(context), context.world, context.secrets(), abort)
            place = locations.record_of(
                run, context.attempt, context.command.number, self.record.rank
            )
            try:
                if result := place.read("result.json"):
                    transfers.fetch_log(context, place.at("log"), self.record.rank)
            except (StorageError, OSError):
                # The next attempt loses nothing by this. A stopped machine may have succeeded.
                if fate is not NodeState.PREEMPTED and not self._fleet.elastic:
                    raise
        changes: dict[str, Any] = {"fate": fate or self.record.fate}
        if result:
            saved = json.loads(result)
            self._report_usage(saved.get("usage"))
            changes |= {"report": self._read_ending(saved["ending"]), "saved": True}
        self.update_record(**changes)
        return bool(result)
