"""Runs a flow in the foreground, and prints the run's summary from the ledger."""

import contextlib
import inspect
import json
import logging
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from ..deployments import local_server
from ..infra.local import terminal
from ..infra.world import World
from ..runs.ledger import Ledger
from ..runs.reporting.listeners import watching
from .ports import Ports
from .progress import ProgressDisplay
from .summary import exit_code_of, print_summary

if TYPE_CHECKING:
    from ..deployments.health import HealthCheck
    from ..runs.lifecycle.run import Run

_QUIET_PREFECT = {
    # The terminal shows ebbtide's progress display. Prefect's log goes to its UI.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "GRPC_VERBOSITY": "NONE",
}
_NO_TELEMETRY = {"PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false", "DO_NOT_TRACK": "1"}


def connect_prefect(world: World) -> local_server.LocalServer | None:
    """Silence Prefect's console log, and use the local server unless the user has their own."""
    for variable, value in (_QUIET_PREFECT | (_NO_TELEMETRY if world.simulated else {})).items():
        os.environ.setdefault(variable, value)
    if not local_server.has_own_server() and not local_server.daemon().endpoints():
        print("Starting a local Prefect server. Later runs reuse it.", file=sys.stderr)
    return local_server.use_server()


def run_flow(
    world: World,
    call: Callable[[], Any],
    *,
    as_json: bool,
    run: "Run | None" = None,
    spec_file: str = "SPEC",
    leave_terminal: Callable[[str], None] | None = None,
) -> NoReturn:
    """Run a flow with a progress display, print its run's summary and exit with its code.

    `call` imports and calls the flow. `run`, if given, is already open and is passed to the flow.
    `leave_terminal` is what `detach` has returned.
    """
    from ..deployments.health import HealthCheck
    from ..runs.reporting.summary import summarize

    terminal.shield_terminal()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.raiseExceptions = False  # or Prefect prints each batch of logs that it cannot send
    sys.unraisablehook = _report_unraisable
    server = connect_prefect(world)
    hint = f"  (log in: cat {server.password_file})" if server else ""
    display = ProgressDisplay(as_json=as_json, password_hint=hint, simulated=world.simulated)
    health, ledger = HealthCheck(), Ledger(world)
    ports = Ports(ledger, display)
    if leave_terminal:
        display.on_began.append(partial(_go_to_background, ledger, display, leave_terminal))
    else:
        display.on_began += [ports.follow, partial(display.show_trials, ledger)]
    with contextlib.closing(display), contextlib.closing(ports), watching(display):
        try:
            with _handed_over(run, display), health.installed():
                call()
        except BaseException as error:
            if display.run_id is None:
                raise _explain(error) from None
            _warn_of(error, display)
            if isinstance(error, KeyboardInterrupt) and not health.gave_up:
                _mark_cancelled(ledger, display.run_id, health)
    assert display.run_id
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    summary = summarize(ledger, display.run_id)
    print_summary(ledger, summary, as_json=as_json, spec_file=spec_file)
    _exit(exit_code_of(summary), at_once=health.gave_up)


def _mark_cancelled(ledger: Ledger, run_id: str, health: "HealthCheck") -> None:
    """Mark the flow run as cancelled, since Prefect records a Ctrl-C as a crash."""
    from ..tasks._support.cancellation import mark_cancelled

    with contextlib.suppress(Exception, KeyboardInterrupt):
        if (row := ledger.run(run_id)).outcome == "cancelled":
            with health.installed():
                mark_cancelled(row.flow_run, f"{run_id} was cancelled.")


def _go_to_background(
    ledger: Ledger, display: ProgressDisplay, leave_terminal: Callable[[str], None], run_id: str
) -> None:
    if run_id == display.run_id:  # and not one of its steps
        try:
            _pack_workdir(ledger, run_id)
        finally:
            leave_terminal(run_id)


def _pack_workdir(ledger: Ledger, run_id: str) -> None:
    """Pack the code now, since the user goes on editing it as soon as the command returns."""
    from ..jobs.workdir.packaging import pack_once
    from ..runs.groups.trials import pack_code
    from ..runs.lifecycle.secrets import read_secrets
    from ..spec.models.sweep import SweepSpec
    from ..spec.models.train import TrainSpec
    from ..tasks.preflight import read_block

    if (row := ledger.run(run_id)).kind == "sweep":
        pack_code(ledger.world, run_id, SweepSpec.model_validate(row.spec), read_block)
    elif row.kind == "train":
        spec, world = TrainSpec.model_validate(row.spec), ledger.world
        secrets = read_secrets(spec, read_block, strict=False)
        pack_once(spec, world, secrets, world.folder("runs", run_id))


def _exit(code: int, *, at_once: bool) -> NoReturn:
    """Exit with the run's code, also if a signal ends the wait for the reader or for Prefect."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(code))
    if at_once:
        # A normal exit would wait for Prefect to send its queued logs and events.
        terminal.drain()
        os._exit(code)
    raise typer.Exit(code)


def _handed_over(
    run: "Run | None", display: ProgressDisplay
) -> contextlib.AbstractContextManager[None]:
    if run is None:
        return contextlib.nullcontext()
    from ..tasks._support.opening import handing_over

    run.listeners.add(display)
    return handing_over(run)


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    # Pulumi abandons its program's coroutines after a failed update, and they complain when freed.
    if not inspect.iscoroutine(unraisable.object):
        sys.__unraisablehook__(unraisable)


def _warn_of(error: BaseException, display: ProgressDisplay) -> None:
    """Warn of an error that the summary may not report."""
    from prefect.exceptions import CancelledRun, ObjectNotFound

    from ..deployments.health import ServerGoneError
    from ..runs.ledger.lease import LeaseLostError
    from ..tasks import RunFailedError

    if isinstance(error, ServerGoneError):
        display.warn(f"{error} Its UI may go on showing this run as running.")
    elif isinstance(error, LeaseLostError):
        display.warn(f"{error} `{display.command('status')}` shows what became of the run.")
    elif isinstance(error, ObjectNotFound):
        display.warn("Its flow run was deleted in Prefect.")
    elif isinstance(error, Exception) and not isinstance(error, RunFailedError | CancelledRun):
        display.warn(f"The flow ended with {type(error).__name__}: {error}")


def _explain(error: BaseException) -> BaseException:
    """Turn a failure to reach Prefect into an error with a fix. Return any other unchanged."""
    import httpx

    from ..deployments.health import ServerGoneError
    from ..infra.local.daemon import DaemonError

    failed_request = httpx.HTTPError | httpx.InvalidURL | ServerGoneError
    # Prefect wraps a failure of its first request. A URL that lacks /api answers with HTML.
    wrapped = error.__cause__ if type(error) is RuntimeError else None
    if isinstance(error, failed_request) or isinstance(
        wrapped, failed_request | json.JSONDecodeError
    ):
        return DaemonError(
            f"Could not use the Prefect server: {error}\nCheck PREFECT_API_URL and its "
            "credentials, or unset it for a local server. Nothing was created."
        )
    return error
