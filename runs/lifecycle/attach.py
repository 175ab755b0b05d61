"""Reaches a run's machines from another process, for `ebbtide ssh`."""

import contextlib

from ...spec.errors import SpecError
from ..ledger import Ledger
from ..ledger.lease import Lease, LeaseHeldError, NoLease
from ..ledger.records import RunRow
from ..ledger.states import Cleanup, EnvironmentState, Phase
from ..retries import retrying
from .job import Job
from .run import Run


def attach_to_job(ledger: Ledger, row: RunRow) -> Job:
    environment = ledger.environment(row.environment)
    runs = (environment.run_id, row.id)
    built = [attempt for run_id in runs for attempt in ledger.attempts(run_id)[::-1] if attempt.job]
    handed_on = row.cleanup == Cleanup.CLEAN
    if environment.state != EnvironmentState.LIVE or handed_on or not built:
        raise SpecError(f"{row.id} has no machine now. Its cleanup is {row.cleanup}.")
    attempt = built[0]
    if ledger.run(environment.run_id).phase == Phase.SETTLED:
        # The firewall may still be open to another worker, or to yesterday's address.
        with contextlib.suppress(LeaseHeldError):
            holder = Run(ledger, Lease.take(ledger, environment), attempt.run_id)
            try:
                holder.finalizing = True
                job = Job(holder, attempt)
                retrying(
                    ledger.world, lambda: job.cloud.allow_ssh_from_worker(job.request, job.builder)
                )
            finally:
                holder.release()
    visitor = Run(ledger, NoLease(ledger, environment.id), attempt.run_id)
    visitor.finalizing = True
    return Job(visitor, attempt)
