"""Identifies a model by its files' names and checksums."""

import base64
import hashlib
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NoReturn

from ...spec.errors import SpecError


def local_files(folder: Path) -> dict[str, str]:
    """Returns each file's MD5 in Cloud Storage's format, so that a copy there has this digest."""
    files: dict[str, str] = {}
    # By default, os.walk skips a folder that it cannot read.
    walk = os.walk(folder, onerror=lambda error: _refuse(error.filename, error), followlinks=True)
    for parent, _, names in walk:
        for path in (Path(parent, name) for name in names):
            try:
                with path.open("rb") as file:
                    md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
            except OSError as error:
                _refuse(path, error)
            files[path.relative_to(folder).as_posix()] = base64.b64encode(md5.digest()).decode()
    return files


def digest(files: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(sorted(files.items())).encode()).hexdigest()[:24]


def choose_version(url: str, paths: Collection[str], wanted: int | None) -> tuple[int, str]:
    """Returns the version to serve and its folder's name, given the files' paths below `url`."""
    folders = {path.partition("/")[0] for path in paths if "/" in path}
    versions = {int(name): name for name in sorted(folders) if name.isascii() and name.isdecimal()}
    if not versions:
        fix = "Name its parent." if "saved_model.pb" in paths else f"Export the model to {url}/1."
        raise SpecError(f"model.path: {url} holds no numbered version. {fix}")
    version = max(versions) if wanted is None else wanted
    if version not in versions:
        known = ", ".join(map(str, sorted(versions)))
        raise SpecError(f"model.version: {url} has no version {version}. Use one of {known}.")
    folder = versions[version]
    if not {f"{folder}/saved_model.pb", f"{folder}/saved_model.pbtxt"} & set(paths):
        raise SpecError(f"model.path: {url}/{folder} has no saved_model.pb. Export it again.")
    return version, folder


def _refuse(path: Path | str, error: OSError) -> NoReturn:
    raise SpecError(f"model.path: {path} cannot be read: {error.strerror}.") from None
