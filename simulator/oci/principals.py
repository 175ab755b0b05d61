"""Instance principals: a machine's metadata and certificate, and the tokens that it trades it for.

A simulated machine has no systemd, so the simulator acts as its deadline's timer, and runs the
program that the machine's user data installs.
"""

import base64
import datetime
import functools
import gzip
import hashlib
import json
import re
import secrets
import subprocess
import time
from typing import TYPE_CHECKING

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from ..machines import Machine
from ..store import Json, Resource
from ..web import Request, Response
from . import base, errors

if TYPE_CHECKING:
    from ..world import World

TENANCY = "ocid1.tenancy.oc1..simulated"
_DEADLINE = "ebbtide-deadline"
_TIMER_SECONDS = 3
_PEM = serialization.Encoding.PEM


class Principals:
    def __init__(self, world: "World") -> None:
        self._world = world
        self._sessions: dict[str, rsa.RSAPublicKey] = {}
        self._fired_at: dict[str, float] = {}

    def metadata(self, machine: Machine, request: Request) -> Response:
        instance = self._world.store.get(base.INSTANCE, machine.id)
        if instance is None or request.headers.get("Authorization") != "Bearer Oracle":
            return Response("Unauthorized", 401)
        form = serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        match request.path.removeprefix("/opc/v2/"):
            case "instance/":
                return Response(_facts(instance))
            case "identity/cert.pem" | "identity/intermediate.pem":
                return Response(_certificate(instance.id).public_bytes(_PEM))
            case "identity/key.pem":
                return Response(_key().private_bytes(_PEM, *form))
        return Response("Not Found", 404)

    def federate(self, request: Request, region: str) -> Json:
        given = request.json()
        certificate = x509.load_der_x509_certificate(base64.b64decode(given["certificate"]))
        fingerprint = certificate.fingerprint(hashes.SHA1()).hex(":").upper()
        digest = base64.b64encode(hashlib.sha256(request.body).digest()).decode()
        if (
            key_id(request) != f"{TENANCY}/fed-x509/{fingerprint}"
            or request.headers["x-content-sha256"] != digest
            or not given.get("intermediateCertificates")
        ):
            raise errors.not_authenticated()
        _verify(request, _key().public_key(), "x-content-sha256")
        session_key = serialization.load_der_public_key(base64.b64decode(given["publicKey"]))
        assert isinstance(session_key, rsa.RSAPublicKey)
        self._sessions[token := secrets.token_hex(16)] = session_key
        return {"token": token}

    def authorize(self, request: Request) -> None:
        """Raises unless an instance principal has signed the request, and a policy lets it."""
        if not (key := self._sessions.get(key_id(request).removeprefix("ST$"))):
            raise errors.not_authenticated()
        of_body = ("content-length", "content-type", "x-content-sha256")
        _verify(request, key, "host", *of_body * (request.method == "POST"))
        if self._world.faults.peek(base.NO_DEADLINE_POLICY, ["oci"]):
            raise errors.not_found()

    def advance(self, seconds: float) -> None:
        for instance in self._world.store.all(base.INSTANCE):
            instance.data["advanced"] = instance.data.get("advanced", 0) + seconds

    def run_timers(self) -> None:
        for instance in self._world.store.all(base.INSTANCE):
            deadline = float(_facts(instance)["metadata"].get(_DEADLINE, "inf"))
            due = max(deadline, self._fired_at.get(instance.id, 0) + _TIMER_SECONDS)
            machine = self._world.machines.get(instance.id)
            if time.time() > due and machine and machine.running:
                self._fired_at[instance.id] = time.time()
                self._world.spawn(functools.partial(self._fire, instance, machine))

    def _fire(self, instance: Resource, machine: Machine) -> None:
        if not (machine.running and (program := _timer_program(instance))):
            return
        command = ["python3", "-I", "-", "enforce", "--endpoint", f"{self._world.url}/oci"]
        variables = self._world.machines.environment(machine)
        with self._world.unlocked():
            subprocess.run(command, input=program, env=variables, timeout=120)


def key_id(request: Request) -> str:
    return _signature(request).get("keyId", "")


def _signature(request: Request) -> dict[str, str]:
    return dict(re.findall(r'(\w+)="([^"]*)"', request.headers.get("Authorization", "")))


def _verify(request: Request, key: rsa.RSAPublicKey, *required: str) -> None:
    fields = _signature(request)
    names = fields.get("headers", "").split()
    target = f"{request.method.lower()} {request.target}"
    lines = (f"{n}: {target if n == '(request-target)' else request.headers[n]}" for n in names)
    signature = base64.b64decode(fields.get("signature", ""))
    try:
        key.verify(signature, "\n".join(lines).encode(), padding.PKCS1v15(), hashes.SHA256())
    except InvalidSignature:
        raise errors.not_authenticated() from None
    if not {"date", "(request-target)", *required} <= set(names):
        raise errors.not_authenticated()


def _facts(instance: Resource) -> Json:
    metadata = dict(instance.data["launch"]["metadata"])
    if _DEADLINE in metadata:
        metadata[_DEADLINE] = str(float(metadata[_DEADLINE]) - instance.data.get("advanced", 0))
    region = {"regionIdentifier": instance.region, "realmDomainComponent": "invalid"}
    shown = {"id": instance.id, "region": instance.region, "regionInfo": region}
    return shown | {"metadata": metadata, "freeformTags": instance.labels}


def _timer_program(instance: Resource) -> bytes | None:
    """The program that a per-boot script of the user data gives to a timer."""
    packed = base64.b64decode(instance.data["launch"]["metadata"]["user_data"])
    config = json.loads(gzip.decompress(packed).partition(b"\n")[2])
    files = {entry["path"]: base64.b64decode(entry["content"]) for entry in config["write_files"]}
    for path, content in files.items():
        timer = re.search(rb"systemd-run .*python3 (\S+) enforce", content, re.DOTALL)
        if "/per-boot/" in path and timer:
            return files.get(timer[1].decode())
    return None


@functools.cache
def _key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


@functools.cache
def _certificate(instance: str) -> x509.Certificate:
    units = (f"opc-instance:{instance}", f"opc-tenant:{TENANCY}")
    name = x509.Name([x509.NameAttribute(x509.NameOID.ORGANIZATIONAL_UNIT_NAME, u) for u in units])
    now = datetime.datetime.now(datetime.UTC)
    until = now + datetime.timedelta(days=365)
    builder = x509.CertificateBuilder(name, name, _key().public_key(), 1, now, until)
    return builder.sign(_key(), hashes.SHA256())
