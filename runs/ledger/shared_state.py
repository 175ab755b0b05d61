"""Checks that workers which share a ledger also share a Pulumi backend and a passphrase."""

import os
from collections.abc import Iterator

import sqlalchemy as sql

from ...infra.cloud import CheckResult
from ...infra.world import World


def unshared(world: World) -> Iterator[CheckResult]:
    """Yield each fault that would keep another worker from resuming or changing this one's runs."""
    if sql.make_url(world.ledger_url).get_backend_name() == "sqlite":
        return
    if world.backend_url == f"file://{world.root / 'pulumi'}":
        variable = "EBBTIDE_SIM_BACKEND_URL" if world.simulated else "PULUMI_BACKEND_URL"
        detail = "the ledger is shared, but the stacks are in this machine's EBBTIDE_HOME"
        yield CheckResult(
            "Pulumi backend", False, detail, f"Give every worker the same {variable}."
        )
    if not any(os.environ.get(f"PULUMI_CONFIG_PASSPHRASE{end}") for end in ("", "_FILE")):
        detail = "the ledger is shared, but only this machine can read its SSH keys and stacks"
        fix = "Give every worker the same PULUMI_CONFIG_PASSPHRASE."
        yield CheckResult("passphrase", False, detail, fix)
