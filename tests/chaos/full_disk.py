"""Runs a trial with the lab's state on a small tmpfs, in a mount namespace of its own."""

import errno
import functools
import os
import pickle
import subprocess
import sys
import tempfile

_SIZE = "32m"
_MOUNT = f'mount -t tmpfs -o size={_SIZE},mode=700 tmpfs "$0" && exec "$@"'
_CALL = (
    "import pathlib, pickle, sys; function, arguments = pickle.load(sys.stdin.buffer); "
    "pathlib.Path(sys.argv[1]).write_bytes(pickle.dumps(function(*arguments)))"
)


@functools.cache
def why_unavailable():
    """What stops this user from mounting a tmpfs, or None."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                _on_tmpfs(folder, ["true"]), capture_output=True, text=True, check=False
            )
        except FileNotFoundError as error:
            return str(error)
    return done.stderr.strip() if done.returncode else None


def call_on_small_disk(lab, function, *arguments):
    """Return `function(lab, *arguments)`, called in a process that sees the tmpfs.

    The simulator stands for the cloud, so its folder is not on that disk.
    """
    state, result = lab.home / "simulated", lab.folder / "result.pickle"
    state.mkdir(parents=True)
    lab.fork = False  # a fork server that runs already would not see the tmpfs
    command = _on_tmpfs(state, [sys.executable, "-c", _CALL, result])
    given = pickle.dumps((function, (lab, *arguments)))
    done = subprocess.run(command, input=given, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return pickle.loads(result.read_bytes())


def fill(lab):
    """Take all the room that is free now. Returns the file that holds it."""
    filler = lab.home / "simulated/filler"
    assert os.path.ismount(filler.parent), "this would fill a real disk"
    with filler.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    return filler


def _on_tmpfs(folder, command):
    if os.geteuid() == 0:
        return ["unshare", "--mount", "sh", "-c", _MOUNT, folder, *command]
    # Root of a user namespace may mount. A second namespace gives the user's own ids back.
    as_user = ["unshare", f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}"]
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNT, folder, *as_user, *command]
