"""`start`, `dashboard` and `deploy`."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...infra.local.terminal import drain, set_overflow_hint, shield_terminal
from ...spec.errors import SpecError
from ..options import Json, Overrides, Simulate, ledger_of, spec_path, world_of
from ..output import print_json, print_table

if TYPE_CHECKING:
    from ...deployments.local_server import LocalServer
    from ...deployments.registration import Registered
    from ...infra.world import World
    from ...spec.models.pipeline import Spec

_SPECS = typer.Argument(metavar="SPEC...", help="Specs' YAML files, or their folders.")


def start(
    files: Annotated[list[Path] | None, _SPECS] = None,
    overrides: Overrides = None,
    address: Annotated[
        str | None,
        typer.Option("--listen", metavar="HOST:PORT", help="For alerts; 127.0.0.1:4280 if free."),
    ] = None,
    alerts_only: Annotated[
        bool, typer.Option("--alerts-only", help="Only receive alerts, beside Prefect workers.")
    ] = False,
    simulate: Simulate = False,
    as_json: Json = False,
    page_address: Annotated[
        str | None,
        typer.Option(
            "--dashboard", metavar="HOST:PORT", help="For the page; 127.0.0.1:4281 if free."
        ),
    ] = None,
) -> None:
    """Serve the specs' deployments, the reaper, alerts and the overview page, until Ctrl-C.

    Example: ebbtide start nightly.yaml
    """
    shield_terminal()
    set_overflow_hint("Prefect's UI has each run's log, and `ebbtide logs RUN` its job's output.")
    if alerts_only and files:
        raise SpecError("--alerts-only serves no spec. Register them with `ebbtide deploy`.")
    specs, world = _load(files or [], overrides), world_of(simulate)
    server = _connect(world)
    from ...deployments import listening, registration, serve, webhook
    from ...deployments.overview import serving
    from ...runs.ledger import Ledger

    token, token_file = webhook.read_token(world)
    with contextlib.ExitStack() as stack:
        alerts = stack.enter_context(listening.listen(address, webhook.USUAL_PORT))
        pages = listening.listen(page_address, serving.USUAL_PORT, "--dashboard")
        page = stack.enter_context(serving.serving_page(Ledger(world), stack.enter_context(pages)))
        found = [] if alerts_only else registration.register(specs, world.simulated)
        registration.link_overview(page.url, world.simulated)
        report = _describe(world, server, found)
        report["overview"] = page.url
        report["alerts"] = f"{listening.url_of(alerts)}/alerts"
        report["alert_token_file"] = token_file and str(token_file)

        def ready() -> None:
            _print(report, as_json=as_json)
            if not as_json:
                token_hint = f"cat {token_file}" if token_file else webhook.TOKEN_VARIABLE
                print(f"Billing: {page.url}  ({page.login_hint})")
                print(f"Alerts:  {report['alerts']}  (token: {token_hint})")
                print("Serving. Ctrl-C stops it" + ", and cancels its runs" * bool(found) + ".")
            if as_json:
                _close_stdout()

        stack.enter_context(webhook.receiving(alerts, token, world.simulated))
        if alerts_only:
            ready()
            return _wait_for_signal()
        serve.run_until_stopped(found, ready)


def dashboard(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="On loopback; 4281 if it is free.")
    ] = None,
    address: Annotated[
        str | None, typer.Option("--listen", metavar="HOST:PORT", help="Another address.")
    ] = None,
    simulate: Simulate = False,
    as_json: Json = False,
) -> None:
    """Serve the overview page of what is billing, and /metrics, until Ctrl-C.

    Example: ebbtide dashboard
    """
    from ...deployments import listening
    from ...deployments.overview import serving

    if address and port is not None:
        raise SpecError("--listen has a port of its own. Leave --port out.")
    shield_terminal()
    ledger = ledger_of(simulate)
    given = (address, "--listen") if port is None else (str(port), "--port")
    with (
        listening.listen(given[0], serving.USUAL_PORT, given[1]) as listener,
        serving.serving_page(ledger, listener) as page,
    ):
        if as_json:
            file, simulated = page.password_file, ledger.world.simulated
            print_json(
                {"overview": page.url, "password_file": file and str(file), "simulated": simulated}
            )
            _close_stdout()
        else:
            print(f"{page.url}  ({page.login_hint})\nServing. Ctrl-C stops it.")
        _wait_for_signal()


def deploy(
    pool: Annotated[
        str, typer.Option("--work-pool", metavar="POOL", help="An existing Prefect work pool.")
    ],
    files: Annotated[list[Path] | None, _SPECS] = None,
    overrides: Overrides = None,
    simulate: Simulate = False,
    as_json: Json = False,
) -> None:
    """Store the specs' code, and register their deployments and the reaper for Prefect workers.

    Example: ebbtide deploy nightly.yaml --work-pool gpus
    """
    specs, world = _load(files or [], overrides), world_of(simulate)
    server = _connect(world)
    from ...deployments import packaging, registration

    def warn(text: str) -> None:
        typer.echo(f"Warning: {text}", err=True)

    registration.require_pool(pool)
    packaged = [packaging.package(spec, world, warn) for spec in specs]
    found = registration.register(packaged, world.simulated, pool)
    _print(_describe(world, server, found) | {"work_pool": pool}, as_json=as_json)
    if not as_json:
        print(f"Next, on each worker: prefect worker start --pool {pool}")


def _load(files: Sequence[Path], overrides: list[str] | None) -> "list[Spec]":
    from ...spec.loading.loader import inspect

    reports = [inspect(spec_path(file), overrides or ()) for file in files]
    if faults := [fault for report in reports for fault in report.faults]:
        raise SpecError(faults)
    for warning in (warning for report in reports for warning in report.warnings):
        typer.echo(f"Warning: {warning}", err=True)
    return [report.spec for report in reports if report.spec]


def _connect(world: "World") -> "LocalServer | None":
    from ...spec import settings
    from ..foreground import connect_prefect

    os.environ.update(settings.child_environment())
    # Unlike `run`, these commands have no progress display, so Prefect's log is shown.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "INFO")
    if server := connect_prefect(world):
        return server
    from ...deployments.registration import require_server
    from ...deployments.server_checks import check_event_socket

    require_server()
    # Only a warning, since the workers may reach the server by another way.
    if not (socket := check_event_socket()).ok:
        typer.echo(f"Warning: {socket.detail}. {socket.cure}", err=True)
    return None


def _describe(
    world: "World", server: "LocalServer | None", found: "list[Registered]"
) -> dict[str, Any]:
    from prefect.settings import get_current_settings

    return {
        "simulated": world.simulated,
        "ui": server.ui if server else get_current_settings().ui_url,
        "password_file": server and str(server.password_file),
        "deployments": [
            {
                "name": each.definition.title,
                "id": str(each.id),
                "change": each.change,
                "schedule": (when := each.definition.schedule) and when.model_dump(),
                "events": [*each.definition.triggers, *(r.event for r in each.definition.scale_on)],
            }
            for each in found
        ],
    }


def _print(report: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        return print_json(report)
    rows = [(d["name"], d["change"], _starts(d)) for d in report["deployments"]]
    if rows:
        print_table(("DEPLOYMENT", "CHANGE", "STARTS"), rows)
    file = report["password_file"]
    login = f"log in: cat {file}" if file else "log in as you do to that server"
    print(f"UI:      {report['ui']}  ({login})")


def _starts(deployment: dict[str, Any]) -> str:
    when = [" ".join(deployment["schedule"].values())] if deployment["schedule"] else []
    events = [f"on {event}" for event in dict.fromkeys(deployment["events"])]
    return ", ".join(when + events) or "by hand"


def _close_stdout() -> None:
    """Send what the runs print to stderr, and end stdout once its reader has the JSON."""
    stdout, sys.stdout = sys.stdout, sys.stderr

    def close() -> None:
        drain(stdout)
        os.dup2(sys.stderr.fileno(), stdout.fileno())

    threading.Thread(target=close, daemon=True).start()


def _wait_for_signal() -> None:
    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    stopped.wait()
