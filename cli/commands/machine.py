"""`ssh` and `ssh-config`, and the proxy that the latter names."""

import contextlib
import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from ...spec import settings
from ...spec.errors import SpecError
from ..options import Node, RunName, Simulate, block_reader, ledger_of

if TYPE_CHECKING:
    from ...jobs.ssh.visit import Visit
    from ...runs.ledger import Ledger
    from ...runs.ledger.records import RunRow

_POLL_SECONDS = 5


def ssh(
    name: RunName,
    command: Annotated[
        list[str] | None, typer.Argument(help="After --, a command to run instead of a shell.")
    ] = None,
    node: Node = 0,
    simulate: Simulate = False,
    forwards: Annotated[
        list[str] | None,
        typer.Option("-L", metavar="LOCAL:HOST:PORT", help="Forward a local port to the machine."),
    ] = None,
    no_shell: Annotated[
        bool, typer.Option("-N", help="Only forward: the -L ports, or else the spec's.")
    ] = False,
    with_secrets: Annotated[
        bool, typer.Option("--secrets", help="Also set the job's secrets. They are not masked.")
    ] = False,
    on_host: Annotated[
        bool, typer.Option("--host", help="Stay outside the job's container.")
    ] = False,
) -> None:
    """Open a shell on a run's machine, with the job's variables, or forward ports to it.

    Example: ebbtide ssh train -- nvidia-smi
    Example: ebbtide ssh train -L 6006:localhost:6006 -N
    """
    from ...jobs.ssh.forwarding import Forward
    from ...jobs.ssh.shell import open_shell
    from ...runs.lifecycle.secrets import read_secrets
    from ..ports import Ports
    from ..progress import ProgressDisplay

    wanted, ledger = [Forward.parse(text) for text in forwards or ()], ledger_of(simulate)
    row = ledger.find_run(name)
    if no_shell and command:
        raise SpecError("-N runs no command. Drop one of the two.")
    if no_shell and not (wanted or row.spec.get("ports")):
        raise SpecError("-N needs a port to forward, such as -L 6006:localhost:6006.")
    visit = _visit(ledger, row)
    visit.host(node)  # refuses a node that is not running, before any port is opened
    with contextlib.closing(Ports(ledger, ProgressDisplay(as_json=True))) as ports:
        if wanted:
            ports.forward(row.id, node, wanted, exactly=True)
        elif no_shell:
            ports.follow(row.id, node)
        if no_shell:
            return _wait_for_end(ledger, row)
        spec, read_block = visit.context.request.spec, block_reader(ledger.world)
        secrets = read_secrets(spec, read_block, strict=True) if with_secrets else {}
        raise typer.Exit(open_shell(visit, node, command or [], secrets, on_host))


def ssh_config(name: RunName, simulate: Simulate = False) -> None:
    """Print an OpenSSH Host block for each of a run's machines, for ssh, scp, rsync and editors.

    Example: ebbtide ssh-config dev > ~/.ssh/ebbtide-dev
    """
    from ...jobs.ssh.openssh import host_blocks
    from ...runs.lifecycle.ssh_keys import key_folder

    ledger = ledger_of(simulate)
    row, world = ledger.find_run(name), ledger.world
    # An editor starts the proxy with neither this shell's PATH nor its variables.
    home = f"EBBTIDE_HOME={settings.home()}", f"EBBTIDE_SIMULATE={int(world.simulated)}"
    proxy = ["env", *home, sys.executable, "-P", "-m", "ebbtide", "ssh-proxy", row.id]
    print(host_blocks(_visit(ledger, row), key_folder(world, row.environment), proxy), end="")


def ssh_proxy(name: RunName, node: int, simulate: Simulate = False) -> None:
    """Join stdin and stdout to a machine's SSH server. The block of ssh-config calls this.

    Example: ebbtide ssh-proxy dev 0
    """
    from ...jobs.ssh.openssh import relay
    from ...runs.lifecycle.ssh_keys import key_folder

    ledger = ledger_of(simulate)
    row = ledger.find_run(name)
    relay(_visit(ledger, row), node, key_folder(ledger.world, row.environment))


def _visit(ledger: "Ledger", row: "RunRow") -> "Visit":
    from ...jobs.ssh.visit import Visit
    from ...runs.lifecycle.attach import attach_to_job

    return Visit(attach_to_job(ledger, row))


def _wait_for_end(ledger: "Ledger", row: "RunRow") -> None:
    from ...runs.ledger.states import EnvironmentState

    typer.echo("Ctrl-C ends the forwarding.", err=True)
    with contextlib.suppress(KeyboardInterrupt):
        while ledger.environment(row.environment).state == EnvironmentState.LIVE:
            time.sleep(_POLL_SECONDS)
        typer.echo(f"The machines of {row.id} are gone.", err=True)
