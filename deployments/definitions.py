"""Defines the deployments that a set of specs needs, without talking to a server."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from prefect import Flow

from .. import flows
from ..spec.errors import SpecError
from ..spec.models.common import ScaleOn, Schedule
from ..spec.models.parts import parts_of
from ..spec.models.pipeline import Spec, is_kept

REAP_CRON = "*/5 * * * *"
# More than one, so that a dead reap, or one that is deleting a cluster, blocks no other.
_CONCURRENT_REAPS = 3


@dataclass(frozen=True)
class Definition:
    flow: Flow[..., Any]
    subject: str
    """A spec's name, or a reserved name for a deployment that serves every spec."""
    simulate: bool
    defaults: dict[str, Any] = field(default_factory=dict)
    schedule: Schedule | None = None
    concurrency_limit: int | None = None
    triggers: Sequence[str] = ()
    scale_on: Sequence[ScaleOn] = ()

    @property
    def name(self) -> str:
        return name_for(self.subject, self.simulate)

    @property
    def title(self) -> str:
        return f"{self.flow.name}/{self.name}"

    @property
    def description(self) -> str:
        does = (self.flow.description or "").partition("\n")[0]
        when = self.schedule
        # Prefect's UI shows a schedule without its time zone.
        return f"{does} It starts at `{when.cron}`, in {when.timezone}." if when else does

    @property
    def entrypoint(self) -> str:
        return f"{self.flow.fn.__module__}.{self.flow.fn.__name__}"

    @property
    def parameters(self) -> dict[str, Any]:
        return self.defaults | {"simulate": self.simulate}


def name_for(subject: str, simulate: bool) -> str:
    """Return the name of a deployment or an artifact. A simulated one sits beside the real one."""
    return f"{subject}-sim" if simulate else subject


def definitions(specs: Sequence[Spec], simulate: bool) -> list[Definition]:
    """Return the specs' own deployments, then those that they share, and the reaper last."""
    twice = [name for name, count in Counter(spec.name for spec in specs).items() if count > 1]
    if twice:
        raise SpecError(f"Two specs are named {twice[0]}. Give each a name of its own.")
    every_few_minutes = Schedule(cron=REAP_CRON)
    return [
        *(_of_spec(spec, simulate) for spec in specs),
        *_scalers(specs, simulate),
        Definition(flows.scale, "by_name", simulate),
        Definition(flows.teardown, "by_name", simulate),
        Definition(
            flows.reap,
            "all",
            simulate,
            schedule=every_few_minutes,
            concurrency_limit=_CONCURRENT_REAPS,
        ),
    ]


def scalable_names(specs: Sequence[Spec]) -> dict[str, list[ScaleOn]]:
    """Map the name of each spec and pipeline step to its `scale_on` rules."""
    rules: dict[str, list[ScaleOn]] = {}
    for spec in specs:
        for part in (each.spec for each in parts_of(spec)):
            known = rules.setdefault(part.name, [])
            known += [rule for rule in part.scale_on if rule not in known]
    return rules


def _of_spec(spec: Spec, simulate: bool) -> Definition:
    # Runs that people start may go side by side, as a sweep does, unless they share machines.
    is_serial = spec.schedule or spec.triggers or is_kept(spec)
    return Definition(
        getattr(flows, spec.kind),
        spec.name,
        simulate,
        {"spec": spec.model_dump(mode="json", exclude_none=True)},
        schedule=spec.schedule,
        concurrency_limit=1 if is_serial else None,
        triggers=spec.triggers,
    )


def _scalers(specs: Sequence[Spec], simulate: bool) -> Iterator[Definition]:
    for name, rules in scalable_names(specs).items():
        if rules:
            defaults = {"name": name, "min": rules[0].min, "duration": str(rules[0].for_)}
            # One at a time: the running flow also applies the requests of the queued ones.
            yield Definition(
                flows.scale, name, simulate, defaults, concurrency_limit=1, scale_on=rules
            )
