"""`plan`."""

from typing import TYPE_CHECKING, Any

from ..options import Json, Overrides, Simulate, SpecFile, ledger_of, spec_path
from ..output import abridged, console, print_json, print_table, printable

if TYPE_CHECKING:
    from ...runs.ledger import Ledger
    from ...spec import PipelineSpec, ServeSpec, TrainSpec
    from ...spec.models.parts import Part

_NAMES_SHOWN = 12


def plan(
    file: SpecFile, overrides: Overrides = None, simulate: Simulate = False, as_json: Json = False
) -> None:
    """Show the candidates, Pulumi's preview, the price and what is uploaded. Creates nothing.

    Example: ebbtide plan train.yaml --set resources.use_spot=true
    """
    from ...spec.errors import SpecError
    from ...spec.loading.loader import inspect
    from ...spec.models.parts import parts_of

    report = inspect(spec_path(file), overrides or ())
    if (spec := report.spec) is None:
        raise SpecError(report.faults)
    ledger = ledger_of(simulate)
    parts = zip(parts_of(spec), report.order_reasons, strict=True)
    plans = [_plan_part(ledger, part) | _order(part.spec, reasons) for part, reasons in parts]
    warnings = [*map(str, report.warnings), *(line for one in plans for line in one["warnings"])]
    whole = _plan_pipeline(ledger, spec, plans) if spec.kind == "pipeline" else plans[0]
    if as_json:
        return print_json(whole | {"warnings": warnings})
    for found in plans:
        _show(found)
    if spec.kind == "pipeline":
        _show_graph(whole)
    for warning in dict.fromkeys(warnings):
        console().print(f"Warning: {warning}", style="yellow")


def _plan_pipeline(
    ledger: "Ledger", spec: "PipelineSpec", plans: list[dict[str, Any]]
) -> dict[str, Any]:
    from ...runs.plan_totals import pipeline_worst_case

    graph = spec.graph()
    for step, found in zip(spec.steps, plans, strict=True):
        found |= {"step": step.name, "needs": graph[step.name], "when": step.when}
    whole = {"name": spec.name, "simulated": ledger.world.simulated, "plans": plans}
    return whole | pipeline_worst_case(spec, plans)


def _plan_part(ledger: "Ledger", part: "Part") -> dict[str, Any]:
    """Plan one part of a spec. A sweep gets its first trial's plan, with the prices of all."""
    if part.spec.kind == "serve" and not part.model:
        from ...jobs.serving import models

        models.preflight(part.spec, ledger.world)
    if not (sweep := part.sweep):
        return _plan(ledger, part.spec)
    from ...runs.plan_totals import sweep_worst_case
    from ...spec.loading.trials import variants

    made = variants(sweep)
    own = {"trials": sweep.size, "max_parallel": sweep.max_parallel, "matrix": sweep.matrix}
    own |= {"name": sweep.name, **sweep_worst_case(ledger, sweep, made)}
    return _plan(ledger, made[0].spec, is_trial=True) | own


def _plan(
    ledger: "Ledger", spec: "TrainSpec | ServeSpec", *, is_trial: bool = False
) -> dict[str, Any]:
    from ...jobs.workdir.contents import scan
    from ...runs import plan as planning
    from ...spec.catalog import prices_date

    upload = scan(spec, ledger.world) if spec.kind == "train" else None
    found = planning.plan(ledger, spec, is_trial=is_trial)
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
    from ...runs.reporting.formatting import dollars

    out = console()
    name = f"the step {found['step']}, {found['name']}" if "step" in found else found["name"]
    out.print(f"Plan for {name}{' (simulated)' if found['simulated'] else ''}", style="bold")
    if "trials" in found:
        out.print(
            f"\n{found['trials']} trials, {found['max_parallel']} at once. Below is the first."
        )
        for key, values in found["matrix"].items():
            out.print(printable(f"  {key}: {_listed(values)}"))
    _show_candidates(found)
    _show_steps(found)
    dated = ", ".join(f"{cloud} {date}" for cloud, date in found["prices"].items())
    out.print(
        f"\nEach hour, at most: {dollars(found['usd_hour'])}" + (dated and f" (prices: {dated})")
    )
    out.print(f"Worst case: {_worst_case(found)}")
    if upload := found["upload"]:
        out.print(f"Uploaded, {upload['bytes'] / 1e6:.2f} MB: {_listed(upload['files'])}")
        out.print(f"Ignored: {_listed(upload['ignored'])}")
    for caveat in found["caveats"]:
        out.print(caveat, style="yellow")


def _show_candidates(found: dict[str, Any]) -> None:
    from ...runs.reporting.formatting import dollars

    console().print(f"\nCandidates, in order ({found['order_reason']})")
    rows = [
        (
            *(c[key] for key in ("cloud", "location", "machine", "accelerators")),
            "spot" if c["spot"] else "on demand",
            dollars(c["usd_hour"]),
        )
        for c in found["candidates"]
    ]
    print_table(("CLOUD", "LOCATION", "MACHINE", "GPUS", "MARKET", "EACH HOUR"), rows, "  ")


def _show_steps(found: dict[str, Any]) -> None:
    out = console()
    out.print(f"\nSteps{f' on {kept}, which is kept' if (kept := found['environment']) else ''}")
    for step in found["steps"]:
        flag = "; needs --allow-replace" if step["needs_allow_replace"] else ""
        out.print(f"  {step['step']}: {step['change']}{flag}", style="red" if flag else None)
        for resource in step["resources"]:
            out.print(f"    {resource['op']} {resource['type']}", style="dim")
        if "error" in step:
            out.print(f"    No preview: {step['error']}", style="yellow")


def _show_graph(whole: dict[str, Any]) -> None:
    console().print(f"\nSteps of {whole['name']}", style="bold")
    rows = [(p["step"], ", ".join(p["needs"]), p["when"], _worst_case(p)) for p in whole["plans"]]
    print_table(("STEP", "NEEDS", "WHEN", "WORST CASE"), rows, "  ")
    console().print(f"Worst case in total: {_worst_case(whole)}")


def _worst_case(found: dict[str, Any]) -> str:
    from ...runs.reporting.formatting import dollars

    usd, by = found["worst_case_usd"], found["worst_case_by"]
    return by if usd is None else f"{dollars(usd)}, by {by}"


def _listed(names: list[str]) -> str:
    return abridged(names, _NAMES_SHOWN) or "nothing"
