"""Passes a run's progress and output on to its listeners, such as the terminal and Prefect."""

import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from .mailbox import Mailbox

_FLUSH_SECONDS = 10


class Listener:
    """Receives a run's progress and output, in order, on a thread that is not the run's."""

    def began(self, run_id: str, link: str | None) -> None:
        """A flow has started or resumed the run. `link` is its page in the Prefect UI."""

    def task_started(self, title: str) -> None: ...

    def task_ended(self, title: str, seconds: float, ok: bool) -> None: ...

    def note(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...

    def output(self, node: int | None, data: bytes) -> None:
        """Part of the job's output. `node` is None when the job has only one."""

    def event(self, name: str, details: dict[str, Any]) -> None: ...

    def beside_others(self, title: str, *, quiet: bool) -> "Listener":
        """The listener for a group's member that runs beside others. A trial is `quiet`."""
        return self


_watching: ContextVar[tuple[tuple[Listener, Mailbox], ...]] = ContextVar("watching", default=())


@contextlib.contextmanager
def watching(listener: Listener) -> Iterator[None]:
    """Make the runs that start or resume within this block report to the listener."""
    mailbox = Mailbox(listener)
    token = _watching.set((*_watching.get(), (listener, mailbox)))
    try:
        yield
    finally:
        _watching.reset(token)
        mailbox.wait(_FLUSH_SECONDS)


def watch_beside_others(title: str, *, quiet: bool) -> None:
    """Make the runs that start or resume in this context report as members under that title."""
    own = (listener.beside_others(title, quiet=quiet) for listener, _ in _watching.get())
    _watching.set(tuple((listener, Mailbox(listener)) for listener in own))


class Listeners(Listener):
    """Passes each call on to every listener. One that blocks or raises affects only itself."""

    def __init__(self) -> None:
        self._mailboxes = dict(_watching.get())
        self.listeners = list(self._mailboxes)

    def add(self, listener: Listener) -> None:
        self.listeners.append(listener)

    def flush(self) -> None:
        """Give the listeners a few seconds to take what is queued. Call it before a summary."""
        give_up = time.monotonic() + _FLUSH_SECONDS
        for mailbox in list(self._mailboxes.values()):
            mailbox.wait(give_up - time.monotonic())

    def began(self, run_id: str, link: str | None) -> None:
        self._tell("began", run_id, link)

    def task_started(self, title: str) -> None:
        self._tell("task_started", title)

    def task_ended(self, title: str, seconds: float, ok: bool) -> None:
        self._tell("task_ended", title, seconds, ok)

    def note(self, text: str) -> None:
        self._tell("note", text)

    def warn(self, text: str) -> None:
        self._tell("warn", text)

    def output(self, node: int | None, data: bytes) -> None:
        self._tell("output", node, data)

    def event(self, name: str, details: dict[str, Any]) -> None:
        self._tell("event", name, details)

    def _tell(self, method: str, *arguments: object) -> None:
        for listener in self.listeners:
            if listener not in self._mailboxes:
                self._mailboxes.setdefault(listener, Mailbox(listener))
            self._mailboxes[listener].post(method, *arguments)
