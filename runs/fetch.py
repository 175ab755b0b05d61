"""Downloads the outputs of a run, or those of a group's members."""

from pathlib import Path

from ..jobs.storage import fetch_outputs
from ..spec.errors import SpecError
from ..spec.models.job import is_url
from ..spec.models.train import TrainSpec
from .ledger import Ledger
from .ledger.records import RunRow
from .lifecycle.secrets import BlockReader, read_secrets
from .reporting.summary import summarize


def fetch_run(ledger: Ledger, row: RunRow, folder: Path, read_block: BlockReader) -> Path:
    """Return the folder's absolute path.

    A sweep's outputs are its best trial's. Otherwise each member gets a folder within it.
    """
    target = folder.absolute()
    saved = _with_outputs(ledger, row, target)
    if not saved:
        raise SpecError(f"{row.id} has saved no outputs. Its outcome is {row.outcome}.")
    for place, run in saved.items():
        spec = TrainSpec.model_validate(run.spec)
        secrets = read_secrets(
            spec, read_block if is_url(spec.storage or "") else None, strict=False
        )
        fetch_outputs(spec, ledger.world, run.id, place, secrets)
    return target


def _with_outputs(ledger: Ledger, row: RunRow, folder: Path) -> dict[Path, RunRow]:
    if row.kind == "sweep" and (best := summarize(ledger, row.id).get("best")):
        row = ledger.run(best)
    found = {folder: row} if row.outputs else {}
    for member in ledger.children(row.id):
        name = (member.key or "").partition("/")[2] if row.kind == "pipeline" else member.id
        found |= _with_outputs(ledger, member, folder / name)
    return found
