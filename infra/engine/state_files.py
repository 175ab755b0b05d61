"""A stack's files in Pulumi's local backend: making them, and repairing them after a crash."""

import contextlib
import json
import shutil
from pathlib import Path

from ..local.files import write_whole


def create_empty(backend_url: str, project: str, stack: str) -> bool:
    """Writes the file that `pulumi stack init` would, and says whether it did.

    The CLI takes 0.3 s to start and derive a key, and `up` derives one anyway. Anything unusual is
    left to it: a backend's first stack, the older layout, a name in use, a full disk.
    """
    if not (root := _root(backend_url)):
        return False
    folder = root / "stacks" / project
    state = {"version": 3, "checkpoint": {"stack": f"organization/{project}/{stack}"}}
    with contextlib.suppress(OSError):
        is_usual = (root / "meta.yaml").read_text().split() == ["version:", "1"]
        if is_usual and not any(folder.glob(f"{stack}.json*")):
            write_whole(folder / f"{stack}.json", json.dumps(state))
            return True
    return False


def repair(backend_url: str, stack: str) -> bool:
    """Drop cut-off locks and attributes, and fall back from a cut-off state. Says if it did any.

    Pulumi cannot open, destroy or remove such a stack. The backup is the state before the last
    write. With no backup the stack is dropped, and its resources are left to the cloud's listing.
    """
    if not (root := _root(backend_url)):
        return False
    locks = list(root.glob(f"locks/*/*/{stack}/*.json"))
    states = list(root.glob(f"stacks/*/{stack}.json"))
    # Pulumi writes each file's attributes in place beside it, and can do without them.
    attributes = [Path(f"{path}.attrs") for path in (root / "meta.yaml", *locks, *states)]
    cut_off = [
        path for path in (*attributes, *locks, *states) if path.exists() and not _is_whole(path)
    ]
    for path in cut_off:
        path.unlink(missing_ok=True)
        Path(f"{path}.attrs").unlink(missing_ok=True)
        if path in states and _is_whole(backup := Path(f"{path}.bak")):
            backup.replace(path)
    return bool(cut_off)


def drop_locks(backend_url: str, stack: str) -> None:
    """Delete the locks of a stack that is gone. Pulumi removes a stack before its lock."""
    if root := _root(backend_url):
        for folder in root.glob(f"locks/*/*/{stack}"):
            shutil.rmtree(folder, ignore_errors=True)


def _root(backend_url: str) -> Path | None:
    if not backend_url.startswith("file://"):
        return None
    return Path(backend_url.removeprefix("file://").partition("?")[0]).expanduser() / ".pulumi"


def _is_whole(path: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return bool(json.loads(path.read_bytes()))
    return False
