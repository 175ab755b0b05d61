"""Stores a local model in ConfigMaps, on the user's own cluster, where ebbtide has no bucket."""

import base64
import gzip
import io
import tarfile
from collections.abc import Collection
from pathlib import Path

from ...infra.kubernetes.api import CONFIG_MAP, KubernetesApi, selector
from ...infra.kubernetes.steps import AccountOutputs, Namespace
from ...infra.step import Pause
from ...spec.errors import SpecError

# They live in the cluster's etcd, which is small and shared.
LIMIT_MB = 32
_PART_BYTES = 900_000
_MODEL_LABEL = "ebbtide-model"


def require_small(folder: Path, files: Collection[str]) -> None:
    megabytes = sum((folder / name).stat().st_size for name in files) / 2**20
    if megabytes > LIMIT_MB:
        raise SpecError(
            f"model.path: {folder} is {megabytes:.0f} MB, and your own cluster takes a local "
            f"model of {LIMIT_MB} MB at most. Put it at gs://BUCKET/PATH or pvc://CLAIM/PATH."
        )


def pack(folder: Path, files: Collection[str]) -> list[bytes]:
    """Packs a model into parts. The same files always give the same parts."""
    packed = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as zipped,
        tarfile.open(fileobj=zipped, mode="w") as archive,
    ):
        for name in sorted(files):
            data = (folder / name).read_bytes()
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    whole = packed.getvalue()
    return [whole[start : start + _PART_BYTES] for start in range(0, len(whole), _PART_BYTES)]


def store(
    api: KubernetesApi,
    place: Namespace,
    owner: AccountOutputs,
    digest: str,
    parts: list[bytes],
    pause: Pause,
) -> tuple[str, ...]:
    """Creates the ConfigMaps, and returns their names."""
    names = tuple(f"{owner.name}-{digest[:12]}-{index:03}" for index in range(len(parts)))
    for index, (name, data) in enumerate(zip(names, parts, strict=True)):
        labels = {**place.labels, _MODEL_LABEL: digest}
        body = {
            "metadata": {"name": name, "labels": labels, "ownerReferences": owner.references},
            "immutable": True,
            "binaryData": {f"{index:03}": base64.b64encode(data).decode()},
        }
        api.create(CONFIG_MAP, body)
        pause(0)
    return names


def prune(api: KubernetesApi, place: Namespace, digests: Collection[str]) -> None:
    for found in api.metadata(CONFIG_MAP, f"{selector(place.pods())},{_MODEL_LABEL}"):
        if found["labels"][_MODEL_LABEL] not in digests:
            api.delete(CONFIG_MAP, found["name"])
