"""Decides whether a finished run's machines can serve a run that waits."""

import math
import time
from typing import Any

from ...infra.cloud import MachineCloud
from ...infra.request import LaunchRequest
from ...jobs.runner import Limit
from ...spec.models.job import is_url
from ...spec.models.pipeline import RunSpec, is_kept
from ...spec.models.train import TrainSpec
from ..ledger import budget
from ..ledger.states import EnvironmentState, Outcome, Phase
from ..lifecycle import limits
from ..lifecycle.run import Run

# The spec's fields that decide how a machine is built, or what is installed on it.
_SAME = {"resources", "num_nodes", "labels", "container", "python", "setup"}
_READ_BY_SETUP = {"workdir", "inputs", "mounts", "env_file"}
# With its results in a bucket, a machine powers itself off `grace` after its job.
_LEAST_GRACE = 60


def machine_needs(spec: RunSpec) -> dict[str, Any] | None:
    """Return the fields in which two runs must agree to share machines. None if it cannot share."""
    if not isinstance(spec, TrainSpec) or is_kept(spec):
        return None
    if is_url(spec.storage or "") and spec.grace.seconds < _LEAST_GRACE:
        return None
    of_setup = {name: value for name, value in spec.envs.items() if name in (spec.setup or "")}
    same = _SAME | _READ_BY_SETUP if spec.setup else _SAME
    return spec.model_dump(include=same) | {"envs": of_setup}


def offered(run: Run) -> LaunchRequest | None:
    """Return the request that built the run's machines, or None if they cannot be handed over.

    Only a run that has succeeded offers them, since a failed job may have left them broken.
    """
    row, attempts = run.row, run.ledger.attempts(run.id)
    is_done = row.outcome == Outcome.SUCCEEDED and row.phase == Phase.CLEANING_UP
    if not is_done or run.environment.state != EnvironmentState.LIVE:
        return None
    request = LaunchRequest.model_validate(attempts[-1].request)
    cloud = run.cloud(request.resources.cloud)
    # A flex-start machine's time limit counts from its boot, so the next run would get less.
    is_plain = not (cloud.floor_range(request) or getattr(request.resources, "flex_start", False))
    return request if isinstance(cloud, MachineCloud) and is_plain else None


def lasts_for(giver: Run, request: LaunchRequest, spec: TrainSpec) -> bool:
    """Whether the machines' deadline, which cannot be moved, leaves `spec` all of its time."""
    ledger, hourly = giver.ledger, (request.candidate.offer.usd_hour or 0) * spec.num_nodes
    shared = (each.unspent for each in budget.balances(ledger, ledger.ancestors(giver.row)))
    usd = min([spec.max_cost or math.inf, *shared])
    seconds = min(spec.max_duration.seconds, budget.lasting(usd, hourly))
    if request.deadline is None or seconds == math.inf:
        return request.deadline is None and seconds == math.inf
    needed = limits.deadline(Limit("max_duration", time.time() + seconds), spec)
    return bool(needed and needed <= request.deadline)
