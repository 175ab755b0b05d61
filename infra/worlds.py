"""The two worlds. Their ledgers, stacks and results never mix."""

import ipaddress
import json
import os
import subprocess
import sys
import urllib.parse
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..spec import settings
from .errors import InvalidError, TransientError
from .local import tools
from .local.daemon import Daemon, direct
from .local.files import write_whole
from .world import Access, BucketStandIn, JumpHost, Need, World

DEFAULT_ECHO_URL = "https://checkip.amazonaws.com"
# Runs the Python of a `pulumi.dynamic.Resource`. It comes with the CLI, so it is always found.
_DYNAMIC_PROVIDER = "pulumi-python"


class RealWorld(World):
    simulated = False
    poll = 10
    backoff = 5
    _boot_timeout = 1200
    _ledger_variable = "EBBTIDE_LEDGER_URL"

    @property
    def backend_url(self) -> str:
        return os.environ.get("PULUMI_BACKEND_URL") or super().backend_url

    def access(self, cloud: str) -> Access:
        return Access()

    def route(self, address: str, port: int) -> tuple[str, int]:
        return address, port

    def jump_host(self, named: str) -> JumpHost:
        user, _, place = named.partition("@")
        host, _, port = place.partition(":")
        return JumpHost(user, host, int(port) if port else None)

    def own_address(self) -> str:
        return _ask_address(os.environ.get("EBBTIDE_ECHO_URL") or DEFAULT_ECHO_URL)

    def pulumi_program(self) -> Path:
        return tools.find_pulumi(official=True)

    def pulumi_environment(self) -> dict[str, str]:
        # Inherited from a rehearsal, this would send a real run to the simulator.
        return {"PULUMI_DEBUG_PROVIDERS": ""}


class SimulatedWorld(World):
    simulated = True
    poll = 1
    backoff = 0.5
    _boot_timeout = 90
    _ledger_variable = "EBBTIDE_SIM_LEDGER_URL"

    def __init__(self) -> None:
        super().__init__()
        self.simulator = Daemon("simulator", "ebbtide.simulator", settings.simulator_home(), 120)

    @property
    def backend_url(self) -> str:
        return os.environ.get("EBBTIDE_SIM_BACKEND_URL") or super().backend_url

    def access(self, cloud: str) -> Access:
        running = self.simulator.ensure()
        return Access(f"{running['url']}/{cloud}", running["token"])

    def route(self, address: str, port: int) -> tuple[str, int]:
        listener = self._ask_simulator("route", host=address, port=port)
        return listener["host"], listener["port"]

    def jump_host(self, named: str) -> JumpHost:
        return JumpHost(named.partition("@")[0], **self._ask_simulator("jump-host"))

    def own_address(self) -> str:
        return _ask_address(f"{self.simulator.ensure()['url']}/_sim/echo")

    def pulumi_program(self) -> Path:
        return tools.find_pulumi(official=False)

    def pulumi_environment(self) -> dict[str, str]:
        running = self.simulator.ensure()
        # A simulator that an older ebbtide started has no echo. Those packages then fail to load.
        port = running.get("echo_port")
        echoed = dict.fromkeys(self._pulumi_packages(), port) if port else {}
        providers = echoed | running["providers"]
        self._named_cluster()
        return {
            "PULUMI_DEBUG_PROVIDERS": ",".join(f"{k}:{port}" for k, port in providers.items()),
            # With these three, Pulumi finds no real plugin: not by download, on PATH or at home.
            "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_HOME": str(self.folder("pulumi-home")),
            "CHECKPOINT_DISABLE": "1",
            "DO_NOT_TRACK": "1",
        }

    def bucket_stand_in(self, url: str) -> BucketStandIn:
        scheme, _, path = url.partition("://")
        if scheme == "s3" and (endpoint := os.environ.get("EBBTIDE_SIM_S3_ENDPOINT")):
            return BucketStandIn(s3_endpoint=endpoint)
        parts = [part for part in path.split("/") if part not in ("", ".", "..")]
        return BucketStandIn(folder=self.simulator.folder.joinpath("buckets", scheme, *parts))

    def cluster_stand_in(self) -> Path:
        if found := self._named_cluster():
            return found
        raise InvalidError(
            "A rehearsal on Kubernetes needs a real cluster. Set EBBTIDE_SIM_KUBECONFIG to its "
            "kubeconfig; `make cluster` boots one."
        )

    def unmodelled_types(self, types: Sequence[str]) -> list[str]:
        modelled = self.simulator.ensure().get("modelled_types", types)
        return [type for type in types if type not in modelled]

    def machine_lacks(self, needs: Mapping[str, Need]) -> dict[str, str]:
        # In a process with this worker's variables, which say where its engine is.
        command = [sys.executable, "-m", "ebbtide.simulator.abilities", str(self.simulator.folder)]
        answers = {
            key: subprocess.run([*command, need], stdout=subprocess.PIPE, text=True, check=True)
            for key, need in needs.items()
        }
        return {key: answer.stdout.strip() for key, answer in answers.items() if answer.stdout}

    def machine_program(self, package: str, program: str) -> str:
        return str(tools.conda_program(package, program))

    def _ask_simulator(self, page: str, **query: object) -> Any:
        running = self.simulator.ensure()
        request = urllib.request.Request(
            f"{running['url']}/_sim/{page}?{urllib.parse.urlencode(query)}",
            headers={"Authorization": f"Bearer {running['token']}"},
        )
        with direct.open(request, timeout=30) as answer:
            return json.load(answer)

    def _pulumi_packages(self) -> list[str]:
        """The plugin of each Pulumi SDK that this process, or an earlier one, could import.

        They are remembered because the watchdog, which may have to destroy a user's program, does
        not have the user's import path.
        """
        seen = self.folder("pulumi-packages")
        for entry in sys.path:
            for manifest in Path(entry).glob("*/pulumi-plugin.json"):
                plugin = json.loads(manifest.read_bytes())
                if plugin.get("resource") and plugin.get("name"):
                    (seen / plugin["name"]).touch()
        return [_DYNAMIC_PROVIDER, *sorted(path.name for path in seen.iterdir())]

    def _named_cluster(self) -> Path | None:
        """Kept in a file, because the simulator and the guards may be older than the variable."""
        note = self.simulator.folder / "cluster"
        known = note.read_text() if note.exists() else None
        given = settings.child_environment().get("EBBTIDE_SIM_KUBECONFIG")
        if given and given != known:
            write_whole(note, given)
        return Path(found) if (found := given or known) else None


def _ask_address(url: str) -> str:
    # SSH does not go through a web proxy, so the question must not either.
    try:
        with direct.open(url, timeout=15) as answer:
            return str(ipaddress.IPv4Address(answer.read(64).decode().strip()))
    except (OSError, ValueError) as error:
        raise TransientError(
            f"Could not learn this worker's IPv4 address from {url}: {error}. "
            "Set network.ssh_from in the spec, or EBBTIDE_ECHO_URL."
        ) from error
