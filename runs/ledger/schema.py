"""The ledger's tables. A change here needs a migration. Times are epoch seconds."""

from enum import StrEnum

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Dialect,
    Double,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
)

from .states import Cleanup, EnvironmentState, Outcome, Phase, StepState

REVISION = "0002"

metadata = MetaData()


class _State(TypeDecorator[StrEnum]):
    """A text column that is read as a member of the enum."""

    impl = String
    cache_ok = True

    def __init__(self, enum: type[StrEnum]) -> None:
        super().__init__()
        self.enum = enum

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and self.enum(value).value

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return self.enum(value) if value else None


# Small values by owner and key, for whatever needs no table of its own.
facts = Table(
    "facts",
    metadata,
    Column("owner", String, primary_key=True),
    Column("key", String, primary_key=True),
    Column("value", JSON),
)

# Every project, compartment or workspace in which something was made. The reaper lists these.
scopes = Table(
    "scopes",
    metadata,
    Column("cloud", String, primary_key=True),
    Column("scope", String, primary_key=True),
)

environments = Table(
    "environments",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False),
    # The spec's name while a kept environment lives, so that a name has only one.
    Column("slot", String, unique=True),
    Column("state", _State(EnvironmentState), nullable=False, index=True),
    Column("run_id", String, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
    Column("public_key", Text, nullable=False),
    Column("private_key", Text, nullable=False),
    Column("request", JSON),
    Column("holder", String),
    Column("epoch", Integer, nullable=False),
    Column("heartbeat_at", Double, nullable=False),
)

steps = Table(
    "steps",
    metadata,
    Column("name", String, primary_key=True),
    Column("environment", String, nullable=False, index=True),
    Column("number", Integer, nullable=False),
    Column("run_id", String, nullable=False),
    Column("cloud", String, nullable=False),
    Column("kind", String, nullable=False),
    Column("role", String, nullable=False),
    Column("state", _State(StepState), nullable=False),
    Column("fields", JSON, nullable=False),
    Column("previous", JSON),
    Column("outputs", JSON),
    Column("superseded", Boolean, nullable=False),
    Column("doubts", JSON, nullable=False),
    Column("begun_at", Double, nullable=False),
)

runs = Table(
    "runs",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False, index=True),
    Column("kind", String, nullable=False),
    Column("environment", String, nullable=False, index=True),
    Column("inherited", Boolean, nullable=False),
    Column("key", String, index=True),
    Column("parent", String, index=True),
    Column("flow_run", String),
    Column("spec", JSON, nullable=False),
    Column("labels", JSON, nullable=False),
    Column("options", JSON, nullable=False),
    Column("grace", Double, nullable=False),
    Column("phase", _State(Phase), nullable=False, index=True),
    Column("cancel_asked", Boolean, nullable=False),
    Column("outcome", _State(Outcome), nullable=False),
    Column("fault", String),
    Column("reason", Text),
    Column("cleanup", _State(Cleanup), nullable=False, index=True),
    Column("standing", JSON, nullable=False),
    Column("outputs", Text),
    Column("endpoint", Text),
    Column("timings", JSON, nullable=False),
    Column("created_at", Double, nullable=False, index=True),
    Column("first_machine_at", Double),
    Column("ended_at", Double),
)

attempts = Table(
    "attempts",
    metadata,
    Column("run_id", String, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("cloud", String, nullable=False),
    Column("location", String, nullable=False),
    Column("machine", String, nullable=False),
    Column("spot", Boolean, nullable=False),
    Column("request", JSON, nullable=False),
    Column("job", Integer),
    Column("ended_by", String),
    Column("detail", Text),
    Column("exit_code", Integer),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
)

# Each row is a period in which a step's machines billed one run at one price.
charges = Table(
    "charges",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", String, nullable=False, index=True),
    Column("step", String, nullable=False, index=True),
    Column("cloud", String, nullable=False),
    Column("usd_hour", Double),
    Column("machines", Integer, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
)

# Requests from `scale` for a higher minimum size, each until it expires.
demands = Table(
    "demands",
    metadata,
    Column("environment", String, primary_key=True),
    Column("floor", Integer, primary_key=True),
    Column("expires_at", Double, nullable=False),
)

locks = Table(
    "locks",
    metadata,
    Column("name", String, primary_key=True),
    Column("holder", String, nullable=False),
    Column("heartbeat_at", Double, nullable=False),
)

networks = Table(
    "networks",
    metadata,
    # Used in place of an environment's id: in its step's row, its labels and its names.
    Column("id", String, primary_key=True),
    Column("cloud", String, nullable=False),
    Column("scope", String, nullable=False),
    # False once its teardown has begun.
    Column("joinable", Boolean, nullable=False),
)

network_users = Table(
    "network_users",
    metadata,
    Column("network", String, primary_key=True),
    Column("environment", String, primary_key=True),
)

reservations = Table(
    "reservations",
    metadata,
    # The key of a group's member, whose run is recorded only after it has reserved. Under the
    # parent `budgets` it names a run, and holds a part of the team's budgets.
    Column("key", String, primary_key=True),
    Column("parent", String, nullable=False, index=True),
    # What the member may have spent in all, over its attempts.
    Column("usd", Double, nullable=False),
)
