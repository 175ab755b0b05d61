"""`run`, `exec`, `resume` and `scale`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...infra.local.terminal import shield_terminal
from ...spec.errors import SpecError
from ..detach import detach
from ..options import (
    Json,
    Overrides,
    RunName,
    Simulate,
    SpecFile,
    complete_run,
    ledger_of,
    seconds_of,
    spec_path,
    world_of,
)
from ..output import print_json
from ..summary import print_summary

if TYPE_CHECKING:
    from ...spec.models.pipeline import Spec

Detach = Annotated[
    bool, typer.Option("--detach", "-d", help="Go on in the background, and print the run's id.")
]
FromRun = Annotated[
    str | None, typer.Option("--from", metavar="RUN", help="Start from its last checkpoint.")
]
Setup = Annotated[bool, typer.Option("--setup", help="Run setup again on a kept machine.")]
Envs = Annotated[
    list[str] | None, typer.Option("--env", metavar="KEY=VALUE", help="Set a variable of the job.")
]
EnvFiles = Annotated[
    list[Path] | None,
    typer.Option("--env-file", metavar="FILE", help="Set the variables in a .env file."),
]


def run(
    file: SpecFile,
    overrides: Overrides = None,
    from_run: FromRun = None,
    allow_replace: Annotated[
        bool, typer.Option("--allow-replace", help="Replace kept infrastructure and lose its data.")
    ] = False,
    simulate: Simulate = False,
    as_json: Json = False,
    detached: Detach = False,
    keep: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Keep the machines, such as for 2h.")
    ] = None,
    setup: Setup = False,
    envs: Envs = None,
    env_files: EnvFiles = None,
) -> None:
    """Run a spec, and tear down what it made.

    Example: ebbtide run train.yaml --simulate
    Example: ebbtide run train.yaml -d --env EPOCHS=3
    Example: ebbtide run train.yaml --keep 2h
    """
    from ...spec.loading.loader import inspect, load

    path, overrides = spec_path(file), overrides or []
    if keep is not None and seconds_of(keep, "--keep") < 1:
        raise SpecError("--keep: use 1s or more, such as 2h.")
    written = inspect(path, overrides, files=False).spec if keep else None
    if written and written.kind in ("pipeline", "sweep"):
        raise SpecError("--keep needs one step's or trial's spec. Run that by itself.")
    keeping = [] if keep is None else ["teardown=never", f"keep_for={keep}"]
    spec = load(path, [*overrides, *keeping])
    if (from_run or setup) and spec.kind != "train":
        raise SpecError(
            "--from needs a training spec: only those have checkpoints."
            if from_run
            else "--setup needs a training spec. In a pipeline, run that step by itself."
        )
    if allow_replace and spec.kind in ("pipeline", "sweep"):
        raise SpecError("--allow-replace needs one step's spec. Run that by itself first.")
    options = {"from_run": from_run, "allow_replace": allow_replace, "setup": setup}
    again = shlex.join([str(file), *(word for each in overrides for word in ("--set", each))])
    _prepare(spec, envs, env_files)
    leave_terminal = detach(simulate=simulate, as_json=as_json) if detached else None
    _start(spec, options, simulate, as_json=as_json, leave_terminal=leave_terminal, spec_file=again)


def exec_(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="A kept spec's name, or a run's id.", autocompletion=complete_run
        ),
    ],
    command: Annotated[list[str], typer.Argument(help="After --, the command to run.")],
    from_run: FromRun = None,
    simulate: Simulate = False,
    as_json: Json = False,
    detached: Detach = False,
    setup: Setup = False,
    envs: Envs = None,
    env_files: EnvFiles = None,
) -> None:
    """Upload the code again and run a command on a kept machine, as a run of its own.

    Example: ebbtide exec dev -- python train.py --lr 3e-4
    Example: ebbtide exec dev -d --env STEPS=2000 -- python train.py
    """
    from ...jobs.ssh.shell import shell_line
    from ...runs.kept import kept_spec

    if not (line := shell_line(command)).strip():
        raise SpecError("The command is empty. Write it after --.")
    options = {"command": line, "from_run": from_run, "setup": setup}
    # The ledger is opened after the fork, which a connection would not survive.
    leave_terminal = detach(simulate=simulate, as_json=as_json) if detached else None
    spec = kept_spec(ledger_of(simulate), name)
    _prepare(spec, envs, env_files)
    _start(spec, options, simulate, as_json=as_json, leave_terminal=leave_terminal)


def resume(
    name: RunName, simulate: Simulate = False, as_json: Json = False, detached: Detach = False
) -> None:
    """Reattach to a run's job, or go on from its last checkpoint on a new machine.

    Example: ebbtide resume train
    """
    from ...runs import start
    from ...runs.reporting.summary import summarize
    from ..foreground import run_flow

    leave_terminal = detach(simulate=simulate, as_json=as_json) if detached else None
    shield_terminal()
    ledger = ledger_of(simulate)
    world, row = ledger.world, ledger.find_run(name)
    try:
        # Before Prefect loads, so that the watchdog or reaper cannot end the run meanwhile.
        resumed = start.resume(world, row.id)
    except start.FinishedError as finished:
        typer.echo(finished, err=True)
        return print_summary(ledger, summarize(ledger, row.id), as_json=as_json)

    def call() -> None:
        _flow(row.kind)(resumed.spec, world.simulated, resume=row.id)

    run_flow(world, call, as_json=as_json, run=resumed, leave_terminal=leave_terminal)


def scale(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A spec's name, or a run's id.")],
    minimum: Annotated[int, typer.Option("--min", help="The minimum size, up to the spec's max.")],
    duration: Annotated[str, typer.Option("--for", help="How long it applies.")] = "30m",
    simulate: Simulate = False,
    as_json: Json = False,
) -> None:
    """Raise an autoscaler's minimum size for a time.

    Example: ebbtide scale actors --min 4 --for 1h
    """
    from ...runs.environment import scaling

    shield_terminal()
    found = scaling.scale(ledger_of(simulate), name, minimum, seconds_of(duration, "--for"))
    if as_json:
        return print_json([asdict(scaled) for scaled in found])
    print(*found, sep="\n")


def _prepare(spec: "Spec", envs: list[str] | None, env_files: list[Path] | None) -> None:
    """Add the variables, and refuse a missing secret before any server starts."""
    from ...runs.lifecycle.secrets import require_variables
    from ..variables import add_variables

    add_variables(spec, envs or (), env_files or ())
    require_variables(spec)


def _start(spec: "Spec", options: dict[str, Any], simulate: bool, **display: Any) -> None:
    """Call the spec's flow with the options that are set. `display` is for `run_flow`."""
    from ..foreground import run_flow

    world, given = world_of(simulate), {name: value for name, value in options.items() if value}
    run_flow(world, lambda: _flow(spec.kind)(spec, world.simulated, **given), **display)


def _flow(kind: str) -> Any:
    from ... import flows

    if kind != "group":
        return getattr(flows, kind)
    from ...flows.sweep import resume_group

    return resume_group
