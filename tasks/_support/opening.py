"""Starts the ledger's run for a flow, or resumes the one that an earlier try left."""

import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace

from ...infra.world import World, open_world
from ...runs import start
from ...runs.ledger import Ledger, pauses
from ...runs.ledger.heartbeat import LEASE_SECONDS
from ...runs.ledger.lease import LeaseHeldError
from ...runs.ledger.schema import runs
from ...runs.lifecycle.run import Run
from ...runs.reporting.warnings import record_warnings
from ...runs.start import Options
from ...spec import settings
from ...spec.models.pipeline import RunSpec
from ..preflight import check
from .auto_resume import is_auto_resumed

_handed_over: ContextVar[Run | None] = ContextVar("handed_over", default=None)

cancelled_here: set[str] = set()
"""The runs that were cancelled while this process held them. A flow's `retries` skip these."""


def choose_world(simulate: bool) -> World:
    return open_world(simulate or settings.simulate_by_default())


def spec_name(ledger: Ledger, given: str) -> str:
    """Return `given`, less the `-sim` that the UI shows in a simulated deployment's name."""
    is_known = ledger.runs((runs.c.name == given) | (runs.c.id == given), limit=1)
    return given if is_known or not ledger.world.simulated else given.removesuffix("-sim")


def open_run(
    world: World,
    spec: RunSpec,
    options: Options | None = None,
    *,
    resume: str | None = None,
    key: str | None = None,
) -> Run:
    """Resume the run named `resume`, or the one that has this `key`, or else start one."""
    if run := _handed_over.get():
        _handed_over.set(None)
        return run
    ledger = Ledger(world)
    if resume:
        return start.resume(world, ledger.find_run(resume).id)
    if key and (earlier := ledger.run_with_key(key)):
        return resume_when_free(world, earlier.id)
    options = options or Options()
    if options.from_run:
        options = replace(options, from_run=ledger.find_run(options.from_run).id)
    # A rollback's model is in the cluster already, wherever it came from.
    warnings = [] if options.rollback or spec.kind == "group" else check(spec, world.simulated)
    run = start.begin(world, spec, options, key)
    record_warnings(ledger, run.id, warnings)
    return run


@contextlib.contextmanager
def handing_over(run: Run) -> Iterator[None]:
    """Give this run, which is open already, to the next `managed_run` in the block."""
    token = _handed_over.set(run)
    try:
        yield
    finally:
        _handed_over.reset(token)
        run.release()  # in case the flow never started


def resume_when_free(world: World, run_id: str) -> Run:
    """Resume the run, waiting out a pause's teardown, or the lease of a worker that died."""
    ledger = Ledger(world)
    give_up = time.monotonic() + LEASE_SECONDS + 10
    automatic = run_id in cancelled_here or is_auto_resumed()
    while True:
        try:
            return start.resume(world, run_id, automatic=automatic)
        except LeaseHeldError:
            if time.monotonic() > give_up and not pauses.is_paused(ledger, ledger.run(run_id)):
                raise
            time.sleep(2)
