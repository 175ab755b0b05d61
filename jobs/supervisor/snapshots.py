"""Checkpoint snapshots as they are stored, in a folder or a bucket alike.

blobs/SHA256                a file's content, stored once
manifests/ATTEMPT-N.json    names, modes and digests; written last, so it commits the snapshot
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import archive
from .places import Place, StorageError

VERSION = 1
KEPT = 2
Manifest = dict[str, Any]
_ID = re.compile(r"\d{4,}-\d{8,}")
_DIGEST = re.compile(r"[0-9a-f]{64}")


class DamagedError(Exception):
    pass


def new_manifest(attempt: int, number: int, entries: dict[str, dict[str, Any]]) -> Manifest:
    """An entry is `{sha256, size, mode, mtime}`, `{link}`, or `{}` for a folder."""
    return {"version": VERSION, "id": f"{attempt:04}-{number:08}", "entries": entries}


def blobs_of(manifest: Manifest) -> dict[str, int]:
    """Sizes by digest. Both a digest and the id become file names, so they are checked here."""
    files = [entry for entry in manifest["entries"].values() if "sha256" in entry]
    if not _ID.fullmatch(manifest["id"]) or not all(_DIGEST.fullmatch(f["sha256"]) for f in files):
        raise DamagedError("its manifest is malformed")
    return {file["sha256"]: file["size"] for file in files}


class Snapshots:
    """One node's snapshots in one run."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.blobs = place.at("blobs")

    def save(self, manifest: Manifest, send: Callable[[list[str]], None]) -> None:
        """`send` is the transport: it puts the blobs with these digests into `self.blobs`."""
        stored = self.place.sizes()
        if missing := _missing(manifest, stored):
            send(missing)
        name = f"manifests/{manifest['id']}.json"
        self.place.write(name, json.dumps(manifest).encode())
        names = sorted({name, *_manifest_names(stored)})
        kept = [manifest if other == name else self._read(other) for other in names[-KEPT:]]
        needed = {f"blobs/{digest}" for each in kept if each for digest in blobs_of(each)}
        # Manifests go first, so that none is ever left without its blobs.
        self.place.delete(names[:-KEPT])
        self.place.delete(n for n in stored if n.startswith("blobs/") and n not in needed)

    def restore(
        self, unpack: Callable[[Manifest], None], warn: Callable[[str], None]
    ) -> Manifest | None:
        """Has the newest sound snapshot unpacked. None if no snapshot was ever committed."""
        stored = self.place.sizes()
        names = _manifest_names(stored)
        for name in reversed(names):
            try:
                manifest = self._read(name)
                if manifest is None or _missing(manifest, stored):
                    raise DamagedError("a part of it is missing")
                unpack(manifest)
                return manifest
            except DamagedError as error:
                warn(f"Skipping the snapshot {self.place.url}/{name}: {error}.")
        if names:
            raise StorageError(
                f"Every snapshot in {self.place.url} is damaged. "
                "Start a new run, or one from another run's checkpoint."
            )
        return None

    def _read(self, name: str) -> Manifest | None:
        try:
            manifest = json.loads(self.place.read(name) or b"")
            if manifest["version"] > VERSION:
                message = f"{self.place.url}/{name} is from a newer ebbtide. Upgrade this one."
                raise StorageError(message)
            blobs_of(manifest)
        except (ValueError, KeyError, TypeError, DamagedError):
            return None
        return manifest


def restore_first(
    sources: list[Snapshots],
    unpack: Callable[[Snapshots, Manifest], None],
    warn: Callable[[str], None],
) -> str | None:
    """Restores from the first source that has a snapshot, and says so."""
    for source in sources:
        if found := source.restore(lambda manifest, s=source: unpack(s, manifest), warn):
            return f"Restored the checkpoint {found['id']} from {source.place.url}."
    return None


def unpack(manifest: Manifest, blobs: Path, folder: Path) -> None:
    """Makes `folder` hold exactly the snapshot. The blobs are checked first, then used up."""
    for digest in blobs_of(manifest):
        if not (blobs / digest).is_file() or digest_of(blobs / digest) != digest:
            archive.remove(str(blobs / digest))
            raise DamagedError("a file's content does not match its checksum")
    folder = folder.resolve()
    archive.remove(str(folder))
    folder.mkdir(parents=True)
    entries = manifest["entries"]
    uses = Counter(entry.get("sha256") for entry in entries.values())
    # Links come last, so that nothing is written through one.
    for name, entry in sorted(entries.items(), key=lambda item: "link" in item[1]):
        path = folder / archive.checked_name(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if "link" in entry:
            path.symlink_to(entry["link"])
        elif digest := entry.get("sha256"):
            uses[digest] -= 1
            (shutil.copyfile if uses[digest] else shutil.move)(str(blobs / digest), str(path))
            path.chmod(entry["mode"])
            # Jobs often pick the newest file as the one to go on from.
            os.utime(path, ns=(entry["mtime"], entry["mtime"]))
        else:
            path.mkdir(exist_ok=True)


def digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(archive.CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def _missing(manifest: Manifest, stored: dict[str, int]) -> list[str]:
    return [d for d, size in blobs_of(manifest).items() if stored.get(f"blobs/{d}") != size]


def _manifest_names(stored: dict[str, int]) -> list[str]:
    return sorted(name for name in stored if re.fullmatch(rf"manifests/{_ID.pattern}\.json", name))
