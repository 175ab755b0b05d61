"""Brings a job's inputs, its checkpoint and its image to the machine, all at the same time."""

from __future__ import annotations

import threading
import time
from functools import partial

from .buckets import Buckets
from .processes import Launcher
from .programs import Pause
from .threads import side_by_side

_TICK = 0.1


def bring_all(buckets: Buckets, launcher: Launcher, pause: Pause) -> None:
    """The first failure stops the rest, and so does whatever makes `pause` raise."""
    over = threading.Event()

    def abort_on_interrupt() -> None:
        try:
            while not over.wait(_TICK):
                pause(0)
        except Exception:  # the work's own next pause raises it again
            buckets.abort.set()

    def pause_unless_aborted(seconds: float) -> None:
        until = time.monotonic() + seconds
        while True:
            is_aborted = buckets.abort.is_set()
            pause(0 if is_aborted else min(_TICK, until - time.monotonic()))
            if is_aborted:
                raise InterruptedError("Another download has failed.")
            if time.monotonic() >= until:
                return

    watcher = threading.Thread(target=abort_on_interrupt)
    watcher.start()
    try:
        buckets.check_storage(pause)
        software = partial(launcher.download, pause_unless_aborted)
        side_by_side([software, *buckets.downloads(pause_unless_aborted)], buckets.abort.set)
    finally:
        over.set()
        watcher.join()
        buckets.abort.clear()
