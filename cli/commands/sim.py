"""`sim`: inspects the simulator and injects faults."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from ...spec.errors import SpecError
from ..options import Json, Simulate, ledger_of
from ..output import print_json, print_table

if TYPE_CHECKING:
    from ...simulator.client import Simulator

app = typer.Typer(
    help="Inspect the simulator, and inject faults.\n\nExample: ebbtide sim resources",
    no_args_is_help=True,
)


@app.command()
def resources(as_json: Json = False, simulate: Simulate = True) -> None:
    """List every simulated resource.

    Example: ebbtide sim resources
    """
    found = _simulator().resources()
    if as_json:
        return print_json(found)
    if not found:
        return print("The simulator holds no resources.")
    rows = [
        (r["type"], r["name"], r["location"], "echoed" if r.get("echoed") else "") for r in found
    ]
    print_table(("TYPE", "NAME", "LOCATION", "NOTE"), rows)


@app.command()
def calls(as_json: Json = False, simulate: Simulate = True) -> None:
    """List every create, update and delete.

    Example: ebbtide sim calls --json
    """
    found = _simulator().calls()
    if as_json:
        return print_json(found)
    results = {True: "ok", False: "refused", None: "in flight"}
    rows = [
        (
            f"{datetime.fromtimestamp(call['time']):%H:%M:%S}",
            *(call[key] for key in ("op", "type", "name", "location")),
            results[call["ok"]],
        )
        for call in found
    ]
    print_table(("TIME", "OP", "TYPE", "NAME", "LOCATION", "RESULT"), rows)


@app.command()
def fault(
    kind: Annotated[str, typer.Argument(help="Such as stockout or ssh-drop; or clear.")],
    where: Annotated[str | None, typer.Option(help="A cloud, region or zone.")] = None,
    times: Annotated[int | None, typer.Option(help="How many times it occurs.", min=1)] = None,
    seconds: Annotated[float | None, typer.Option(help="How long it lasts.", min=0)] = None,
    as_json: Json = False,
    simulate: Simulate = True,
    networks: Annotated[
        int | None, typer.Option(help="With quota: how many VPCs a GCP project may have.", min=0)
    ] = None,
) -> None:
    """Set a fault, or clear them all.

    Example: ebbtide sim fault stockout --where us-central1
    Example: ebbtide sim fault quota --networks 1
    Example: ebbtide sim fault clear
    """
    if networks is not None and (kind != "quota" or where or times):
        raise SpecError("--networks goes with the fault quota, and without --where or --times.")
    if kind == "clear":
        _simulator().clear_faults()
    elif networks is not None:
        _simulator().fault("limit", f"NETWORKS={networks}", None, seconds)
    else:
        _simulator().fault(kind, where, times, seconds)
    if as_json:
        return print_json({"fault": kind, "where": where, "times": times, "seconds": seconds})
    print("Faults cleared." if kind == "clear" else f"The fault {kind} is set.")


@app.command()
def preempt(
    rank: Annotated[int | None, typer.Option(help="Which node.", min=0)] = None,
    name: Annotated[str | None, typer.Option(help="Which machine, by its name.")] = None,
    notice: Annotated[
        float | None, typer.Option(help="Seconds of warning. By default, the machine's own.", min=0)
    ] = None,
    as_json: Json = False,
    simulate: Simulate = True,
) -> None:
    """Preempt a running machine.

    Example: ebbtide sim preempt --notice 0
    """
    machine = _simulator().preempt(rank, name, notice)
    if as_json:
        return print_json(machine)
    print(f"Preempted {machine['name']}.")


@app.command()
def load(
    gpu: Annotated[float | None, typer.Option(help="Percent.", min=0, max=100)] = None,
    cpu: Annotated[float | None, typer.Option(help="Percent.", min=0, max=100)] = None,
    memory: Annotated[float | None, typer.Option(help="Percent.", min=0, max=100)] = None,
    custom: Annotated[float | None, typer.Option(help="What a custom query yields.")] = None,
    cooldown: Annotated[float | None, typer.Option(help="Seconds between changes.", min=0)] = None,
    as_json: Json = False,
    simulate: Simulate = True,
) -> None:
    """Set what nvidia-smi reports, or the load that OCI's autoscalers see.

    Example: ebbtide sim load --gpu 0
    Example: ebbtide sim load --cpu 90
    """
    given = {"cpu": cpu, "memory": memory, "custom": custom, "cooldown": cooldown}
    values = {name: value for name, value in given.items() if value is not None}
    _simulator().post("/_sim/oci/load", values)
    if gpu is not None:
        _simulator().set_gpu_load(gpu)
        values["gpu"] = gpu
    if as_json:
        return print_json(values)
    print("The load is set.")


@app.command()
def reset(as_json: Json = False, simulate: Simulate = True) -> None:
    """Delete everything in the simulator, with its faults and its record of calls.

    Example: ebbtide sim reset
    """
    from ...runs import guard

    _simulator().reset()
    ledger = ledger_of(simulate=True)
    for environment in ledger.open_environments():
        guard.down(ledger, environment.run_id)  # or the ledger would go on showing them as kept
    _simulator().reset()
    if as_json:
        return print_json({"reset": True})
    print("The simulator is empty.")


def _simulator() -> "Simulator":
    from ...infra.worlds import SimulatedWorld
    from ...simulator.client import Simulator

    running = SimulatedWorld().simulator.ensure()
    return Simulator(running["url"], running["token"])
