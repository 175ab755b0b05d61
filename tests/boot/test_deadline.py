"""OCI's user data, unchanged, under a real cloud-init and systemd.

Inside the machine, Oracle's addresses lead to a server of the test's, where the simulator's code
checks the certificate and the signatures.
"""

import base64
import contextlib
import subprocess
import time
from types import SimpleNamespace

import pytest

from ebbtide.infra.oci.self_terminate import DEADLINE_KEY
from ebbtide.infra.oci.startup import deadline_check, user_data
from ebbtide.infra.oci.steps import MANAGED_RANGE
from ebbtide.jobs.ssh.channel import ConnectionLostError
from ebbtide.simulator.oci.base import INSTANCE
from ebbtide.simulator.oci.principals import Principals
from ebbtide.simulator.store import Resource
from ebbtide.simulator.web import Response, WebServer
from ebbtide.simulator.world import World
from ebbtide.tests.boot.machine import SERVICES
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.oci import COMPARTMENT, REGION
from ebbtide.tests.support.ports import free_port

OCID = "ocid1.instance.oc1..booted"
NAMES = [f"{service}.{REGION}.invalid" for service in ("auth", "iaas")]
DAY = 86400


class Oracle:
    """The metadata service over HTTP, and the API over TLS."""

    def __init__(self, folder):
        world = World(folder / "simulator", ["oci.plugin:Oci"])
        launch = {"metadata": {DEADLINE_KEY: str(time.time() + DAY)}}
        world.store.add(Resource(INSTANCE, OCID, "vm-0", region=REGION, data={"launch": launch}))
        self.principals, self.calls, self.looks = Principals(world), [], 0
        self._server, self.tls_port = WebServer(self._answer), free_port()
        self.port, key, self.certificate = self._server.port, folder / "key", folder / "certificate"
        names = "subjectAltName=" + ",".join(f"DNS:{name}" for name in NAMES)
        request = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-subj",
            "/CN=oracle",
        ]
        files = ["-keyout", key, "-out", self.certificate]
        subprocess.run([*request, "-addext", names, *files], check=True, capture_output=True)
        listen = f"OPENSSL-LISTEN:{self.tls_port},bind=127.0.0.1,fork,verify=0,key={key}"
        self._tls = subprocess.Popen(
            ["socat", f"{listen},cert={self.certificate}", f"TCP:127.0.0.1:{self.port}"]
        )

    def routing_script(self):
        redirect = f"iptables -t nat -A OUTPUT -p tcp -j DNAT --to-destination {SERVICES}"
        return f"""#!/bin/sh
echo '{self.certificate.read_text()}' >> /etc/ssl/certs/ca-certificates.crt
echo '{SERVICES} {" ".join(NAMES)}' >> /etc/hosts
# QEMU's closed network has no default route, and the kernel looks for one before it redirects.
ip route add default via {SERVICES}
{redirect}:{self.tls_port} --dport 443
{redirect}:{self.port} --dport 80
"""

    def _answer(self, request):
        if request.path.startswith("/opc/"):
            self.looks += request.path.endswith("/instance/")
            return self.principals.metadata(SimpleNamespace(id=OCID), request)
        if request.path == "/v1/x509":
            return Response(self.principals.federate(request, REGION))
        self.principals.authorize(request)
        self.calls.append((request.method, request.headers["Host"], request.path))
        return Response({})

    def close(self):
        self._tls.terminate()
        self._tls.wait()
        self._server.close()


@pytest.fixture
def oracle(tmp_path):
    with contextlib.closing(Oracle(tmp_path)) as server:
        yield server


def test_the_timer_terminates_the_machine_at_its_deadline_and_not_before(site, oracle):
    own = "touch /run/own-script-ran"
    machine = site.boot(
        startup_script=oracle.routing_script(),
        user_data=base64.b64decode(user_data(MANAGED_RANGE, own, has_deadline=True)),
        services=[oracle.port, oracle.tls_port],
    )
    until(lambda: oracle.looks, "the timer's first look at the deadline", 600)

    def shell(command):
        with contextlib.suppress(ConnectionLostError):
            return machine.shell(command)

    booted = until(lambda: shell("ls /run/own-script-ran && sudo iptables -S INPUT"), every=2)
    assert f"-s {MANAGED_RANGE} -j ACCEPT" in booted
    machine.shell(deadline_check(COMPARTMENT, None))
    instance = (NAMES[1], f"/20160918/instances/{OCID}")
    assert oracle.calls == [("GET", *instance)]

    oracle.principals.advance(DAY)
    until(lambda: oracle.calls[1:], "the timer to fire")
    assert oracle.calls[1] == ("DELETE", *instance)
