"""Controls a running simulator. It imports only the standard library, so it loads at once."""

import json
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import urlencode


class SimulatorError(Exception):
    """The simulator refused a request, or gave no answer (`status` is then None)."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Simulator:
    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self.token = token
        # A proxy could not reach this host's loopback, and must not see the token.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def resources(self) -> list[dict[str, Any]]:
        return self.get("/_sim/resources")

    def calls(self) -> list[dict[str, Any]]:
        """Every create, update and delete, oldest first. `ok` is None while one is in flight."""
        return self.get("/_sim/calls")

    def machines(self) -> list[dict[str, Any]]:
        """Each machine's name, rank, location, addresses, home folder and whether it runs."""
        return self.get("/_sim/machines")

    def traffic(self) -> dict[str, int]:
        """Bytes carried over SSH by machine name, machines that are gone included."""
        return self.get("/_sim/traffic")

    def route(self, host: str, port: int = 22) -> tuple[str, int]:
        """The loopback listener that serves as a machine's address."""
        found = self.get("/_sim/route?" + urlencode({"host": host, "port": port}))
        return found["host"], found["port"]

    def reset(self) -> None:
        self.post("/_sim/reset")

    def fault(
        self,
        kind: str,
        where: str | None = None,
        times: int | None = None,
        seconds: float | None = None,
    ) -> None:
        """`seconds` is the delay of a slow kind, and how long any other kind lasts."""
        body = {"kind": kind, "where": where, "times": times, "seconds": seconds}
        self.post("/_sim/faults", body)

    def clear_faults(self) -> None:
        """Also lets go of the creates and deletes that a slow fault is holding."""
        self._send("DELETE", "/_sim/faults")

    def preempt(
        self, rank: int | None = None, name: str | None = None, notice: float | None = None
    ) -> dict[str, Any]:
        """Returns the machine, which is taken after `notice` seconds: by default, its own."""
        return self.post("/_sim/preempt", {"rank": rank, "name": name, "notice": notice})

    def set_gpu_load(self, percent: float) -> None:
        """Sets what every machine's `nvidia-smi` reports, until a reset."""
        self.post("/_sim/gpu-load", {"percent": percent})

    def get(self, path: str) -> Any:
        return self._send("GET", path)

    def post(self, path: str, body: Any = None) -> Any:
        return self._send("POST", path, json.dumps({} if body is None else body).encode())

    def _send(self, method: str, path: str, body: bytes | None = None) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, body, headers, method=method)
        try:
            with self._opener.open(request, timeout=120) as response:
                return json.loads(response.read() or b"null")
        except urllib.error.HTTPError as error:
            with error:
                raise SimulatorError(_message(error.read()), error.code) from None
        except OSError as error:
            raise SimulatorError(f"The simulator at {self.url} gave no answer: {error}") from None


def _message(body: bytes) -> str:
    try:
        return json.loads(body)["message"]
    except (ValueError, KeyError, TypeError):
        return body.decode(errors="replace")
