"""Passes Ctrl-C and SIGTERM on to the runs that other threads hold.

Python raises a signal's exception in the main thread alone. It also writes the signal's number to
a wake-up descriptor, whichever handler is installed. A thread reads that, and records a cancel for
each run that is not the main thread's.
"""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator

_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_QUEUE_SECONDS = 5


class _Relay:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.watched: list[Watch] = []
        self.installed = False
        self.runs_in_main_thread = 0
        self.thread_state = threading.local()

    def listen(self, source: int) -> None:
        while numbers := os.read(source, 64):
            if _SIGNALS.intersection(numbers):
                self.interrupt_all()

    def interrupt_all(self) -> None:
        with self.changed:
            watched = list(self.watched)
        for watch in watched:
            watch.interrupt()

    def on_sigterm(self, number: int, _: object) -> None:
        """End the process as the default handler would, but after the threads' teardowns."""
        signal.signal(number, signal.SIG_DFL)
        self.interrupt_all()
        if self.runs_in_main_thread:
            raise SystemExit(128 + number)  # their blocks clean up on the way out
        with self.changed:
            self.changed.wait_for(lambda: not self.watched)
        os.kill(os.getpid(), number)


_relay = _Relay()


class Watch:
    """Remembers an interrupt that comes while a run is still being opened."""

    def __init__(self) -> None:
        self.interrupted = False
        self._cancel: Callable[[], None] | None = None

    def on_interrupt(self, cancel: Callable[[], None]) -> None:
        self._cancel = cancel
        if self.interrupted:
            cancel()

    def interrupt(self) -> None:
        self.interrupted = True
        with contextlib.suppress(Exception):  # one run's ledger must not keep the others going
            if self._cancel:
                self._cancel()


def install() -> None:
    """Start listening, if this is the main thread. Handlers that the program has set stay."""
    if _relay.installed or threading.current_thread() is not threading.main_thread():
        return
    source, sink = os.pipe()
    os.set_blocking(sink, False)
    if (earlier := signal.set_wakeup_fd(sink, warn_on_full_buffer=False)) != -1:
        signal.set_wakeup_fd(earlier)  # an event loop has it
        os.close(sink)
    threading.Thread(target=_relay.listen, args=(source,), name="signals", daemon=True).start()
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _relay.on_sigterm)
    os.register_at_fork(after_in_child=lambda: _forget(earlier))
    _relay.installed = True


@contextlib.contextmanager
def watching() -> Iterator[Watch]:
    """Watch for an interrupt during the block. In the main thread the exception does that."""
    install()
    watch = Watch()
    if threading.current_thread() is threading.main_thread():
        _relay.runs_in_main_thread += 1
        try:
            yield watch
        finally:
            _relay.runs_in_main_thread -= 1
        return
    # A pool's thread goes straight on to its next item, which the interrupt was meant for too.
    last = getattr(_relay.thread_state, "interrupted_until", -math.inf)
    watch.interrupted = time.monotonic() < last
    with _relay.changed:
        _relay.watched.append(watch)
    try:
        yield watch
    finally:
        if watch.interrupted:
            _relay.thread_state.interrupted_until = time.monotonic() + _QUEUE_SECONDS
        with _relay.changed:
            _relay.watched.remove(watch)
            _relay.changed.notify_all()


def _forget(wakeup: int) -> None:
    """A signal to a forked child is not meant for its parent's runs."""
    signal.set_wakeup_fd(wakeup)
    if signal.getsignal(signal.SIGTERM) == _relay.on_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
