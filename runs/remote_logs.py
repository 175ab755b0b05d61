"""Brings the logs of a run that another worker has run to this one."""

from ..spec.models.train import TrainSpec
from .ledger import Ledger
from .ledger.records import RunRow
from .lifecycle.secrets import BlockReader
from .reporting.shared_logs import fetch_logs, shared_place
from .storage_secrets import storage_secrets


def update_logs(ledger: Ledger, row: RunRow, read_block: BlockReader | None) -> None:
    """Raises StorageError if the run's `storage` cannot be read."""
    if not (ledger.world.shares_ledger and row.kind == "train" and row.spec.get("storage")):
        return
    spec = TrainSpec.model_validate(row.spec, extra="ignore")
    secrets = storage_secrets(spec, read_block)
    fetch_logs(ledger.world, row.id, shared_place(ledger.world, spec, row.id, secrets))
