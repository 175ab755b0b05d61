"""Decides whose resources `ebbtide orphans` may end, and where it looks for them."""

from collections.abc import Sequence

from ..infra.world import World
from ..spec.errors import SpecError
from ..spec.loading.trials import parts_to_check
from ..spec.models.pipeline import Spec, resource_entries
from . import registry
from .environment import orphans
from .environment.orphans import Survey
from .ledger import Ledger, installations
from .ledger.database import LedgerError, public_address
from .ledger.installations import CloudScope


def find_orphans(
    world: World, specs: Sequence[Spec], installation_id: str | None, *, delete: bool
) -> Survey:
    """List or delete an installation's resources. The default is each whose ledger is lost."""
    saved = installations.saved(world)
    scopes = [scope for spec in specs for scope in _scopes_of(spec, world)]
    try:
        ledger = Ledger(world)
        ledger.open_environments()  # damage shows only in the pages that are read
        scopes += ledger.scopes() if installation_id else []
        lost = [found.id for found in ledger.lost_installations()]
        if installation_id == ledger.installation:
            raise SpecError(
                f"{installation_id} is this ledger's installation, so it has no orphans. "
                "`ebbtide status` shows what it has, and `ebbtide down` ends it."
            )
    except LedgerError:
        lost = [found.id for found in saved if found.ledger == public_address(world.ledger_url)]
    chosen = [installation_id] if installation_id else lost
    scopes += [scope for found in saved if found.id in chosen for scope in found.scopes]
    if not scopes and installation_id:
        raise SpecError(f"Nothing here says where {installation_id} ran. Name one of its specs.")
    if specs and not chosen:
        _refuse_to_guess(world, scopes)
    found = orphans.survey(world, scopes, orphans.of_installations(chosen), delete=delete)
    if delete and found.is_empty:
        for each in chosen:
            installations.forget(world, each)
    return found


def _refuse_to_guess(world: World, scopes: Sequence[CloudScope]) -> None:
    """Raise with the installations that have resources there. They may be colleagues'."""
    seen = orphans.survey(world, scopes, list, delete=False)
    owners = {f"\n  {r.installation}  {r.environment}" for r in seen.left if r.installation}
    if owners:
        raise SpecError(
            "This EBBTIDE_HOME has no record of a lost ledger. These installations and "
            f"environments have resources there:{''.join(sorted(owners))}\n"
            "Pass the lost one as --installation."
        )


def _scopes_of(spec: Spec, world: World) -> list[CloudScope]:
    specs = [part.spec for part in parts_to_check(spec)]
    return [
        scope
        for each in specs
        for entry in resource_entries(each)
        for scope in registry.cloud(entry.cloud, world).scopes(entry, each)
    ]
