"""The catalog's answer to a `resources` entry."""

from pydantic import BaseModel, ConfigDict


class Offer(BaseModel):
    """One machine type in one region."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    cloud: str
    machine: str
    region: str
    # Only those that the user named. Empty means any zone of the region.
    zones: tuple[str, ...] = ()
    # vCPUs and GB. None only for a machine type that the catalog does not know.
    cpus: int | None = None
    memory: float | None = None
    gpu: str | None = None
    # GCP's accelerator type.
    gpu_type: str | None = None
    gpu_count: int = 0
    # The GPUs do not come with the type, and need `guest_accelerators`.
    gpu_attached: bool = False
    spot: bool = False
    # For one machine. None where it is not known, and 0 only on the user's own cluster.
    usd_hour: float | None = None
    known: bool = True

    @property
    def accelerators(self) -> str | None:
        """The GPUs as a spec writes them, such as `L4:2`."""
        return f"{self.gpu}:{self.gpu_count}" if self.gpu_count else None
