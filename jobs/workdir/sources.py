"""Turns a workdir that is a git URL or an archive into a local folder."""

import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from ...spec.models.job import GitWorkdir
from ...spec.models.train import TrainSpec
from ..supervisor import archive
from .errors import refusal, too_large, too_many


def clone(source: GitWorkdir, folder: Path) -> None:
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
        raise refusal("a git URL needs git on the worker. Install it.") from error
    except subprocess.CalledProcessError as error:
        raise refusal(
            f"could not check out {source.ref or 'the default branch'} of {source.url}. Check the "
            f"URL, the ref and the worker's access. git said: {os.fsdecode(error.stderr).strip()}"
        ) from error


def unpack(path: Path, folder: Path, spec: TrainSpec) -> None:
    size = count = 0
    try:
        with tarfile.open(path, "r|gz") as members:
            for member in members:
                size, count = size + member.size, count + (not member.isdir())
                if size > spec.max_upload.bytes:
                    raise too_large(spec)
                if count > spec.max_upload_files:
                    raise too_many(spec)
                _unpack_member(members, member, folder)
    except FileNotFoundError as error:
        raise refusal(f"{path} does not exist. Name a folder or a .tar.gz file.") from error
    except (OSError, EOFError, tarfile.TarError, archive.ArchiveError) as error:
        raise refusal(f"{spec.workdir} is not a usable .tar.gz file: {error}.") from error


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
