"""The worst case of a sweep or a pipeline, from those of its runs."""

import math
from typing import Any

from ..spec.loading.trials import Variant
from ..spec.models.pipeline import PipelineSpec
from ..spec.models.sweep import SweepSpec
from .ledger import Ledger
from .plan import hourly_prices, worst_case


def sweep_worst_case(ledger: Ledger, sweep: SweepSpec, variants: list[Variant]) -> dict[str, Any]:
    """Return a sweep's highest hourly and total cost. Only the catalog is asked, for speed."""
    prices: dict[str, list[float | None]] = {}
    cases: list[tuple[dict[str, Any], int]] = []
    for each in variants:
        machines = each.spec.model_dump_json(include={"resources", "num_nodes"})
        if machines not in prices:
            prices[machines] = hourly_prices(ledger, each.spec)
        cases.append((worst_case(each.spec, prices[machines]), each.count))
    every = [price for found in prices.values() for price in found]
    known = [price for price in every if price is not None]
    hourly = max(known) * min(sweep.max_parallel, sweep.size) if known == every else None
    return {"usd_hour": hourly, **_total(sweep, cases, hourly)}


def pipeline_worst_case(pipeline: PipelineSpec, plans: list[dict[str, Any]]) -> dict[str, Any]:
    """Add up the worst cases in the steps' plans. A step with a `when` counts, since it may run."""
    return _total(pipeline, [(plan, 1) for plan in plans], None)


def _total(
    whole: SweepSpec | PipelineSpec, cases: list[tuple[dict[str, Any], int]], hourly: float | None
) -> dict[str, Any]:
    open_ended = [case["worst_case_by"] for case, _ in cases if case["worst_case_usd"] is None]
    summed = math.inf if open_ended else sum(case["worst_case_usd"] * n for case, n in cases)
    usd, by = min(
        (summed, f"the {'trials' if whole.kind == 'sweep' else 'steps'}' own limits"),
        (whole.max_cost or math.inf, "max_cost"),
        (hourly * whole.max_duration.seconds / 3600 if hourly else math.inf, "max_duration"),
    )
    if usd == math.inf:
        return {"worst_case_usd": None, "worst_case_by": open_ended[0]}
    return {"worst_case_usd": round(usd, 4), "worst_case_by": by}
