"""Downloads the outputs of a run, or those of a group's members."""

from pathlib import Path

from ..jobs.storage import fetch_outputs
from ..spec.errors import SpecError
from ..spec.models.train import TrainSpec
from .ledger import Ledger
from .ledger.records import RunRow, member_name
from .lifecycle.secrets import BlockReader
from .reporting.summary import summarize
from .storage_secrets import storage_secrets


def fetch_run(ledger: Ledger, row: RunRow, folder: Path, read_block: BlockReader) -> Path:
    """Download the run's outputs into the folder, and return its absolute path.

    A sweep's outputs are its best trial's. Otherwise each member gets a folder within it.
    """
    target = folder.absolute()
    saved = _with_outputs(ledger, row, target)
    if not saved:
        raise SpecError(f"{row.id} has saved no outputs. Its outcome is {row.outcome}.")
    for place, run in saved.items():
        spec = TrainSpec.model_validate(run.spec)
        fetch_outputs(spec, ledger.world, run.id, place, storage_secrets(spec, read_block))
    return target


def _with_outputs(ledger: Ledger, row: RunRow, folder: Path) -> dict[Path, RunRow]:
    if row.kind == "sweep" and (best := summarize(ledger, row.id).get("best")):
        row = ledger.run(best)
    found = {folder: row} if row.outputs else {}
    for member in ledger.children(row.id):
        name = member_name(member) if row.kind == "pipeline" else member.id
        found |= _with_outputs(ledger, member, folder / name)
    return found
