"""A real PostgreSQL on loopback, from Debian's package."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from ebbtide.tests.support.lab import until
from ebbtide.tests.support.ports import free_port


@contextlib.contextmanager
def postgres():
    """Yields the URL of an empty database."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's folders.
    user = {"user": "postgres"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="ebbtide-postgres-") as folder:
        if user:
            shutil.chown(folder, **user)
        quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, **user}
        setup = ["--pgdata=data", "--username=ebbtide", "--auth=trust", "--no-sync", "-EUTF8"]
        subprocess.run([programs / "initdb", *setup], check=True, **quiet)
        port = free_port()
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", folder, "-F"]
        server = subprocess.Popen([programs / "postgres", *options], **quiet)
        try:
            url = f"postgresql://ebbtide@127.0.0.1:{port}/postgres"
            until(lambda: _answers(url, server), "PostgreSQL", every=0.3)
            yield url
        finally:
            server.send_signal(signal.SIGQUIT)  # an immediate shutdown
            server.wait(60)


def _answers(url, server):
    assert server.poll() is None, "PostgreSQL has exited"
    with contextlib.suppress(psycopg.OperationalError), psycopg.connect(url):
        return True
