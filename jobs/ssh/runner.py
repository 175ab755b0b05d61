"""Runs a training job on the machines of a fleet."""

import contextlib
from collections.abc import Callable, Iterable
from functools import cached_property, partial

from ...infra.cloud import MachineCloud
from ...infra.fleet import Fleet
from ...spec.errors import SpecError
from .. import results
from ..runner import AttemptResult, CollectError, CommandStore, Runner, RunnerContext
from ..storage import StorageError, outputs_location
from ..supervisor.archive import ArchiveError
from ..supervisor.results import Review, nothing_written
from ..workdir.packaging import PACKED_WORKDIR
from .coordinator import Coordinator
from .downloads import TRANSFER_ERRORS
from .host import GoneError, UnreachableError
from .job_config import powers_off, spec_of
from .keepalive import Keepalive
from .node_job import NodeJob
from .nodes import Nodes
from .parallel import Parallel
from .transfers import pack


class SshRunner(Runner):
    def __init__(self, context: RunnerContext) -> None:
        super().__init__(context)
        self._spec = spec_of(context)
        self._store = CommandStore(context.store, context.command.number)
        self._keepalive: Keepalive | None = None

    def connect(self) -> None:
        self._nodes.wait_until_listed()
        with Parallel(self.context.pause) as threads:
            if not all(node.record.staged for node in self._nodes):
                threads.spawn(self._pack_while_booting)
            self._prepare(NodeJob.connect)
            threads.join()

    def upload(self) -> None:
        is_first = self.context.command.number == 1
        if is_first and not any(node.record.started for node in self._nodes):
            results.set_aside_earlier_outputs(self.context, self._spec)
        self._prepare(NodeJob.upload)

    def execute(self) -> AttemptResult:
        self._publish()
        with Parallel(self.context.pause) as threads:
            ending = Coordinator(self.context, self._nodes, threads).run()
        return self._record(ending)

    def poll(self) -> AttemptResult | None:
        with contextlib.suppress(StorageError, OSError):
            self._on_each(NodeJob.poll, self._nodes)
        ending = self._nodes.result()
        return ending and self._record(ending)

    def stop(self) -> None:
        self._stop_and_save(node for node in self._nodes if not node.record.report)

    def collect(self) -> None:
        self._stop_and_save(self._nodes)
        if any(node.record.started for node in self._nodes):
            self._publish()
        ending = self._nodes.result()
        if ending and not ending.succeeded and self._store.get("succeeded"):
            raise CollectError(ending.reason)
        if ending and ending.by == "preempted":
            return
        results.report(self.context, self._spec, self._reviews)
        self._require_saved()
        if results.missing_outputs(self._spec, self._reviews):
            self._on_each(self._save_unlisted, self._nodes)
        elif ending and ending.succeeded:
            results.discard_earlier_outputs(self.context, self._spec)
        (self.context.folder / PACKED_WORKDIR).unlink(missing_ok=True)
        self._stop_keepalive()

    def keep_alive(self) -> None:
        if not self._keepalive and powers_off(self.context, self._fleet):
            keepalive = self._keepalive = Keepalive(self.context, self._fleet)
            self._nodes.on_added = lambda node: keepalive.add(node.record.node)
            for node in self._nodes:
                keepalive.add(node.record.node)

    def finish_command(self) -> None:
        self._stop_and_save(self._nodes)
        self._require_saved()

    def close(self) -> None:
        self._stop_keepalive()
        for node in vars(self).get("_nodes", []):
            node.host.close()

    @cached_property
    def _fleet(self) -> Fleet:
        cloud = self.context.cloud
        assert isinstance(cloud, MachineCloud)
        return cloud.fleet(self.context.request, self.context.builder)

    @cached_property
    def _nodes(self) -> Nodes:
        return Nodes(self.context, self._fleet)

    @property
    def _reviews(self) -> list[Review]:
        return [node.review for node in self._nodes if node.review]

    def _record(self, ending: AttemptResult) -> AttemptResult:
        """Records the ending. The spec's `run` has failed if it wrote none of its outputs."""
        missing = results.missing_outputs(self._spec, self._reviews)
        judged_now = ending.succeeded and self.context.command.run is None
        if judged_now and (reason := nothing_written(self._spec.outputs, missing)):
            ending = AttemptResult("exit", reason, 0)
        self._store.set("succeeded", ending.succeeded)
        return ending

    def _require_saved(self) -> None:
        if errors := [node.error for node in self._nodes if node.error and not node.record.saved]:
            raise CollectError("\n".join(errors))

    def _save_unlisted(self, node: NodeJob) -> None:
        record = node.record
        # A node on which this command never started still has the earlier commands' files.
        if record.lost or (record.started and not record.saved):
            return
        node.host.timeout = node.timeout
        try:
            node.save_unlisted()
        except GoneError:
            self.context.warn(f"{record.node.name} went before its other files were saved.")
        except (*TRANSFER_ERRORS, UnreachableError) as error:
            raise CollectError(str(error)) from error

    def _pack_while_booting(self) -> None:
        # `upload` tries again, and reports the error.
        with contextlib.suppress(SpecError, ArchiveError, OSError):
            pack(self.context)

    def _prepare(self, work: Callable[[NodeJob], None]) -> None:
        self._on_each(partial(self._nodes.prepare, work), self._nodes)

    def _stop_and_save(self, nodes: Iterable[NodeJob]) -> None:
        unfinished = [node for node in nodes if node.record.started and not node.complete]
        for node in unfinished:
            node.stop("cancel")
        self._on_each(partial(NodeJob.run_to_end, start=False), unfinished)

    def _stop_keepalive(self) -> None:
        keepalive, self._keepalive = self._keepalive, None
        if keepalive:
            keepalive.stop()

    def _on_each(self, work: Callable[[NodeJob], object], nodes: Iterable[NodeJob]) -> None:
        with Parallel(self.context.pause) as threads:
            for node in nodes:
                threads.spawn(partial(work, node))
            threads.join()

    def _publish(self) -> None:
        reports = (node.record.report for node in self._nodes)
        if self._spec.outputs or self._spec.metrics or any(r and r.unflushed for r in reports):
            context = self.context
            context.publish(outputs=outputs_location(self._spec, context.world, context.run_id))
