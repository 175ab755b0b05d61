"""Runs the local Prefect server on loopback, with a generated password, until it is idle."""

import argparse
import asyncio
import gc
import json
import os
import socket
import time
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..infra.local.files import write_whole
from ..spec import settings
from .local_server import password_file


class Activity:
    """Wraps the server's application, and tracks whether it is in use.

    An open connection counts. A live flow keeps a websocket open for its events, however quiet its
    job is, and the socket closes when the flow's process dies.
    """

    def __init__(self, app: Any) -> None:
        self._app = app
        self._open = 0
        self.last = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        return 0 if self._open else time.monotonic() - self.last

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":  # which lasts as long as the server
            return await self._app(scope, receive, send)
        self._open += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._open -= 1
            self.last = time.monotonic()


def listen(home: Path) -> socket.socket:
    """Listen on the previous port if it is free, so that printed links keep working."""
    remembered = home / "port"
    try:
        listener = socket.create_server(("127.0.0.1", int(remembered.read_text())))
    except (OSError, ValueError):
        listener = socket.create_server(("127.0.0.1", 0))
    write_whole(remembered, str(listener.getsockname()[1]))
    return listener


def configure(home: Path, url: str) -> None:
    password = password_file(home).read_text().strip()
    os.environ |= {
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_UI_URL": url,
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # SQLite answers 503 to a writer that has waited this long.
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        # Held in memory, a restart would crash every run that has a concurrency slot.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": (
            "prefect.server.concurrency.lease_storage.filesystem"
        ),
        # Otherwise a queued `scale` run waits 30 s before it asks for the slot again.
        "PREFECT_SERVER_DEPLOYMENTS_CONCURRENCY_SLOT_WAIT_SECONDS": "5",
        # By default each change of a task's state is a transaction of its own.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
        # Prefect rounds this down to whole seconds, and at 0 it keeps a core busy.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        "DO_NOT_TRACK": "1",
    }


async def serve(home: Path, listener: socket.socket, url: str) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    from .listening import answer_at_once
    from .sqlite_retry import SqliteRetry

    app = create_app()
    app.add_middleware(SqliteRetry)  # on the app itself, which automations call with no socket
    answer_at_once(listener)
    activity = Activity(app)
    config = uvicorn.Config(activity, log_level="warning", timeout_graceful_shutdown=3)
    server = uvicorn.Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    while not server.started and not serving.done():
        await asyncio.sleep(0.05)
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    if server.started:
        activity.last = time.monotonic()
        write_whole(home / "endpoints.json", json.dumps({"pid": os.getpid(), "url": url}))
    while not serving.done():
        await asyncio.wait([serving], timeout=1)
        if activity.idle_seconds > settings.idle_seconds():
            (home / "endpoints.json").unlink(missing_ok=True)
            server.should_exit = True
    await serving


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, required=True)
    home: Path = parser.parse_args().home
    try:
        # Two servers on one database race in its migration. Wait for one that is exiting.
        with FileLock(home / "server.lock", timeout=20):
            listener = listen(home)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            configure(home, url)
            gc.disable()  # until it has started: what it loads stays for good
            asyncio.run(serve(home, listener, url))
    except Timeout:
        print("Another server has this folder.")


if __name__ == "__main__":
    main()
