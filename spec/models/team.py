"""The parts of `config.yaml` that hold for all runs: budgets, notifications and history."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .base import Limit, Lower, Model, OneOrMore, Verbatim

Period = Literal["day", "week", "month"]
Event = Literal[
    "failed",
    "cleanup_pending",
    "budget",
    "idle",
    "succeeded",
    "preempted",
    "expiring",
    "rolled_back",
]

_RECEIVER = "Write it like {url_from: SLACK_URL} or {block: slack-webhook/alerts}."


def _as_event(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _named(pattern: str, what: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        # The value is not repeated, since it may be the URL itself.
        if not (isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII)):
            raise ValueError(f"this is not {what}. {_RECEIVER}")
        return value

    return BeforeValidator(check)


class Budget(Model):
    """What some runs may spend together in a calendar period of UTC."""

    usd: float = Field(gt=0, description="The limit, in US dollars.")
    per: Annotated[Period, Lower] = Field(description="The period: day, week or month.")
    labels: dict[str, Verbatim] = Field(
        default_factory=dict, description="It covers the runs that have all of these labels."
    )

    def covers(self, labels: Mapping[str, str]) -> bool:
        return self.labels.items() <= labels.items()

    def __str__(self) -> str:
        usd = f"{self.usd:,.4f}".rstrip("0").rstrip(".")
        whose = " ".join(map("=".join, sorted(self.labels.items())))
        return f"${usd} a {self.per}" + (f" for {whose}" if whose else "")


class Receiver(Model):
    """Where notifications go."""

    url_from: Annotated[str, _named(r"[A-Za-z_]\w*", "a variable's name")] | None = Field(
        default=None, description="The variable that holds an Apprise URL."
    )
    block: Annotated[str, _named(r"[a-z0-9-]+/[a-z0-9-]+", "a block's TYPE/NAME")] | None = Field(
        default=None, description="A Prefect notification block, as TYPE/NAME."
    )
    events: Annotated[list[Annotated[Event, BeforeValidator(_as_event)]], OneOrMore] = Field(
        default=["failed", "cleanup_pending", "budget", "idle"],
        min_length=1,
        description="What it is told of.",
    )

    @model_validator(mode="before")
    @classmethod
    def _is_no_url(cls, data: Any) -> Any:
        if isinstance(data, str):
            raise ValueError(f"a URL is a secret, so it belongs in a variable. {_RECEIVER}")
        return data

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.url_from is None) == (self.block is None):
            raise ValueError(f"this takes either url_from or block. {_RECEIVER}")
        return self


class Team(Model):
    budgets: Annotated[list[Budget], OneOrMore] = Field(default_factory=list)
    notify: Annotated[list[Receiver], OneOrMore] = Field(default_factory=list)
    keep_history: Limit | None = None
