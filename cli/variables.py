"""Applies `--env` and `--env-file` to a spec."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..spec.errors import Fault, SpecError
from ..spec.loading.env_files import read_env_file
from ..spec.models.job import name_fault
from ..spec.models.parts import parts_of
from ..spec.models.pipeline import Spec
from ..spec.models.train import TrainSpec
from .options import pair_of


def add_variables(spec: Spec, pairs: Sequence[str], files: Sequence[Path]) -> None:
    """Add to the `envs` of each training spec. Later files win, and pairs win over files.

    The value of a declared secret goes into this process's environment, and so is never stored.
    """
    given = {
        name: (value, str(file)) for file in files for name, value in read_env_file(file).items()
    }
    given |= {name: (value, "--env") for name, value in (pair_of(p, "--env") for p in pairs)}
    jobs = [part.spec for part in parts_of(spec) if isinstance(part.spec, TrainSpec)]
    if given and not jobs:
        raise SpecError("--env and --env-file need a training spec.")
    for name, (value, origin) in given.items():
        _check(name, value, origin)
        sources = [
            s for job in jobs for key, s in job.secret_sources.items() if name in (key, s.env)
        ]
        if any(source.block for source in sources):
            message = "the spec reads this secret from a Prefect block. Leave it out here."
            raise SpecError(Fault(message, origin, field=name))
        os.environ |= {source.env or name: value for source in sources}
        for job in [] if sources else jobs:
            job.envs = job.envs | {name: value}


def _check(name: str, value: str, origin: str) -> None:
    if message := name_fault(name):
        raise SpecError(Fault(message, origin))
    if "\0" in value:
        raise SpecError(Fault("this holds a NUL character. Remove it.", origin, field=name))
