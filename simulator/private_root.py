"""Gives a simulated machine links such as /data, which this computer never sees.

The machine's first process moves into a mount namespace of its own, whose root shows all that the
real one has, and the links. It needs only the standard library.
"""

import ctypes
import os
import sys
import tempfile
from pathlib import Path

LINKS = ".simulated-links"
"""In the machine's home. Its `sudo` adds two lines for each link: the path, and the target."""

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _SLAVE = 0x1000, 0x4000, 0x80000
_SYS_ADMIN, _CAPABILITY_VERSION, _AMBIENT, _RAISE = 21, 0x20080522, 47, 2


class PrivateRoot:
    def __init__(self) -> None:
        self._links: dict[str, str] = {}
        self._is_private = False

    def update(self, home: str, scratch: str) -> None:
        """Shows later commands the links that `sudo` has recorded."""
        file = Path(home, LINKS)
        lines = file.read_text().split("\n") if file.exists() else []
        if (links := dict(zip(lines[::2], lines[1::2], strict=False))) != self._links:
            self.show(links, scratch)

    def show(self, links: dict[str, str], scratch: str) -> None:
        """A link with an empty target has been removed."""
        if not self._is_private:
            _leave_namespace()
            self._is_private = True
        root = tempfile.mkdtemp(prefix="root-", dir=scratch)
        _mount("tmpfs", root, "tmpfs", 0)
        resolved = {_resolved(path): target for path, target in links.items()}
        _mirror("", root, set(resolved))
        for path, target in resolved.items():
            if target:
                os.makedirs(os.path.dirname(root + path), exist_ok=True)
                os.symlink(target, root + path)
        os.chroot(root)
        os.chdir("/")
        self._links = links


def _resolved(path: str) -> str:
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _mirror(folder: str, root: str, links: set[str]) -> None:
    """Binds what the folder holds, but makes anew each folder on the way to a link."""
    for name in os.listdir(folder or "/"):
        path = f"{folder}/{name}"
        if path in links:
            continue
        if os.path.islink(path):
            os.symlink(os.readlink(path), root + path)
        elif any(link.startswith(f"{path}/") for link in links):
            os.mkdir(root + path)
            _mirror(path, root, links)
        elif os.path.exists(path):
            os.mkdir(root + path) if os.path.isdir(path) else Path(root + path).touch()
            _mount(path, root + path, None, _BIND | _RECURSIVE)


def _leave_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    _check(_libc().unshare(_NEW_MOUNTS | (_NEW_USERS if user else 0)))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        _pass_on_right_to_mount()
    _mount("none", "/", None, _RECURSIVE | _SLAVE)


def _pass_on_right_to_mount() -> None:
    """In a user namespace, fusermount gets nothing from being setuid."""
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    _check(_libc().capget(header, sets))
    sets[2] = 1 << _SYS_ADMIN  # the inheritable set
    _check(_libc().capset(header, sets))
    _check(_libc().prctl(_AMBIENT, _RAISE, _SYS_ADMIN, 0, 0))


def _mount(source: str, target: str, kind: str | None, flags: int) -> None:
    names = os.fsencode(source), os.fsencode(target), kind and kind.encode()
    _check(_libc().mount(*names, ctypes.c_ulong(flags), None))


def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":  # a trial, which fails where namespaces are not allowed
    PrivateRoot().show({"/ebbtide-trial": sys.argv[1]}, sys.argv[1])
