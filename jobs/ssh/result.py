"""Decides how a command ended, from how it did on each node."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from ...infra.fleet import Node, NodeState
from ..runner import AttemptResult, CommandStore, RunnerContext


class SupervisorReport(BaseModel):
    """The supervisor's account of the job's end."""

    by: Literal["exit", "limit", "stop", "preempted", "shutdown", "error"]
    step: str | None = None
    code: int | None = None
    reason: str | None = None
    cause: str | None = None
    """What the machine measured, such as a lack of memory."""
    unflushed: str | None = None
    """Says what the job wrote to a mount that did not reach the bucket."""


class NodeRecord(BaseModel):
    """What is known of one node during one command. It is kept in the ledger."""

    node: Node
    rank: int
    staged: bool = False
    started: bool = False
    report: SupervisorReport | None = None
    reported_at: float = 0
    saved: bool = False
    """Its last checkpoint and its outputs are in storage."""
    fate: NodeState = NodeState.RUNNING
    cause: str | None = None
    """Why it has gone, where the cloud says more than `fate`."""
    unusable: bool = False
    notes_shown: int = 0

    def for_next_command(self) -> "NodeRecord":
        """Returns the next command's record, which keeps only what is known of the machine."""
        return NodeRecord(
            node=self.node,
            rank=self.rank,
            staged=self.staged,
            fate=self.fate,
            cause=self.cause,
            unusable=self.unusable,
        )

    @property
    def lost(self) -> bool:
        """The machine went before its results were safe."""
        finished = self.saved and self.report and self.report.by != "shutdown"
        return self.fate is not NodeState.RUNNING and not finished

    @property
    def succeeded(self) -> bool:
        return not self.lost and self.report is not None and self.report.code == 0


def load_record(context: RunnerContext, rank: int) -> NodeRecord:
    """Reads a node's record for the current command, or derives it from an earlier command's."""
    current = context.command.number
    for number in range(current, 0, -1):
        if stored := CommandStore(context.store, number).get(f"node/{rank}"):
            record = NodeRecord.model_validate(stored)
            return record if number == current else record.for_next_command()
    raise LookupError(f"The ledger has no record of node {rank}.")


def decide(records: Sequence[NodeRecord], finish_when: str, elastic: bool) -> AttemptResult | None:
    """Returns the ending that the nodes' records show, or None while the job goes on."""
    several = elastic or len(records) > 1
    if elastic:
        records = [r for r in records if not r.lost and not r.unusable]
    if not records:
        return None
    deciding = records[:1] if finish_when == "rank0" and not elastic else records
    if all(record.succeeded for record in deciding):
        lost = [
            f"{_node(r, several)}{r.report.unflushed}"
            for r in records
            if r.report and r.report.unflushed
        ]
        return AttemptResult("exit", "\n".join(lost) or None, 0)
    reported = sorted((r for r in records if r.report), key=lambda r: r.reported_at)
    endings = [_loss(record) for record in records if record.lost]
    endings += [ending for r in reported if not r.lost and (ending := _ending(r, several))]
    # A limit or a loss on one node makes the others fail, so those are the cause.
    order = {"limit": 0, "preempted": 1, "error": 2, "exit": 3, "cancel": 4}
    return min(endings, key=lambda ending: order[ending.by], default=None)


def _loss(record: NodeRecord) -> AttemptResult:
    name = record.node.name
    if record.fate is NodeState.PREEMPTED:
        return AttemptResult("preempted", record.cause or f"{name} was preempted")
    if record.cause:
        return AttemptResult("error", record.cause)
    what = "powered off" if record.fate is NodeState.STOPPED else "deleted"
    return AttemptResult("error", f"{name} was {what} before the job's results were saved")


def _ending(record: NodeRecord, several: bool) -> AttemptResult | None:
    report = record.report
    assert report
    where = f" on node {record.rank}" if several else ""
    cause = f": {report.cause}" if report.cause else ""
    if report.by == "exit":
        reason = f"{report.step} exited {report.code}{where}{cause}"
        return AttemptResult("exit", reason, report.code) if report.code else None
    if report.by == "limit":
        return AttemptResult("limit", f"{report.reason} was reached{cause}")
    if report.by in ("preempted", "shutdown"):
        return AttemptResult("preempted", f"{report.reason}{where}")
    if report.by == "error":
        return AttemptResult("error", f"{_node(record, several)}{report.reason}")
    return AttemptResult("cancel", "the job was stopped")


def _node(record: NodeRecord, several: bool) -> str:
    return f"node {record.rank}: " if several else ""
