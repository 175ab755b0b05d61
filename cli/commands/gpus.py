"""`gpus`: the catalog's machines and prices."""

from typing import Annotated

import typer

from ..options import Json, Simulate
from ..output import print_json, print_table


def gpus(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="Such as L4, A100:8 or 80GB.")
    ] = None,
    all_regions: Annotated[
        bool, typer.Option("--all-regions", help="Not only config.yaml's, or the default ones.")
    ] = False,
    simulate: Simulate = False,
    as_json: Json = False,
) -> None:
    """List GPU machines and their prices across the clouds, cheapest first. Works offline.

    Example: ebbtide gpus
    Example: ebbtide gpus 80GB:8 --all-regions
    """
    from ...spec.catalog import prices_date
    from ...spec.catalog.listing import gpu_machines
    from ...spec.loading.config import read_config

    found = gpu_machines(model, None if all_regions else read_config().regions())
    if as_json:
        return print_json(found)
    if not found:
        return print("No such machine is listed." + " Try --all-regions." * (not all_regions))
    rows = [
        (
            f"{row['gpu']}:{row['gpu_count']}",
            row["gpu_memory"] and f"{row['gpu_memory']} GB",
            *(row["cloud"], row["region"], row["machine"]),
            *(f"${usd:.2f}" if usd else "-" for usd in (row["usd_hour"], row["usd_hour_spot"])),
        )
        for row in found
    ]
    print_table(("GPUS", "EACH", "CLOUD", "REGION", "MACHINE", "ON DEMAND", "SPOT"), rows)
    clouds = sorted({row["cloud"] for row in found})
    dated = ", ".join(f"{cloud} {prices_date(cloud)}" for cloud in clouds)
    print(f"USD an hour for one machine, at list prices dated: {dated}.")
    print("A dash means that it is not sold that way, or that no price is known.")
