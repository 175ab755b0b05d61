"""The contract between a run and whatever executes its job."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from ..infra.cloud import Cloud
from ..infra.request import LaunchRequest, Workload
from ..infra.step import Builder, Pause
from ..infra.world import World

LimitName = Literal["max_duration", "max_cost", "budget"]


@dataclass(frozen=True)
class Limit:
    """The limit that will end the job first, and when, in epoch seconds of the worker's clock."""

    name: LimitName
    at: float


def describe_limit(name: LimitName, spec: Workload) -> str:
    """Returns the reason to record for a job that this limit stopped."""
    if name == "budget":
        return "budget was reached"
    value = spec.max_duration if name == "max_duration" else f"${spec.max_cost:g}"
    return f"{name} ({value}) was reached"


@dataclass(frozen=True)
class AttemptResult:
    """How one attempt ended. Only `preempted` leads to another attempt."""

    by: Literal["exit", "preempted", "limit", "cancel", "error"]
    reason: str | None = None
    """A text for the user, such as `setup exited 1`. None exactly when the job succeeded."""
    exit_code: int | None = None

    @property
    def succeeded(self) -> bool:
        return self.by == "exit" and self.reason is None


@dataclass(frozen=True)
class Command:
    """One of the commands that an attempt runs on its machines, one after another."""

    number: int = 1
    """From 1. Only the first is preceded by the upload, the restore and `setup`."""
    run: str | None = None
    """None means the spec's own `run`."""
    envs: Mapping[str, str] = field(default_factory=dict[str, str])
    """On top of the spec's. They are not stored, so a guard has none."""


@dataclass(frozen=True)
class CheckpointSource:
    """An earlier run whose last checkpoint this one starts from."""

    run_id: str
    storage: str | None


class JobError(Exception):
    """The job cannot start or go on, and trying again would not help. The run fails."""


class UnusableError(JobError):
    """What was provisioned never became fit for the job: no SSH, or no GPUs."""


class PreemptedError(Exception):
    """Raised by `connect` or `upload` when the cloud says that a machine was taken away."""


class CollectError(Exception):
    """Results could not be saved. What holds them must stay, so that `resume` can try again."""


class KeyValueStore(Protocol):
    """JSON values in the ledger, for whoever holds the run next. No secrets."""

    def get(self, key: str) -> Any: ...

    def set(self, key: str, value: Any) -> None: ...


class CommandStore:
    """The part of an attempt's store that belongs to one command."""

    def __init__(self, store: KeyValueStore, number: int) -> None:
        # The first command's keys have no prefix: released versions stored them so.
        self._store, self._prefix = store, f"command/{number}/" if number > 1 else ""

    def get(self, key: str) -> Any:
        return self._store.get(self._prefix + key)

    def set(self, key: str, value: Any) -> None:
        self._store.set(self._prefix + key, value)


class Log(Protocol):
    """One node's output from one command, byte for byte, with secrets already masked."""

    @property
    def size(self) -> int:
        """How much this worker has stored, which is the offset to read on from."""
        ...

    def append(self, data: bytes) -> None:
        """Store it, and show it to whoever watches. It need not end on a line."""
        ...


class RunnerContext(Protocol):
    """What a run gives its runner. Safe to use from several threads."""

    world: World
    cloud: Cloud
    request: LaunchRequest
    builder: Builder
    run_id: str
    attempt: int
    """From 1, counting only the attempts that got their machines."""
    command: Command
    """Each command gets a runner of its own."""
    folder: Path
    """The run's own folder on this worker."""
    seed: CheckpointSource | None
    options: Mapping[str, Any]
    """How the run was started, such as `rollback`."""
    store: KeyValueStore
    """Lasts as long as this attempt."""
    environment_store: KeyValueStore
    """Lasts as long as the environment, over all its runs."""

    def private_key(self) -> str:
        """The environment's SSH key, in OpenSSH format."""
        ...

    def secrets(self) -> Mapping[str, str]:
        """The declared secrets' values, read now. In a guard, only those that can be had."""
        ...

    def envs(self) -> Mapping[str, str]:
        """The job's variables, from `envs`, `env_file` and `required_envs`. No secrets."""
        ...

    def limit(self) -> Limit | None:
        """The limit that ends the job first. It moves when the number of machines changes."""
        ...

    def pause(self, seconds: float) -> None:
        """Sleep. Raises, and must be let through, on a cancel or when the lease is lost.

        A runner that waits for anything calls this at least once a second, from the thread that
        called the runner, with 0 if it does its own waiting. It never raises for a cancel while
        the runner is stopping or collecting.
        """
        ...

    def meter(self, machines: int) -> None:
        """Report how many machines bill now, when an autoscaler has changed that."""
        ...

    def retire_old_generations(self) -> bool:
        """Destroy the replaced generations of steps that `overlap`. True if there were any."""
        ...

    def revert_changes(self) -> None:
        """Undo this run's changes to a kept environment's steps, except the runner's own."""
        ...

    def log(self, node: int = 0) -> Log: ...

    def note(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...

    def emit(self, event: str, **details: Any) -> None:
        """Tell users' automations, as the Prefect event `ebbtide.EVENT`."""
        ...

    def publish(self, *, outputs: str | None = None, endpoint: str | None = None) -> None:
        """Record where the results are, or where the service answers."""
        ...

    def report_results(
        self, *, missing_outputs: Sequence[str], metrics: Mapping[str, float | None]
    ) -> None:
        """Record what the summary says about this attempt's results. A later call replaces it."""
        ...

    def report_usage(self, node: int, usage: Mapping[str, Any]) -> None:
        """Record the node's samples during this command. A later call replaces them."""
        ...

    def start_machines(self, pause: Pause) -> None:
        """Start the kept machines that are stopped, and charge for them again."""
        ...


class Runner(ABC):
    """Each method is one Prefect task, is retried on `TransientError`, and is safe to repeat.

    A resumed run makes a new runner, perhaps on another worker, and calls all of them again:
    what was done is skipped, and a job that runs is joined, never started twice. A guard that
    ends a dead run makes one too, and calls only `poll`, `stop` and `collect`. Ctrl-C may
    interrupt any method at any point; `stop` and `collect` must work afterwards.

    A runner is for `context.command`. After the first command, `execute` must work without a
    call of `connect` or `upload`. `execute` fails the spec's own `run` if it wrote none of its
    outputs; for any other command the run decides that, from what `collect` reports.
    """

    def __init__(self, context: RunnerContext) -> None:
        self.context = context

    @abstractmethod
    def connect(self) -> None:
        """Wait until what was provisioned can take the job."""

    @abstractmethod
    def upload(self) -> None:
        """Put the code, the inputs and the last checkpoint in place."""

    @abstractmethod
    def execute(self) -> AttemptResult:
        """Start the job unless it has started, and follow it to its end or its limit."""

    @abstractmethod
    def poll(self) -> AttemptResult | None:
        """How the job ended, if it has. Does not wait for it."""

    @abstractmethod
    def stop(self) -> None:
        """End the job and all its children, with time to save. Fine if it never started."""

    @abstractmethod
    def collect(self) -> None:
        """Save the rest of the log, the last checkpoint and the outputs, as far as they exist.

        Raises `CollectError` if something that exists could not be saved.
        """

    def keep_alive(self) -> None:  # noqa: B027
        """Keep the machines from powering themselves off, until `collect` or `close`."""

    def finish_command(self) -> None:  # noqa: B027
        """Save all that the ended command has left, before the next one's runner takes over.

        Raises `CollectError` if something could not be saved.
        """

    def close(self) -> None:  # noqa: B027
        """Drop connections and threads. The job is not touched."""
