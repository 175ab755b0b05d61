"""Buckets and claims that are mounted on the machine, and links into the workdir."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from ..errors import Finding, KeyPath, shown
from .base import Model, OrText, Text, short_for
from .job import BUCKET_SCHEMES, is_url, path_or_url
from .kubernetes import OBJECT_NAME

# A machine or a container does not survive the loss of these.
_NEEDED_WHOLE = ("/", "/home", "/opt", "/root", "/tmp", "/usr", "/usr/local", "/var", "/var/lib")
_NEEDED_WITH_CONTENTS = (
    *("/bin", "/boot", "/dev", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys"),
    *("/usr/bin", "/usr/lib", "/usr/sbin", "~/.ebbtide"),
)
_WORKDIR = "~/workdir"


def _machine_path(value: str) -> str:
    path = posixpath.normpath(value.strip()).replace("//", "/")
    path = path.removeprefix(f"{_WORKDIR}/")
    if is_url(value) or ":" in path:
        raise ValueError(f"{shown(value)} is not a path on the machine. Write it like /data.")
    if any(character in path for character in '\\\n",$'):
        raise ValueError(f'{shown(value)} holds one of \\ " , $ or a new line. Write it plainly.')
    if ".." in value.split("/") or (path.startswith("~") and path != "~" and path[1] != "/"):
        raise ValueError(f"{shown(value)} is unclear. Start with / or ~/, and leave out `..`.")
    inside_needed = any(is_within(path, folder) for folder in _NEEDED_WITH_CONTENTS)
    if inside_needed or path in (*_NEEDED_WHOLE, "/etc", "~", "~/.ssh", _WORKDIR, "."):
        raise ValueError(f"the job cannot run with {path} replaced. Name a folder such as /data.")
    return path


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def is_in_workdir(path: str) -> bool:
    return not path.startswith(("/", "~"))


def _outside_workdir(path: str) -> str:
    if is_in_workdir(path):
        raise ValueError(f"{shown(path)} is in the workdir already. Start it with / or ~/.")
    return path


def _mountable(url: str) -> str:
    if not is_url(url):
        raise ValueError(
            "only a bucket can be mounted, such as gs://bucket/path, or on Kubernetes a claim. "
            "inputs copies local files."
        )
    claim, *folders = url.split("/")[2:]
    if url.startswith("pvc://") and (".." in folders or not re.fullmatch(OBJECT_NAME, claim)):
        raise ValueError(f"{shown(url)} is no folder of a claim. Write it like pvc://data/images.")
    return url


MachinePath = Annotated[Text, AfterValidator(_machine_path)]
OutsidePath = Annotated[MachinePath, AfterValidator(_outside_workdir)]


class Mount(Model):
    """A bucket, or a PersistentVolumeClaim, that the job sees as a folder."""

    url: Annotated[Text, path_or_url(*BUCKET_SCHEMES, "pvc"), AfterValidator(_mountable)] = Field(
        description="The bucket, or a folder in it. On Kubernetes, pvc://CLAIM/FOLDER."
    )
    writable: bool = Field(
        default=False, description="Let the job write. Each file is uploaded once it is closed."
    )

    @property
    def is_claim(self) -> bool:
        return self.url.startswith("pvc://")


MountOrUrl = Annotated[Mount, short_for("url"), OrText]


def overlap_findings(
    mounts: Mapping[str, Mount], links: Mapping[str, str], used: Mapping[KeyPath, str]
) -> Iterator[Finding]:
    """Refuses paths that would hide each other. `used` holds the paths of inputs and results."""
    placed: dict[KeyPath, str] = {("mounts", path): path for path in mounts}
    placed |= {("links", path): path for path in links}
    for place, path in placed.items():
        for other, folder in placed.items():
            if other != place and is_within(path, folder):
                message = f"this lies in {folder}, which is in {other[0]}. Give it another path."
                yield Finding(place, message)
    targets: dict[KeyPath, str] = {("links", path): to for path, to in links.items() if to != "."}
    for place, path in {**used, **targets}.items():
        for mount in mounts:
            holds_mount = place[0] != "links" and is_within(mount, path)
            if is_within(path, mount) or holds_mount:
                message = f"this overlaps the mount at {mount}. Keep the two apart."
                yield Finding(place, message)
