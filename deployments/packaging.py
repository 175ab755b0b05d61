"""Prepares a spec for workers that do not have this machine's files."""

import os
from collections.abc import Callable, Iterator

from ..infra.world import World
from ..jobs.workdir.packaging import store_archive
from ..runs.lifecycle.secrets import read_secrets
from ..spec.models.job import is_url
from ..spec.models.parts import Part, parts_of
from ..spec.models.pipeline import Spec, resource_entries
from ..spec.models.serve import ServeSpec
from ..spec.models.train import TrainSpec
from ..tasks.preflight import read_block


def package(spec: Spec, world: World, warn: Callable[[str], None]) -> Spec:
    """Store each local workdir as an archive, and return a copy of the spec that points at it."""
    spec = spec.model_copy(deep=True)
    for each in parts_of(spec):
        part = each.spec
        if isinstance(part, TrainSpec):
            if isinstance(part.workdir, str) and not is_url(part.workdir):
                secrets = read_secrets(part, read_block, strict=False)
                part.workdir = store_archive(part, world, secrets)
            if part.storage is None:
                warn(
                    f"{part.name}: with no storage, its code and results are in one machine's "
                    "EBBTIDE_HOME. For workers elsewhere, set storage to a bucket."
                )
        for field, path in _local_paths(each):
            if path and os.path.isabs(path):
                warn(f"{part.name}: {field} is {path}, so every worker needs that path.")
    return spec


def _local_paths(part: Part) -> Iterator[tuple[str, str | None]]:
    spec = part.spec
    for entry in resource_entries(spec):
        yield "resources.kubeconfig", getattr(entry, "kubeconfig", None)
    if isinstance(spec, ServeSpec):
        yield "model.path", None if part.model else spec.model.path
        yield "canary.samples", spec.canary.samples
        return
    yield "storage", spec.storage
    yield "env_file", spec.env_file
    yield "workdir.url", getattr(spec.workdir, "url", None)
    for name, source in part.own_inputs.items():
        yield f"inputs.{name}", source
