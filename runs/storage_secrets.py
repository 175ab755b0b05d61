"""Reads the secrets that a command needs to open a run's `storage`."""

from ..spec.models.job import is_url
from ..spec.models.train import TrainSpec
from .lifecycle.secrets import BlockReader, read_secrets


def storage_secrets(spec: TrainSpec, read_block: BlockReader | None) -> dict[str, str]:
    """Return those that can be read. Prefect is asked only if the storage is a bucket."""
    return read_secrets(spec, read_block if is_url(spec.storage or "") else None, strict=False)
