"""The checks of `ebbtide doctor`, which cover everything that a run on this machine needs."""

import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from ..infra.cloud import CheckResult
from ..infra.errors import CloudError
from ..infra.local.daemon import DaemonError
from ..infra.local.tools import InstallError
from ..infra.request import Resources, Workload
from ..infra.world import World
from ..jobs.preflight import preflight
from ..jobs.ssh.jump_hosts import require_jump_hosts
from ..runs import registry
from ..runs.ledger import Ledger
from ..runs.ledger.database import ORPHANS_HINT, LedgerError, public_address
from ..runs.ledger.shared_state import unshared
from ..runs.lifecycle.secrets import read_secrets
from ..runs.reporting.concerns import REAPER_SILENCE
from ..runs.reporting.outbox import DeliveryError
from ..runs.reporting.url_sender import receiver_in
from ..spec.errors import SpecError
from ..spec.loading.config import read_config
from ..spec.loading.trials import parts_to_check
from ..spec.models.parts import Part
from ..spec.models.pipeline import Spec, resource_entries
from ..spec.models.train import TrainSpec
from . import local_server


def status_of(check: CheckResult) -> Literal["ok", "warning", "failed"]:
    return "ok" if check.ok else "warning" if check.advisory else "failed"


def run_checks(world: World, specs: Sequence[Spec]) -> Iterator[CheckResult]:
    parts = [part for spec in specs for part in parts_to_check(spec)]
    yield from _pulumi(world, (entry.cloud for p in parts for entry in resource_entries(p.spec)))
    yield from _prefect(world, specs)
    yield from _notifications()
    used: set[str] = set()
    try:
        ledger = Ledger(world)
        used = {cloud for cloud, _ in ledger.scopes()}
        yield from _sharing(world)
        yield _reaper(ledger)
        yield from _orphans(ledger)
        ledger.db.require_writable()
    except (SpecError, LedgerError) as error:
        detail = str(error).removesuffix(ORPHANS_HINT).strip()
        fix = f"Check the ledger's URL, its server and the room on its disk. {ORPHANS_HINT}"
        yield CheckResult("ledger", False, detail, fix)
    yield from dict.fromkeys(
        check
        for part in parts
        for entry in resource_entries(part.spec)
        for check in _cloud(world, entry.cloud, entry, part.spec)
    )
    for part in parts:
        yield from _storage(world, part)
    for name in () if specs else registry.CLOUDS:
        # GKE shares GCP's credentials. Nobody has an account with every cloud.
        if name != "gke":
            needed = name in used or (name == "gcp" and "gke" in used)
            for check in _cloud(world, name, None, None):
                yield check if needed else replace(check, advisory=True)


def _pulumi(world: World, clouds: Iterable[str]) -> Iterator[CheckResult]:
    from ..infra.engine import cli, plugins

    try:
        program = world.pulumi_program()
        version = cli.checked_version(program, world.backend_url)
    except CloudError as error:
        yield CheckResult.failure("Pulumi", error)
        return
    except (InstallError, OSError, ValueError, subprocess.SubprocessError) as error:
        yield CheckResult("Pulumi", False, str(error), "Put a working Pulumi CLI on PATH.")
        return
    yield CheckResult("Pulumi", True, f"v{version} at {program}")
    for name in dict.fromkeys(n for cloud in clouds for n in registry.cloud(cloud, world).plugins):
        subject = f"Pulumi's {name} provider"
        try:
            yield CheckResult(subject, True, f"{plugins.install(world, name)} is there")
        except CloudError as error:
            yield CheckResult.failure(subject, error)


def _prefect(world: World, specs: Sequence[Spec]) -> Iterator[CheckResult]:
    if not local_server.has_own_server():
        running = local_server.daemon().endpoints()
        state = f"runs at {running['url']}" if running else "starts when it is needed"
        yield CheckResult("Prefect", True, f"the local server {state}")
        return
    from . import registration, server_checks
    from .definitions import definitions

    # Specs of one name, which `start` would refuse, may still be checked together.
    wanted = definitions(list({spec.name: spec for spec in specs}.values()), world.simulated)
    try:
        registration.require_server()
        with registration.connected() as client:
            yield CheckResult("Prefect", True, f"{client.api_url} answers")
            yield server_checks.check_event_socket()
            yield from server_checks.check_plan(client, wanted)
    except DaemonError as error:
        detail, _, fix = str(error).rpartition("\n")
        yield CheckResult("Prefect", False, " ".join(detail.split()), fix)


def _notifications() -> Iterator[CheckResult]:
    try:
        variables = [each.url_from for each in read_config().team.notify if each.url_from]
    except SpecError as error:
        yield CheckResult("config", False, " ".join(str(error).split()), "Fix the file.")
        return
    for variable in dict.fromkeys(variables):
        try:
            receiver_in(variable)
            yield CheckResult("notifications", True, f"{variable} holds an Apprise URL")
        except DeliveryError as error:
            fix = "Set it on each worker, and wherever `ebbtide reap` runs."
            yield CheckResult("notifications", False, str(error), fix)


def _sharing(world: World) -> Iterator[CheckResult]:
    yield CheckResult("ledger", True, public_address(world.ledger_url))
    yield from unshared(world)


def _orphans(ledger: Ledger) -> Iterator[CheckResult]:
    for lost in ledger.lost_installations():
        detail = f"the ledger of installation {lost.id} was deleted or replaced"
        yield CheckResult("orphans", False, detail, ORPHANS_HINT)


def _reaper(ledger: Ledger) -> CheckResult:
    last = ledger.reaped_at
    ago = None if last is None else ledger.db.now() - last
    detail = "has never run" if ago is None else f"last ran {ago / 60:,.0f} min ago"
    if ago is not None and ago < REAPER_SILENCE:
        return CheckResult("reaper", True, detail)
    flag = " --simulate" * ledger.world.simulated
    fix = f"Keep `ebbtide start{flag}` or a worker running, or run `ebbtide reap{flag}` from cron."
    if expiring := [found.name for found in ledger.open_environments() if found.expires_at]:
        return CheckResult("reaper", False, f"{detail}, and {', '.join(expiring)} will expire", fix)
    return CheckResult("reaper", False, detail, fix, advisory=True)


def _cloud(
    world: World, name: str, entry: Resources | None, spec: Workload | None
) -> Sequence[CheckResult]:
    try:
        return registry.cloud(name, world).diagnose(entry, spec)
    except (CloudError, SpecError) as error:
        return [CheckResult.failure(name, error)]


def _storage(world: World, part: Part) -> Iterator[CheckResult]:
    spec = part.with_own_inputs()
    if not isinstance(spec, TrainSpec):
        return
    try:
        preflight(spec, world, read_secrets(spec, _read_block, strict=True))
        require_jump_hosts(spec, world)
    except SpecError as error:
        for fault in error.faults:
            yield CheckResult(f"{spec.name} {fault.field or 'files'}", False, fault.message)
        return
    where = spec.storage or world.folder("storage")
    yield CheckResult(f"{spec.name} storage", True, f"{where} is writable, and the inputs exist")


def _read_block(name: str) -> str | None:
    local_server.use_server()
    from ..tasks.preflight import read_block

    return read_block(name)
