"""Event loops on threads of their own, for the simulator's servers that use asyncio."""

import asyncio
import functools
import threading


def start_loop(name: str) -> asyncio.AbstractEventLoop:
    started = asyncio.new_event_loop()
    threading.Thread(target=started.run_forever, name=name, daemon=True).start()
    return started


@functools.cache
def loop() -> asyncio.AbstractEventLoop:
    """The loop that all SSH servers share."""
    return start_loop("ssh")
