"""A simulated cluster's endpoint. It takes Google's token, and passes on to the real cluster."""

import asyncio
import base64
import contextlib
import datetime
import hmac
import ipaddress
import json
import re
import ssl
from functools import cached_property
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from ..errors import CloudError
from ..event_loop import start_loop
from ..kubernetes.cluster import real_cluster
from ..store import write_private
from .names import CLUSTER_LABEL

# A teardown deletes all of these in its cluster, and must not see those of the real one.
_NARROWED = re.compile(r"/api/v1/(services|persistentvolumeclaims)")


class Endpoints:
    """One TLS proxy on loopback for each simulated cluster."""

    def __init__(self, home: Path, token: str) -> None:
        self._home = home
        self._token = token
        self._servers: dict[str, asyncio.Server] = {}

    @property
    def authority(self) -> str:
        pem = self._identity.read_text()
        return base64.b64encode(pem[pem.index("-----BEGIN CERTIFICATE") :].encode()).decode()

    def open(self, cluster: str, port: int = 0) -> int:
        """Listens on `port`, or on another if that is taken, and returns the port."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._identity)

        async def listen(port: int) -> asyncio.Server:
            return await asyncio.start_server(
                lambda *ends: self._serve(cluster, *ends), "127.0.0.1", port, ssl=tls
            )

        try:
            server = asyncio.run_coroutine_threadsafe(listen(port), self._loop).result()
        except OSError:
            server = asyncio.run_coroutine_threadsafe(listen(0), self._loop).result()
        self._servers[cluster] = server
        return server.sockets[0].getsockname()[1]

    def close(self, cluster: str) -> None:
        if server := self._servers.pop(cluster, None):
            self._loop.call_soon_threadsafe(server.close)

    async def _serve(
        self, cluster: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        ended = (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError, ValueError)
        with contextlib.suppress(*ended), contextlib.closing(writer):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = [(k.lower(), v.strip()) for k, _, v in (h.partition(":") for h in lines)]
            given = dict(headers).get("authorization", "")
            if not hmac.compare_digest(given.encode(), f"Bearer {self._token}".encode()):
                return _refuse(writer, 401, "Unauthorized")
            try:
                real = await asyncio.to_thread(real_cluster, self._home)
                url = urlsplit(real.settings.host)
                far = await asyncio.open_connection(url.hostname, url.port or 443, ssl=real.tls)
            except (CloudError, OSError) as error:
                return _refuse(writer, 503, f"The cluster that plays GKE gave no answer: {error}")
            ours = {"host": url.netloc, **real.headers()}
            # One request a connection, since only the first one's head is rewritten.
            ours["connection"] = "Upgrade" if "upgrade" in dict(headers) else "close"
            kept = [(k, v) for k, v in headers if k not in (*ours, "authorization")]
            method, target, version = first.split(" ")
            head = [f"{method} {url.path}{_narrowed(target, cluster)} {version}"]
            head += [f"{name}: {value}" for name, value in [*kept, *ours.items()]]
            far[1].write("\r\n".join([*head, "", ""]).encode())
            await asyncio.gather(_carry(reader, far[1]), _carry(far[0], writer))

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return start_loop("gke-proxy")

    @cached_property
    def _identity(self) -> Path:
        file = self._home / "gke.pem"
        if not file.exists():
            write_private(file, _self_signed())
        return file


def _narrowed(target: str, cluster: str) -> str:
    """Adds the cluster's label to a listing of services or claims."""
    path, _, query = target.partition("?")
    if not _NARROWED.fullmatch(path):
        return target
    asked = dict(parse_qsl(query))
    labels = ",".join(filter(None, [asked.get("labelSelector"), f"{CLUSTER_LABEL}={cluster}"]))
    return f"{path}?{urlencode(asked | {'labelSelector': labels})}"


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(sink):
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()


def _refuse(writer: asyncio.StreamWriter, code: int, message: str) -> None:
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure"}
    body = json.dumps(status | {"code": code, "message": message})
    head = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close"
    writer.write(f"HTTP/1.1 {code} Refused\r\n{head}\r\n\r\n{body}".encode())


def _self_signed() -> str:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "simulated GKE")])
    today, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.IPv4Address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(today - day)
        .not_valid_after(today + 3650 * day)
        .add_extension(loopback, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    return (private + certificate.public_bytes(pem)).decode()
