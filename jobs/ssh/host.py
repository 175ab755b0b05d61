"""One machine or pod: calling its supervisor, and finding out why it does not answer."""

import contextlib
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar

from ...infra.cloud import no_deadline_warning
from ...infra.errors import AuthError, CloudError, TransientError
from ...infra.fleet import Fleet, Node, NodeState
from ..runner import JobError, RunnerContext, UnusableError
from ..supervisor import protocol
from . import bundle
from .channel import Channel, ConnectionLostError, Link, RemoteError
from .job_config import has_engine, idle_power
from .parallel import sleep

T = TypeVar("T")
# A drop that heals sooner is not worth a line.
_WARN_AFTER = 3


class GoneError(Exception):
    def __init__(self, fate: NodeState) -> None:
        self.fate = fate


class UnreachableError(Exception):
    """The cloud does not say that the machine is gone, yet it has not answered for too long."""


class Host(ABC):
    way: ClassVar[str]
    unready_fix: ClassVar[str]
    unreachable_fix: ClassVar[str]
    visit_hint: ClassVar[str]
    """Why another process than the run's own may fail to reach it."""

    def __init__(self, context: RunnerContext, fleet: Fleet, node: Node) -> None:
        self._context, self._fleet, self.node = context, fleet, node
        self.timeout = context.world.boot_timeout
        """Seconds of silence after which `with_retries` gives up."""
        self._connection: Link | None = None
        self._installed = self._answered = self._warned = False
        self._silent_since: float | None = None
        self._asked_at = -math.inf
        self._warned_of_login = False

    def wait_until_ready(self, gpus: int, startup_script: bool) -> None:
        timeout, name = self._context.world.boot_timeout, self.node.name
        question = {"gpus": gpus, "startup_script": startup_script}
        deadline = None
        try:
            while (found := self.with_retries(lambda: self.ask("probe", **question)))["waiting"]:
                if deadline is None:
                    deadline = time.monotonic() + timeout
                    self._context.note(f"Waiting for {name}: {found['waiting']}")
                if time.monotonic() > deadline:
                    raise UnusableError(
                        f"{name} was not ready after {timeout:.0f} s: {found['waiting']}. "
                        f"{self.unready_fix}, or raise EBBTIDE_BOOT_TIMEOUT."
                    )
                sleep(min(self._context.world.poll / 4, 1))
        except UnreachableError as error:
            fix = f"{self.unreachable_fix}, or raise EBBTIDE_BOOT_TIMEOUT."
            raise UnusableError(f"{error}. {fix}") from error
        except RemoteError as error:
            fix = "The image needs bash, and Python 3.9 or later."
            raise UnusableError(f"{name} cannot run the supervisor: {error}. {fix}") from error
        if found["startup_failed"]:
            self._context.warn(f"The start-up script failed on {name}. See its serial console.")

    def check_guards(self) -> None:
        """Warns if the machine should end its own bill, at a deadline or when idle, and cannot."""
        context = self._context
        if failure := self._failure_of(self._fleet.capabilities.deadline_check):
            context.warn(no_deadline_warning(failure))
        power = idle_power(context)
        if failure := self._failure_of(power.self_stop_check if power else None):
            context.warn(f"idle_timeout cannot stop the kept machine. {failure}")

    def _failure_of(self, command: str | None) -> str | None:
        if not command:
            return None

        def run() -> None:
            with self.connect().command(command) as channel:
                channel.finish()

        try:
            self.with_retries(run)
        except (RemoteError, UnreachableError) as error:
            return str(error)
        return None

    def with_retries(self, work: Callable[[], T]) -> T:
        """Does `work`, reconnecting and repeating it while the cloud says the machine runs."""
        while True:
            try:
                self.connect()
                result = work()
            except ConnectionLostError as error:
                self.close()
                self._raise_if_hopeless(error)
                sleep(min(self._context.world.poll / 4, 1))
            else:
                return result

    def connect(self) -> Link:
        if not self._connection:
            with self._logging_in():
                self._connection = self._open()
        return self._connection

    def cause_of_loss(self) -> str | None:
        """Why the machine has gone, where its cloud says more than its state does."""
        return None

    @abstractmethod
    def _open(self) -> Link: ...

    def _has_changed_identity(self, error: ConnectionLostError) -> bool:
        return False

    @contextlib.contextmanager
    def _logging_in(self) -> Iterator[None]:
        """Makes a lost connection of what may pass, so that it is tried again."""
        try:
            yield
        except (OSError, TransientError) as error:
            raise ConnectionLostError(str(error)) from error
        except AuthError as error:
            if not self._answered:
                raise
            # The job is running, and the user may yet log in again.
            self._warn_of_login(error)
            raise ConnectionLostError(str(error)) from error

    def _warn_of_login(self, error: AuthError) -> None:
        if not self._warned_of_login:
            self._warned_of_login = True
            self._context.warn(
                f"The cloud refuses this worker's login, so {self.node.name} can be neither "
                f"checked nor deleted. Log in again, and the run goes on.\n{error}"
            )

    @contextlib.contextmanager
    def call(self, verb: str, **request: Any) -> Iterator[Channel]:
        """Sends a request to the supervisor's command of that name, and awaits its greeting."""
        if not (connection := self._connection):
            raise ConnectionLostError("the connection was lost")
        job = f"{self._context.run_id}.{self._context.attempt}"
        payload = protocol.json_frame(
            {"job": job, "command": self._context.command.number, **request}
        )
        if not self._installed:
            with connection.command(bundle.install_command()) as channel:
                channel.sink.write(bundle.zipapp())
                channel.sink.flush()
                channel.finish()
            self._installed = True
        in_container = has_engine(self._context)
        with connection.command(bundle.call_command(verb, in_container=in_container)) as channel:
            channel.sink.write(payload)
            channel.sink.flush()
            protocol.skip_to_greeting(channel.source)
            if self._warned:
                self._context.note(f"Reconnected to {self.node.name}.")
            self._answered, self._warned, self._silent_since = True, False, None
            yield channel

    def ask(self, verb: str, **request: Any) -> Any:
        with self.call(verb, **request) as channel:
            return protocol.read_json(channel.source)

    def fate(self) -> NodeState:
        """Asks the cloud for the machine's state. If the cloud fails, it counts as running."""
        self._asked_at = time.monotonic()
        try:
            return self._fleet.fate(self.node)
        except CloudError as error:
            if isinstance(error, AuthError):
                self._warn_of_login(error)
            return NodeState.RUNNING

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _raise_if_hopeless(self, error: ConnectionLostError) -> None:
        now, name, first = time.monotonic(), self.node.name, self._silent_since is None
        self._silent_since = self._silent_since or now
        silence = now - self._silent_since
        changed = self._has_changed_identity(error)
        if first or changed or now - self._asked_at >= self._context.world.poll:
            if (fate := self.fate()) is not NodeState.RUNNING:
                raise GoneError(fate)
            if not first and self._update_address():
                return
        # The cloud may be slow to admit a loss whose address already serves another machine.
        if changed and silence > 3 * self._context.world.poll:
            raise JobError(
                f"{name} at {self.node.address} shows another host key than before, so nothing "
                "was sent to it. Someone may be in the middle. End the run with `ebbtide down`."
            )
        if silence >= self.timeout:
            raise UnreachableError(f"{name} gave no {self.way} answer for {silence:.0f} s: {error}")
        if self._answered and not self._warned and silence > _WARN_AFTER:
            self._warned = True
            self._context.warn(f"Lost the connection to {name}, which still runs. Reconnecting.")

    def _update_address(self) -> bool:
        """Adopts the new address that a restart gives a machine, and says whether there was one."""
        with contextlib.suppress(CloudError):
            for node in self._fleet.nodes():
                if node.id == self.node.id and node.address != self.node.address:
                    self.node = node
                    return True
        return False
