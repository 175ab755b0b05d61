"""When `max_duration` and `max_cost` end a run, and when the cloud should end its machines."""

import math
import time

from ..infra.cloud import DEADLINE_MARGIN
from ..jobs.runner import Limit
from ..spec.serve import ServeSpec
from ..spec.train import TrainSpec
from . import cost
from .ledger import Ledger


def first_limit(
    ledger: Ledger, run_id: str, spec: TrainSpec | ServeSpec, hourly: float | None = None
) -> Limit | None:
    """`hourly` is what machines that do not exist yet will cost."""
    now = ledger.db.now()
    started = ledger.run(run_id).first_machine_at or now
    left = {"max_duration": started + spec.max_duration.seconds - now}
    left["max_cost"] = seconds_of_budget(ledger, run_id, spec.max_cost, hourly)
    name = "max_cost" if left["max_cost"] < left["max_duration"] else "max_duration"
    return Limit(name, time.time() + left[name]) if left[name] < math.inf else None


def seconds_of_budget(
    ledger: Ledger, run_id: str, max_cost: float | None, hourly: float | None = None
) -> float:
    if max_cost is None:
        return math.inf
    charges = ledger.charges([run_id])
    budget = max_cost - (cost.spent(charges, ledger.db.now()) or 0)
    if budget <= 0:
        return 0
    rate = hourly or cost.hourly_rate(charges)
    return budget / rate * 3600 if rate else math.inf


def deadline(limit: Limit | None, spec: TrainSpec | ServeSpec) -> float | None:
    stopping = spec.stop_timeout.seconds if isinstance(spec, TrainSpec) else 0
    return limit and math.ceil(limit.at + stopping + spec.grace.seconds + DEADLINE_MARGIN)


def describe(limit: Limit, spec: TrainSpec | ServeSpec) -> str:
    value = spec.max_duration if limit.name == "max_duration" else f"${spec.max_cost:g}"
    return f"{limit.name} ({value}) was reached"
