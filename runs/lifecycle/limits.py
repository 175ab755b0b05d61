"""When a limit or a budget ends a run, and when the cloud should end its machines."""

import contextlib
import math
import time

from ...infra.request import DEADLINE_MARGIN
from ...jobs.runner import Limit, LimitName
from ...spec.models.serve import ServeSpec
from ...spec.models.train import TrainSpec
from ..ledger import Ledger, budget, cost
from ..ledger.database import LedgerError
from ..ledger.states import Phase
from . import budgets

HANDOVER_SECONDS = 2 * 3600
"""How much later the deadline of a machine is, if it may be handed from run to run."""
_LEAST_RESERVED_POLLS = 4


def first_limit(
    ledger: Ledger, run_id: str, spec: TrainSpec | ServeSpec, hourly: float | None = None
) -> Limit | None:
    """The limit that ends the run first.

    `hourly` is the rate of machines yet to be created. The limit is then the latest that it could
    ever be, since their deadline cannot be moved.
    """
    now, row = ledger.db.now(), ledger.run(run_id)
    left: dict[LimitName, float] = {
        "max_duration": (row.first_machine_at or now) + spec.max_duration.seconds - now,
        "max_cost": seconds_of_budget(ledger, run_id, spec.max_cost, hourly),
    }
    if hourly is None:
        left["max_cost"] = min(left["max_cost"], budget.seconds_reserved(ledger, row))
        left["budget"] = budgets.seconds_left(ledger, row)
    name = min(left, key=lambda each: left[each])
    return Limit(name, time.time() + left[name]) if left[name] < math.inf else None


def renewed_limit(ledger: Ledger, run_id: str, spec: TrainSpec | ServeSpec) -> Limit | None:
    """As `first_limit`, once the run has reserved more of its budgets if it needs to."""
    row = ledger.run(run_id)
    with contextlib.suppress(LedgerError):  # what it holds stays its own
        if row.parent and row.phase == Phase.WORKING:
            budget.top_up(ledger, row, _LEAST_RESERVED_POLLS * ledger.world.poll)
        if budgets.covering(row) and row.phase == Phase.WORKING:
            hourly = cost.hourly_rate(ledger.charges([run_id]))
            budgets.renew(ledger, row, hourly, first_limit(ledger, run_id, spec, hourly))
    return first_limit(ledger, run_id, spec)


def seconds_of_budget(
    ledger: Ledger, run_id: str, max_cost: float | None, hourly: float | None = None
) -> float:
    """How long `max_cost` lasts. A member also shares the budgets of its groups."""
    if max_cost is None:
        return math.inf
    own = ledger.charges([run_id])
    left = max_cost - (cost.spent(own, ledger.db.now()) or 0)
    shared = budget.balances(ledger, ledger.ancestors(ledger.run(run_id)))
    return min(
        [
            budget.lasting(left, hourly or cost.hourly_rate(own)),
            *(budget.lasting(each.unspent, hourly or each.hourly) for each in shared),
        ]
    )


def deadline(limit: Limit | None, spec: TrainSpec | ServeSpec) -> float | None:
    stopping = spec.stop_timeout.seconds if isinstance(spec, TrainSpec) else 0
    return limit and math.ceil(limit.at + stopping + spec.grace.seconds + DEADLINE_MARGIN)
