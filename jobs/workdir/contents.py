"""Lists the files that are sent to the machines as the job's code."""

import os
import shutil
import stat
import tempfile
import weakref
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from ...infra.world import World
from ...spec import settings
from ...spec.errors import Fault
from ...spec.models.job import GitWorkdir, is_url
from ...spec.models.train import TrainSpec
from ..supervisor import archive
from ..supervisor.locations import amount
from .errors import refusal, too_large, too_many
from .sources import clone, unpack
from .walk import Walk, dangling_links


@dataclass(eq=False)
class Upload:
    """The files of a workdir that are sent, and those that are left out."""

    root: Path
    """For a git URL or an archive, a temporary folder that lasts as long as this object."""
    entries: list[archive.Entry] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """Files and symlinks, relative to `root`."""
    size: int = 0
    ignored: list[str] = field(default_factory=list)
    """A folder ends in a slash, and covers all that it holds."""
    warnings: list[Fault] = field(default_factory=list)

    def write(self, stream: IO[bytes]) -> None:
        """Writes the files as one uncompressed tar stream, with modes and symlinks."""
        archive.write(self.entries, stream)


def scan(
    spec: TrainSpec, world: World | None = None, secrets: Mapping[str, str] | None = None
) -> Upload:
    """Lists what is uploaded. `world` is needed only for an archive in a bucket."""
    source = spec.workdir
    if isinstance(source, str) and not is_url(source) and os.path.isdir(source):
        return _fill(Upload(Path(source).resolve()), spec, apply_rules=True)
    scratch = Path(tempfile.mkdtemp(prefix="ebbtide-workdir-")).resolve()
    upload = Upload(scratch / "workdir")
    weakref.finalize(upload, shutil.rmtree, scratch, ignore_errors=True)
    upload.root.mkdir()
    if isinstance(source, GitWorkdir):
        clone(source, upload.root)
        return _fill(upload, spec, apply_rules=True)
    if is_url(source):
        if world is None:
            raise ValueError("a workdir in a bucket needs a world")
        from .. import storage  # imported here, so that `ebbtide check` need not load it

        try:
            storage.download(source, scratch / "archive", spec, world, secrets or {})
        except storage.StorageError as error:
            raise refusal(str(error)) from error
    unpack(scratch / "archive" if is_url(source) else Path(source), upload.root, spec)
    return _fill(upload, spec, apply_rules=False)


def _fill(upload: Upload, spec: TrainSpec, apply_rules: bool) -> Upload:
    largest, shares = spec.max_upload.bytes, Counter[str]()
    root = upload.root
    walk = Walk(root, _excluded(root, spec), apply_rules, upload.ignored, upload.warnings)
    try:
        for entry in walk.entries():
            upload.entries.append(entry)
            if stat.S_ISDIR(entry.status.st_mode):
                continue
            if entry.is_file and not os.access(entry.path, os.R_OK):
                raise PermissionError(13, "Permission denied", entry.path)
            size = entry.status.st_size if entry.is_file else 0
            upload.files.append(entry.name)
            upload.size += size
            shares[entry.name.partition("/")[0]] += size
            if upload.size > largest:
                name, share = shares.most_common(1)[0]
                raise too_large(spec, f" {name} alone holds at least {amount(share)}.")
            if len(upload.files) > spec.max_upload_files:
                name, count = Counter(n.partition("/")[0] for n in upload.files).most_common(1)[0]
                raise too_many(spec, f" {name} alone holds at least {count:,}.")
    except OSError as error:
        raise refusal(
            f"cannot read {error.filename}: {error.strerror}. List it in .ebbtideignore."
        ) from error
    made = [*spec.inputs, *spec.outputs, *filter(None, [spec.checkpoints, spec.metrics])]
    upload.warnings += dangling_links(root, upload.entries, made)
    return upload


def _excluded(root: Path, spec: TrainSpec) -> set[str]:
    """Returns the paths that are never sent, whatever the ignore files say."""
    # A checkpoint left by a local run would otherwise be taken for the run's own.
    never = [settings.home(), settings.cache(), settings.simulator_home()]
    never += [root / spec.checkpoints] if spec.checkpoints else []
    never += [Path(spec.env_file)] if spec.env_file else []  # it may hold secrets
    never += [Path(spec.storage)] if spec.storage and not is_url(spec.storage) else []
    return {str(path.resolve()) for path in never}
