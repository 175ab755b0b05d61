"""Everything that decides how a pod answers. A change to any of it goes through a canary."""

import hashlib

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """One version of a SavedModel, in a place that every node can read."""

    model_config = ConfigDict(frozen=True)

    version: int
    digest: str
    """Of its content."""
    url: str | None = None
    """The gs://, pvc:// or image:// folder that holds the version's folder."""
    parts: tuple[str, ...] = ()
    """Without a `url`, the ConfigMaps that make a gzipped tar of the version's folder."""


class Batching(BaseModel):
    model_config = ConfigDict(frozen=True)

    size: int
    timeout_micros: int
    queue: int
    threads: int


class Revision(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    model: Model
    image: str
    cpus: float
    memory: float
    gpus: int
    batching: Batching | None

    @property
    def id(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:12]

    def __str__(self) -> str:
        return f"version {self.model.version} ({self.model.digest[:8]})"
