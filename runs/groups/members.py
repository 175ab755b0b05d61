"""What a group passes down to a member: its labels, and what is left of its limits."""

import math
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sql

from ...spec.models.pipeline import Spec
from ...spec.models.serve import ServeSpec
from ...spec.models.units import Duration
from ..ledger import Ledger
from ..ledger.queries import select_descendants
from ..ledger.records import RunRow
from ..ledger.schema import runs


def under_groups(spec: Spec, groups: Sequence[RunRow]) -> Spec:
    """Return the spec with its group's labels, and its `max_cost` capped at its groups'."""
    changes: dict[str, Any] = {"labels": groups[0].labels | spec.labels}
    limits = [usd for usd in (spec.max_cost, *(g.spec["max_cost"] for g in groups)) if usd]
    is_free = isinstance(spec, ServeSpec) and spec.resources.cloud == "kubernetes"
    if limits and not is_free:
        changes["max_cost"] = min(limits)
    return spec.model_copy(update=changes)


def with_time_limit(spec: Spec, seconds: float) -> Spec:
    """Return the spec with its `max_duration` capped at that many seconds."""
    if seconds >= spec.max_duration.seconds:
        return spec
    return spec.model_copy(update={"max_duration": Duration(f"{max(int(seconds), 1)}s")})


def seconds_left(ledger: Ledger, groups: Sequence[RunRow]) -> float:
    """Return the least that is left of a group's `max_duration`, counted from its first machine."""
    left = math.inf
    for group in groups:
        if (allowed := Duration(group.spec["max_duration"]).seconds) < math.inf:
            first = sql.select(sql.func.min(runs.c.first_machine_at))
            began = ledger.db.rows(first.where(runs.c.id.in_(select_descendants(group.id))))[0][0]
            now = ledger.db.now()
            left = min(left, (began or now) + allowed - now)
    return left
