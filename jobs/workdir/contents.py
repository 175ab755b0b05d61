"""What is sent to the machines as the job's code."""

import os
import shutil
import stat
import subprocess
import tarfile
import tempfile
import weakref
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from ...infra.world import World
from ...spec import settings
from ...spec.errors import Fault, SpecError
from ...spec.models.job import GitWorkdir, is_url
from ...spec.models.train import TrainSpec
from ..supervisor import archive
from ..supervisor.locations import amount
from .walk import Walk, dangling_links


@dataclass(eq=False)
class Upload:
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
        _clone(source, upload.root)
        return _fill(upload, spec, apply_rules=True)
    if is_url(source):
        if world is None:
            raise ValueError("a workdir in a bucket needs a world")
        from .. import storage  # which `check` has no need to load

        try:
            storage.download(source, scratch / "archive", spec, world, secrets or {})
        except storage.StorageError as error:
            raise _refusal(str(error)) from error
    _unpack(scratch / "archive" if is_url(source) else Path(source), upload.root, spec)
    return _fill(upload, spec, apply_rules=False)


def _fill(upload: Upload, spec: TrainSpec, apply_rules: bool) -> Upload:
    largest, shares = spec.max_upload.bytes, Counter[str]()
    root = upload.root
    walk = Walk(root, _barred(root, spec), apply_rules, upload.ignored, upload.warnings)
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
                raise _too_large(spec, f" {name} alone holds at least {amount(share)}.")
            if len(upload.files) > spec.max_upload_files:
                name, count = Counter(n.partition("/")[0] for n in upload.files).most_common(1)[0]
                raise _too_many(spec, f" {name} alone holds at least {count:,}.")
    except OSError as error:
        raise _refusal(
            f"cannot read {error.filename}: {error.strerror}. List it in .ebbtideignore."
        ) from error
    made = [*spec.inputs, *spec.outputs, *filter(None, [spec.checkpoints, spec.metrics])]
    upload.warnings += dangling_links(root, upload.entries, made)
    return upload


def _barred(root: Path, spec: TrainSpec) -> set[str]:
    # A checkpoint left by a local try would otherwise be taken for the run's own.
    never = [settings.home(), settings.cache(), settings.simulator_home()]
    never += [root / spec.checkpoints] if spec.checkpoints else []
    never += [Path(spec.env_file)] if spec.env_file else []  # it may hold secrets
    never += [Path(spec.storage)] if spec.storage and not is_url(spec.storage) else []
    return {str(path.resolve()) for path in never}


def _clone(source: GitWorkdir, folder: Path) -> None:
    url = os.path.abspath(source.url) if os.path.exists(source.url) else source.url

    def git(*arguments: str) -> None:
        quiet = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
        subprocess.run(
            ["git", *arguments], cwd=folder, env=quiet, input=b"", capture_output=True, check=True
        )

    try:
        git("init", "--quiet")
        git("remote", "add", "origin", url)
        try:
            git("fetch", "--depth=1", "origin", source.ref or "HEAD")
            git("checkout", "--quiet", "FETCH_HEAD")
        except subprocess.CalledProcessError:
            # A short commit id cannot be fetched by name.
            git("fetch", "--tags", "origin")
            git("checkout", "--quiet", source.ref or "HEAD", "--")
        git("submodule", "update", "--init", "--recursive")
    except FileNotFoundError as error:
        raise _refusal("a git URL needs git on the worker. Install it.") from error
    except subprocess.CalledProcessError as error:
        raise _refusal(
            f"could not check out {source.ref or 'the default branch'} of {source.url}. Check the "
            f"URL, the ref and the worker's access. git said: {os.fsdecode(error.stderr).strip()}"
        ) from error


def _unpack(path: Path, folder: Path, spec: TrainSpec) -> None:
    size = count = 0
    try:
        with tarfile.open(path, "r|gz") as members:
            for member in members:
                size, count = size + member.size, count + (not member.isdir())
                if size > spec.max_upload.bytes:
                    raise _too_large(spec)
                if count > spec.max_upload_files:
                    raise _too_many(spec)
                _unpack_member(members, member, folder)
    except FileNotFoundError as error:
        raise _refusal(f"{path} does not exist. Name a folder or a .tar.gz file.") from error
    except (OSError, EOFError, tarfile.TarError, archive.ArchiveError) as error:
        raise _refusal(f"{spec.workdir} is not a usable .tar.gz file: {error}.") from error


def _unpack_member(members: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    if (name := os.path.normpath(member.name)) == ".":
        return
    path = folder / archive.checked_name(name)
    if path.resolve() != path:
        raise archive.ArchiveError(f"{name!r} lies behind a symlink")
    (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
    if member.issym():
        path.symlink_to(member.linkname)
    elif member.isreg() and (content := members.extractfile(member)):
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
        path.chmod(member.mode & 0o777 | 0o400)
        os.utime(path, (member.mtime, member.mtime))
    elif not member.isdir():
        raise archive.ArchiveError(f"{name!r} is not a file, a folder or a symlink")


def _too_large(spec: TrainSpec, detail: str = "") -> SpecError:
    return _refusal(
        f"it is larger than max_upload, {spec.max_upload}.{detail} "
        "List what the job does not need in .ebbtideignore, use inputs, or raise max_upload."
    )


def _too_many(spec: TrainSpec, detail: str = "") -> SpecError:
    return _refusal(
        f"it has more files than max_upload_files, {spec.max_upload_files:,}.{detail} "
        "List what the job does not need in .ebbtideignore, or raise max_upload_files."
    )


def _refusal(message: str) -> SpecError:
    return SpecError(Fault(message, field="workdir"))
