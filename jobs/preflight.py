"""Checks that need the worker's disk or a bucket, made before anything is created."""

import os
from collections.abc import Callable, Iterator, Mapping

from ..infra.world import Need, World
from ..spec.errors import Fault, SpecError, field_name
from ..spec.loading.env_files import job_variables
from ..spec.models.job import is_url
from ..spec.models.mounts import Mount
from ..spec.models.resources import VmResources
from ..spec.models.train import TrainSpec
from .image_check import image_faults
from .local_checks import secret_faults, secret_warnings
from .storage.access import open_location
from .storage.results import storage_root
from .supervisor.locations import StorageError, amount, check_writable
from .supervisor.rclone import Bucket
from .workdir.contents import scan

# Less than any GPU image takes, so that no disk is refused which could have worked.
_IMAGE_BYTES = 5 * 1024**3
_LISTING_SECONDS = 20


def preflight(
    spec: TrainSpec,
    world: World,
    secrets: Mapping[str, str],
    warn: Callable[[Fault], None] = lambda _: None,
) -> list[str]:
    """Returns notes to show, and passes warnings to `warn`. Raises `SpecError` with every fault."""
    faults = list(secret_faults(secrets))
    warnings = list(secret_warnings(secrets))
    needed = 0
    try:
        upload = scan(spec, world, secrets)
        needed += upload.size
        warnings += upload.warnings
    except SpecError as error:
        faults += error.faults
    try:
        check_writable(open_location(storage_root(spec.storage, world), spec, world, secrets))
    except StorageError as error:
        faults.append(Fault(f"results cannot be saved there. {error}", field="storage"))
    for name, location in spec.inputs.items():
        try:
            needed += _input_size(location, spec, world, secrets)
        except StorageError as error:
            faults.append(Fault(str(error), field=field_name(("inputs", name))))
    for path, mount in spec.bucket_mounts.items():
        try:
            _check_mount(mount, spec, world, secrets)
        except StorageError as error:
            faults.append(Fault(str(error), field=field_name(("mounts", path))))
    faults += _small_disks(spec, needed)
    faults += (Fault(why, field=key) for key, why in world.machine_lacks(_needs(spec)).items())
    faults += image_faults(spec, world, secrets, warnings.append)
    for warning in warnings:
        warn(warning)
    if faults:
        raise SpecError(faults)
    return list(_notes(spec, world))


def _input_size(location: str, spec: TrainSpec, world: World, secrets: Mapping[str, str]) -> int:
    sizes = open_location(location, spec, world, secrets).sizes()
    if not sizes and (is_url(location) or not os.path.isdir(location)):
        raise _nothing_at(location, world)
    return sum(sizes.values())


def _check_mount(mount: Mount, spec: TrainSpec, world: World, secrets: Mapping[str, str]) -> None:
    bucket = open_location(mount.url, spec, world, secrets)
    assert isinstance(bucket, Bucket)
    if mount.writable:
        check_writable(bucket)
    elif bucket.is_empty(_LISTING_SECONDS):
        raise _nothing_at(mount.url, world)


def _nothing_at(location: str, world: World) -> StorageError:
    stand_in = world.bucket_stand_in(location) if is_url(location) else None
    fix = "Check the path."
    if stand_in and stand_in.folder:
        fix = f"A simulated run reads no real bucket: put a sample at {stand_in.folder}."
    return StorageError(f"there is nothing at {location}. {fix}")


def _needs(spec: TrainSpec) -> dict[str, Need]:
    """What the spec asks of a machine's operating system, by the field that asks."""
    if not any(isinstance(entry, VmResources) for entry in spec.resources):
        return {}
    needs: dict[str, Need] = {"container": "containers"} if spec.container else {}
    needs |= {"mounts": "fuse"} if spec.mounts else {}
    for key, paths in {"mounts": spec.mounts, "links": spec.links}.items():
        if not spec.container and (absolute := [path for path in paths if path.startswith("/")]):
            needs[field_name((key, absolute[0]))] = "absolute-paths"
    return needs


def _small_disks(spec: TrainSpec, needed: int) -> Iterator[Fault]:
    for index, entry in enumerate(spec.resources):
        disk = getattr(entry, "disk_size", None)
        if disk and needed + _IMAGE_BYTES > disk * 1024**3:
            yield Fault(
                f"{disk} GB cannot hold the image and {amount(needed)} of workdir and inputs. "
                "Raise disk_size.",
                field=field_name(("resources", index, "disk_size")),
            )


def _notes(spec: TrainSpec, world: World) -> Iterator[str]:
    mounted = (mount.url for mount in spec.bucket_mounts.values())
    urls = [url for url in (spec.storage, *spec.inputs.values(), *mounted) if url and is_url(url)]
    for url in dict.fromkeys(urls):
        if stand_in := world.bucket_stand_in(url):
            substitute = stand_in.folder or f"the server at {stand_in.s3_endpoint}"
            yield f"No real bucket is used: {url} is played by {substitute}."
    declared = {*spec.secrets, *job_variables(spec, strict=False)}
    if any(url.startswith("s3://") for url in urls) and "AWS_ACCESS_KEY_ID" not in declared:
        yield (
            "Machines will reach s3:// without credentials. Unless the bucket is public, "
            "list AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in secrets."
        )
