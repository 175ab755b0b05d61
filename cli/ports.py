"""Forwards ports to a run's machine while a command watches the run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..runs.ledger import Ledger
from ..runs.reporting.listeners import Listener
from ..spec.errors import SpecError

if TYPE_CHECKING:
    from ..jobs.ssh.forwarding import Forward, Forwarder
    from ..jobs.ssh.host import Host


class Ports:
    """Forwards ports for one run at a time, so that the steps of a pipeline can share a port."""

    def __init__(self, ledger: Ledger, listener: Listener) -> None:
        self._ledger, self._listener = ledger, listener
        self._forwarder: Forwarder | None = None

    def follow(self, run_id: str, node: int = 0) -> None:
        """Forward the `ports` of the run's spec. One that is taken here gets another number."""
        self.close()
        if ports := self._ledger.run(run_id).spec.get("ports"):
            from ..jobs.ssh.forwarding import Forward

            forwards = [Forward(port, "localhost", port) for port in dict.fromkeys(ports)]
            self.forward(run_id, node, forwards, exactly=False)

    def forward(
        self, run_id: str, node: int, forwards: "Sequence[Forward]", *, exactly: bool
    ) -> None:
        """Forward the ports. With `exactly`, a local port that is taken raises SpecError."""
        from ..jobs.ssh.forwarding import Forwarder

        self._forwarder = Forwarder(lambda: self._find_host(run_id, node), self._listener.warn)
        for forward in forwards:
            local, why = self._listen(self._forwarder, forward, exactly=exactly)
            self._listener.note(f"Port {forward.port} is at http://localhost:{local}{why}")

    def close(self) -> None:
        forwarder, self._forwarder = self._forwarder, None
        if forwarder:
            forwarder.close()

    def _listen(
        self, forwarder: "Forwarder", forward: "Forward", *, exactly: bool
    ) -> tuple[int, str]:
        anywhere = replace(forward, local=0)
        if self._ledger.world.simulated and forward.local == forward.port:
            return forwarder.listen(anywhere), " (a simulated machine uses this computer's own)"
        try:
            return forwarder.listen(forward), ""
        except OSError as error:
            if exactly:
                raise SpecError(
                    f"-L: port {forward.local} cannot be used here: {error.strerror}. "
                    "Choose another, or 0 for any."
                ) from None
        return forwarder.listen(anywhere), f" ({forward.local} cannot be used here)"

    def _find_host(self, run_id: str, node: int) -> "Host":
        from ..jobs.ssh.visit import Visit
        from ..runs.lifecycle.attach import attach_to_job

        return Visit(attach_to_job(self._ledger, self._ledger.run(run_id))).host(node)
