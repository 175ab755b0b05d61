"""Names, labels, schedules and events: what every kind of spec has."""

import re
import zoneinfo
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ..errors import Finding, shown, suggestion
from .base import (
    Lower,
    Model,
    OneOrMore,
    OrOne,
    OrText,
    Text,
    Verbatim,
    lasting,
    matching,
    short_for,
)
from .cron import five_fields
from .units import Duration

# A run's id, a step and a generation are added to the name, within the clouds' 63 characters.
MAX_NAME = 40
RESERVED_LABEL_PREFIX = "ebbtide-"
OWN_LABELS = 3


def _name(value: str) -> str:
    if len(value) <= MAX_NAME and re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", value):
        return value
    fix = re.sub(r"[^a-z0-9]+", "-", value.lower()).lstrip("0123456789-")[:MAX_NAME].strip("-")
    raise ValueError(
        f"{shown(value)} cannot name a cloud resource. Use up to {MAX_NAME} lowercase letters, "
        f"digits and hyphens, with a letter first and no hyphen last, such as {fix or 'my-job'}."
    )


def _label_key(value: str) -> str:
    if value.lower().startswith(RESERVED_LABEL_PREFIX):
        raise ValueError(f"labels that start with {RESERVED_LABEL_PREFIX} are reserved. Rename it.")
    return value


def _timezone(value: str) -> str:
    try:
        zoneinfo.ZoneInfo(value)
    except (KeyError, ValueError, OSError):
        hint = suggestion(value, zoneinfo.available_timezones())
        raise ValueError(
            f"{shown(value)} is not a time zone.{hint or ' Write it like Europe/Berlin.'}"
        ) from None
    return value


Name = Annotated[str, AfterValidator(_name)]
Labels = dict[Annotated[Text, AfterValidator(_label_key)], Verbatim]
EventName = Annotated[str, matching(r"\S+", "an event's name", "Write it like dataset.updated.")]
Triggers = Annotated[list[EventName], OneOrMore, OrOne]
Teardown = Annotated[Literal["always", "on_success", "never"], Lower]


class Schedule(Model):
    """When `ebbtide start` or a Prefect worker starts a run."""

    cron: Annotated[str, AfterValidator(five_fields)] = Field(
        description="Five fields: minute, hour, day, month and weekday."
    )
    timezone: Annotated[str, AfterValidator(_timezone)] = Field(
        default="UTC", description="An IANA time zone, such as Europe/Berlin."
    )


When = Annotated[Schedule, short_for("cron"), OrText]


class ScaleOn(Model):
    """Raises the autoscaler's minimum size for a time when a Prefect event arrives."""

    event: EventName = Field(description="The event's name.")
    min: int = Field(ge=1, description="The minimum size, unless the event's payload gives min.")
    for_: Annotated[Duration, lasting("1s")] = Field(
        default=Duration("30m"),
        alias="for",
        title="For",
        description="How long that minimum applies.",
    )


ScaleRules = Annotated[list[ScaleOn], OneOrMore, OrOne]


class Autoscale(Model):
    """The range within which an autoscaler works."""

    min: int = Field(default=1, ge=0, description="The fewest nodes.")
    max: int = Field(ge=1, description="The most nodes.")

    def findings(self) -> Iterator[Finding]:
        if self.min > self.max:
            yield Finding(("min",), f"{self.min} is above max, {self.max}. Lower it or raise max.")


def minimums_above(rules: list[ScaleOn], ceiling: int) -> Iterator[Finding]:
    for index, rule in enumerate(rules):
        if rule.min > ceiling:
            message = f"{rule.min} is above the autoscaler's max, {ceiling}. Lower it or raise max."
            yield Finding(("scale_on", index, "min"), message)


def too_many_labels(labels: dict[str, str], cloud: str, limit: int) -> Iterator[Finding]:
    room = limit - OWN_LABELS
    if len(labels) > room:
        yield Finding(
            ("labels",),
            f"{cloud} takes {limit} labels and ebbtide adds {OWN_LABELS}, "
            f"so {len(labels)} are too many. Keep {room} at most.",
        )
