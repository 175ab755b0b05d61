"""A real S3-compatible server, and a gate in front of it that tests can close."""

import contextlib
import json
import socket
import subprocess
import threading
from pathlib import Path

from ebbtide.infra.local import tools
from ebbtide.jobs.storage.access import RCLONE_VERSION
from ebbtide.jobs.supervisor.locations import StorageError, check_writable
from ebbtide.jobs.supervisor.rclone import open_bucket
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.ports import free_port

WRITER = {"AWS_ACCESS_KEY_ID": "made-up-writer", "AWS_SECRET_ACCESS_KEY": "made-up-writer-key"}
READER = {"AWS_ACCESS_KEY_ID": "made-up-reader", "AWS_SECRET_ACCESS_KEY": "made-up-reader-key"}
BUCKET = "runs"
_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def _sockets(port):
    return list(Path("/tmp").glob(f"seaweedfs-*-{port}.sock"))


def _unclaimed_port():
    """SeaweedFS names a socket in /tmp after each port, and cannot replace another user's."""
    return next(port for port in iter(free_port, None) if not _sockets(port))


class Seaweed:
    def __init__(self, folder):
        self._ports = ports = {name: _unclaimed_port() for name in _PORTS}
        identities = [_identity(WRITER, "Admin"), _identity(READER, "Read", "List")]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        flags = {
            **ports,
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": "100MiB",
        }
        command = [tools.conda_program("seaweedfs", "weed"), f"-logdir={folder}", "server"]
        command += [f"-{name}={value}" for name, value in flags.items()]
        with (folder / "weed.log").open("wb") as log:
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        self.port = ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        try:
            until(lambda: self._writable(folder / "weed.log"), "SeaweedFS", 120, 0.5)
        except BaseException:
            self.close()
            raise

    def at(self, path):
        options = {"TYPE": "s3", "PROVIDER": "Other", "ENDPOINT": self.endpoint}
        options |= {name.removeprefix("AWS_"): value for name, value in WRITER.items()}
        address = {
            "url": f"s3://{BUCKET}/{path}",
            "remote": f"weed:{BUCKET}/{path}",
            "cure": "",
            "variables": {f"RCLONE_CONFIG_WEED_{name}": value for name, value in options.items()},
        }
        return open_bucket(address, str(tools.conda_program(f"rclone={RCLONE_VERSION}", "rclone")))

    def close(self):
        self._process.kill()
        self._process.wait()
        for port in self._ports.values():
            for path in _sockets(port):
                path.unlink(missing_ok=True)

    def _writable(self, log):
        assert self._process.poll() is None, log.read_text()[-3000:]
        with contextlib.suppress(StorageError, OSError):
            socket.create_connection(("127.0.0.1", self.port)).close()
            check_writable(self.at("check"))  # rclone makes the bucket
            return True


class Gate:
    """Passes connections on to a port, until it has let `allowance` bytes in."""

    def __init__(self, port, listener=None):
        self.allowance = float("inf")
        self._listener = listener or socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def shut(self, after_bytes=0):
        self.allowance = after_bytes

    def open(self):
        self.allowance = float("inf")

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", port))
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, sink, inward):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 18)) and self.allowance > 0:
                self.allowance -= len(data) * inward
                sink.sendall(data)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()


def _identity(keys, *actions):
    name, key = keys.values()
    return {
        "name": name,
        "credentials": [{"accessKey": name, "secretKey": key}],
        "actions": actions,
    }
