"""The `ebbtide` command. Each command imports what it needs when it runs."""

import atexit
import gc
import itertools
import os
import sys
from pkgutil import resolve_name
from typing import Annotated

import typer

from .commands import (
    cleanup,
    cost,
    deploy,
    doctor,
    gpus,
    machine,
    orphans,
    plan,
    prune,
    results,
    run,
    service,
    sim,
    spec,
    status,
    usage,
    watch,
)
from .group import CommandGroup
from .options import Simulate
from .output import print_json

# Errors whose message is all that a user needs, with the exit code of each.
_EXPECTED = {
    "runs.ledger.database:LedgerError": 4,
    "spec.errors:SpecError": 2,
    "runs.ledger.lease:LeaseHeldError": 2,
    "infra.errors:CloudError": 3,
    "infra.local.tools:InstallError": 3,
    "infra.local.daemon:DaemonError": 3,
    "jobs.runner:JobError": 1,
    "jobs.storage:StorageError": 1,
    "simulator.client:SimulatorError": 2,
}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ebbtide {version('ebbtide')}")
        raise typer.Exit


def _before_any_command(
    simulate: Simulate = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Run ML jobs on infrastructure that exists only as long as the job needs it.

    Example: ebbtide init
    Example: ebbtide run ebbtide.yaml --simulate
    Example: ebbtide run --help
    """
    if simulate:
        os.environ["EBBTIDE_SIMULATE"] = "1"


_GROUPS = {
    "Write a spec": (
        spec.init,
        spec.import_,
        gpus.gpus,
        spec.check,
        plan.plan,
        doctor.doctor,
        spec.schema,
    ),
    "Run and watch": (run.run, watch.wait, status.status, watch.logs, usage.usage, run.resume),
    "Work on a machine": (run.exec_, machine.ssh, machine.ssh_config),
    "Results and cost": (results.fetch, results.checkpoints, cost.cost, deploy.dashboard),
    "End and clean up": (cleanup.cancel, cleanup.down, cleanup.reap, orphans.orphans, prune.prune),
    "Services and scaling": (run.scale, service.rollback, service.kubeconfig),
    "Schedules and local servers": (deploy.start, deploy.deploy, cleanup.stop),
}


def _build_app(only: str = "") -> typer.Typer:
    """Return the app. If `only` names a command, the others are left out, to start faster."""
    built = typer.Typer(
        name="ebbtide",
        callback=_before_any_command,
        no_args_is_help=True,
        cls=CommandGroup,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    listed = {
        command.__name__.rstrip("_").replace("_", "-"): (heading, command)
        for heading, commands in _GROUPS.items()
        for command in commands
    }
    for name in [only] if only in listed else listed:
        heading, command = listed[name]
        # `stop` takes no run, and reads one only to say which command was meant.
        settings = {"allow_extra_args": command is cleanup.stop}
        built.command(name, rich_help_panel=heading, context_settings=settings)(command)
    if only not in listed:
        built.command(hidden=True)(machine.ssh_proxy)
        built.add_typer(sim.app, name="sim", cls=CommandGroup, rich_help_panel="Simulator")
    return built


app = _build_app()


def main() -> None:
    # The SDKs load millions of long-lived objects, and collecting garbage among them costs seconds.
    gc.set_threshold(500_000, 50, 100)
    atexit.register(gc.freeze)
    try:
        _build_app(only="".join(sys.argv[1:2]))(prog_name="ebbtide")
    except Exception as error:
        # The raised error's module is loaded already. Importing the others would only cost time.
        loaded = (name for name in _EXPECTED if f"ebbtide.{name.partition(':')[0]}" in sys.modules)
        kinds = ((resolve_name(f"ebbtide.{name}"), _EXPECTED[name]) for name in loaded)
        code = next((code for kind, code in kinds if isinstance(error, kind)), None)
        if code is None:
            raise
        print(error, file=sys.stderr)
        if "--json" in itertools.takewhile(lambda word: word != "--", sys.argv):
            print_json({"error": str(error), "exit_code": code})
        sys.exit(code)
