"""`plan`."""

from typing import TYPE_CHECKING, Any

from ..options import Json, Overrides, Simulate, SpecFile, ledger_of, spec_path
from ..output import console, print_json, print_table

if TYPE_CHECKING:
    from ...runs.ledger import Ledger
    from ...spec import ServeSpec, TrainSpec

_NAMES_SHOWN = 12


def plan(
    file: SpecFile, overrides: Overrides = None, simulate: Simulate = False, as_json: Json = False
) -> None:
    """Show the candidates, Pulumi's preview, the price and what is uploaded. Creates nothing.

    Example: ebbtide plan train.yaml --set resources.use_spot=true
    """
    from ...spec.errors import SpecError
    from ...spec.loading.loader import inspect
    from ...spec.models.pipeline import steps_of

    report = inspect(spec_path(file), overrides or ())
    if (spec := report.spec) is None:
        raise SpecError(report.faults)
    ledger = ledger_of(simulate)
    steps = zip(steps_of(spec), report.order_reasons, strict=True)
    plans = [_plan(ledger, step.spec) | _order(step.spec, reasons) for step, reasons in steps]
    warnings = [*map(str, report.warnings), *(line for one in plans for line in one["warnings"])]
    if as_json:
        whole = {"name": spec.name, "simulated": ledger.world.simulated, "plans": plans}
        return print_json((whole if spec.kind == "pipeline" else plans[0]) | {"warnings": warnings})
    for found in plans:
        _show(found)
    for warning in dict.fromkeys(warnings):
        console().print(f"Warning: {warning}", style="yellow")


def _plan(ledger: "Ledger", spec: "TrainSpec | ServeSpec") -> dict[str, Any]:
    from ...jobs.workdir.contents import scan
    from ...runs import plan as planning
    from ...spec.catalog import prices_date

    upload = scan(spec, ledger.world) if spec.kind == "train" else None
    found = planning.plan(ledger, spec)
    clouds = {candidate["cloud"] for candidate in found["candidates"] if candidate["usd_hour"]}
    found["prices"] = {cloud: str(prices_date(cloud) or "unknown") for cloud in sorted(clouds)}
    found["upload"] = upload and {
        "files": upload.files,
        "bytes": upload.size,
        "ignored": upload.ignored,
    }
    found["warnings"] = [str(warning) for warning in upload.warnings] if upload else []
    return found


def _order(spec: "TrainSpec | ServeSpec", reasons: list[str]) -> dict[str, str]:
    if spec.kind == "train" and spec.order == "cheapest":
        return {"order_reason": "cheapest first, for order: cheapest; unknown prices come last"}
    return {"order_reason": "; ".join(dict.fromkeys(reasons)) or "as written"}


def _show(found: dict[str, Any]) -> None:
    from ...runs.reporting.summary import dollars

    out = console()
    out.print(
        f"Plan for {found['name']}{' (simulated)' if found['simulated'] else ''}", style="bold"
    )
    out.print(f"\nCandidates, in order ({found['order_reason']})")
    rows = [
        (
            *(c[key] for key in ("cloud", "location", "machine", "accelerators")),
            "spot" if c["spot"] else "on demand",
            dollars(c["usd_hour"]),
        )
        for c in found["candidates"]
    ]
    print_table(("CLOUD", "LOCATION", "MACHINE", "GPUS", "MARKET", "EACH HOUR"), rows, "  ")
    out.print(f"\nSteps{f' on {kept}, which is kept' if (kept := found['environment']) else ''}")
    for step in found["steps"]:
        flag = "; needs --allow-replace" if step["needs_allow_replace"] else ""
        out.print(f"  {step['step']}: {step['change']}{flag}", style="red" if flag else None)
        for resource in step["resources"]:
            out.print(f"    {resource['op']} {resource['type']}", style="dim")
        if "error" in step:
            out.print(f"    No preview: {step['error']}", style="yellow")
    dated = ", ".join(f"{cloud} {date}" for cloud, date in found["prices"].items())
    out.print(
        f"\nEach hour, at most: {dollars(found['usd_hour'])}" + (dated and f" (prices: {dated})")
    )
    by = found["worst_case_by"]
    worst = found["worst_case_usd"]
    out.print(f"Worst case: {by if worst is None else f'{dollars(worst)}, by {by}'}")
    if upload := found["upload"]:
        out.print(f"Uploaded, {upload['bytes'] / 1e6:.2f} MB: {_abridged(upload['files'])}")
        out.print(f"Ignored: {_abridged(upload['ignored'])}")
    for caveat in found["caveats"]:
        out.print(caveat, style="yellow")


def _abridged(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more or "nothing"
