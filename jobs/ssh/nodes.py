"""The nodes of an attempt: finding them, and deciding what the loss of one means."""

import math
import time
from collections.abc import Callable, Iterator

from ...infra.errors import CloudError
from ...infra.fleet import Fleet, NodeState
from ...infra.local.polling import poll_until
from ..runner import AttemptResult, JobError, PreemptedError, RunnerContext, UnusableError
from .host import GoneError
from .job_config import spec_of
from .node_job import NodeJob
from .result import NodeRecord, decide, load_record

# How many polls a cloud gets to list machines that it has already created.
_LISTING_POLLS = 12


class Nodes:
    """Iterates in order of rank, and includes the nodes that are gone."""

    def __init__(self, context: RunnerContext, fleet: Fleet) -> None:
        self._context, self._fleet, self._spec = context, fleet, spec_of(context)
        self.is_pool = fleet.elastic
        self.on_added: Callable[[NodeJob], None] = lambda _: None
        self._listed_at = -math.inf
        self._listed_ids: set[str] = set()
        ranks = range(context.store.get("nodes") or 0)
        self._jobs = [NodeJob(context, fleet, load_record(context, rank)) for rank in ranks]
        self._set_groups()

    def __iter__(self) -> Iterator[NodeJob]:
        return iter(self._jobs)

    def wait_until_listed(self) -> None:
        world = self._context.world
        timeout = world.boot_timeout if self.is_pool else _LISTING_POLLS * world.poll
        if self._jobs or poll_until(
            self.discover, every=world.poll, timeout=timeout, pause=self._context.pause
        ):
            return
        if self.is_pool:
            raise UnusableError(f"The pool had no running member after {timeout:.0f} s.")
        raise PreemptedError("a machine was gone before it could be reached")

    def discover(self) -> list[NodeJob]:
        """Asks the cloud for its machines, and adds and returns the new ones."""
        listed = self._fleet.nodes()
        ids = {node.id for node in listed}
        if self.is_pool and ids != self._listed_ids:
            self._context.meter(len(listed))
        self._listed_at, self._listed_ids = time.monotonic(), ids
        if not self.is_pool and len(listed) < self._spec.num_nodes:
            return []
        known, new = {job.record.node.id for job in self}, []
        for node in sorted(listed, key=lambda node: node.rank or 0):
            if node.id not in known:
                record = NodeRecord(node=node, rank=len(self._jobs) + len(new))
                new.append(NodeJob(self._context, self._fleet, record))
                new[-1].update_record()
        if new:
            self._context.store.set("nodes", len(self._jobs) + len(new))
            self._jobs += new
            self._set_groups()
        for job in new:
            self.on_added(job)
        return new

    def discover_if_due(self) -> list[NodeJob]:
        """Calls `discover` at most once in a poll interval, and ignores the cloud's errors."""
        if time.monotonic() - self._listed_at < self._context.world.poll:
            return []
        try:
            return self.discover()
        except CloudError:
            self._listed_at = time.monotonic()
            return []

    def prepare(self, work: Callable[[NodeJob], None], node: NodeJob) -> bool:
        """Does `work`, and returns whether the node is still usable. Only a pool can lose one."""
        if node.record.unusable or (node.record.lost and self.is_pool):
            return False
        try:
            work(node)
        except GoneError as gone:
            node.update_record(fate=gone.fate)
            if self.is_pool:
                return False
            name, cause = node.record.node.name, node.record.cause
            if gone.fate is NodeState.PREEMPTED:
                raise PreemptedError(cause or f"{name} was preempted") from None
            if cause:
                raise UnusableError(f"Before the job could start, {cause}.") from None
            raise JobError(f"{name} was {gone.fate.value} before the job could start.") from None
        except UnusableError as error:
            if not self.is_pool:
                raise
            node.update_record(unusable=True)
            if all(job.record.unusable or job.record.lost for job in self):
                raise
            self._context.warn(f"The job will not run on this member: {error}")
            return False
        return True

    def result(self) -> AttemptResult | None:
        """Returns how the command has ended, or None while it goes on."""
        return decide([job.record for job in self], self._spec.finish_when, self.is_pool)

    def _set_groups(self) -> None:
        if not self.is_pool:  # each member of a pool runs alone
            for job in self:
                job.group = [each.record.node for each in self]
