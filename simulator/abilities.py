"""Says why this computer cannot rehearse containers, mounts or absolute paths. Silence is a yes."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import engine, private_root


def why_not(home: Path, need: str) -> str | None:
    if need == "containers":
        if engine.install(home):
            return None
        return (
            "a rehearsal runs the container with this computer's docker or podman, and neither "
            "answers. Start or install one, or rehearse without it: --set container=null."
        )
    if need == "fuse":
        helper = shutil.which("fusermount3", path="/usr/local/bin:/usr/bin:/bin")
        if sys.platform == "linux" and helper and os.access("/dev/fuse", os.R_OK | os.W_OK):
            return None
        return (
            "a rehearsal mounts with this computer's FUSE, which needs Linux, the package fuse3 "
            "and access to /dev/fuse. Install it, or rehearse with inputs."
        )
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-IS", private_root.__file__, folder]
        if subprocess.run(command, capture_output=True, check=False).returncode == 0:
            return None
    return (
        "a rehearsal keeps absolute paths apart from this computer's own with Linux's user "
        "namespaces, which are not allowed here. Use a path that starts with ~/, or a container."
    )


if __name__ == "__main__":
    print(why_not(Path(sys.argv[1]), sys.argv[2]) or "", end="")
